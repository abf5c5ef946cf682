// These diffs reach browsers, screens and other agents' models, so they have no known secret and no secret file.
import { mayHoldSecrets } from "@fabro/format";
import { diffOf, diffOfStep, filesIn, notesOnWork, type Work, workOf } from "@fabro/git";
import type { Redactor, RunDiff, RunSummary, StepChange } from "@fabro/protocol";
import { messageOf } from "@fabro/protocol";
import { envFilesBelow, isInside, secretsInFiles } from "@fabro/system";
import { redactorFor } from "../runs/redact-spec.ts";
import { type KnownSecrets, secretsIn } from "../storage/secret-hashes.ts";

/** Masks the run's secrets in `texts`, or in parts of them. */
export function redactorOfDiff(run: RunSummary, texts: readonly string[], { env, hashes }: KnownSecrets): Redactor {
  const redactor = redactorFor({ ...run, repository_root: run.repository_root ?? undefined }, env);
  const roots = [run.repository_root, run.workspace?.directory].filter((root) => typeof root === "string");
  redactor.add(secretsInFiles(roots.flatMap(envFilesBelow)));
  redactor.add(secretsIn(texts.join("\n"), hashes));
  return redactor;
}

/** Git ends a hunk's header with an earlier line, cut at 80 bytes. A secret that is cut would not be recognised. */
export const withBareHunkHeaders = (patch: string): string => patch.replace(/(\n@@ -[\d,]+ \+[\d,]+ @@)[^\n]+/g, "$1");

const masked = (run: RunSummary, text: string, secrets: KnownSecrets): string =>
  redactorOfDiff(run, [text], secrets).text(text);

/** A failure becomes a note, since the diff itself is still of use. */
export function notesOn(run: RunSummary, works: readonly Work[]): Promise<string[]> {
  return notesOnWork(run, works).then(
    (found) => found.map(({ text }) => text),
    (error: unknown) => [messageOf(error)],
  );
}

/** The body of `GET ~/steps/N/diff`. */
export async function maskedDiffOfStep(
  run: RunSummary,
  changes: StepChange[],
  stat: boolean,
  secrets: KnownSecrets,
): Promise<Uint8Array<ArrayBuffer>> {
  const whole = await diffOfStep(run, changes, { stat, isWithheld: mayHoldSecrets }, process.env);
  const patch = Buffer.from(withBareHunkHeaders(whole.toString("latin1")), "latin1");
  const text = masked(run, patch.toString(), secrets);
  // A patch with nothing to mask keeps its bytes, which need not be UTF-8.
  return new Uint8Array(text === patch.toString() ? patch : Buffer.from(text));
}

/** The body of `GET ~/diff`. */
export async function maskedDiffOfRun(
  run: RunSummary,
  { stat, path = "" }: { stat: boolean; path?: string },
  secrets: KnownSecrets,
): Promise<RunDiff> {
  const works = await workOf(run, process.env);
  const wanted = path.replace(/^\.(?:\/|$)|\/+$/g, "");
  const notes = await notesOn(run, works);
  let diff = "";
  for (const work of works) {
    const { prefix } = work;
    const isWhole = wanted === "" || (prefix !== "" && isInside(`/${prefix}`, `/${wanted}`));
    if (!isWhole && !wanted.startsWith(prefix)) continue;
    const withheld = stat ? [] : (await filesIn([work])).map((file) => file.path).filter(mayHoldSecrets);
    notes.push(...withheld.map((name) => `Not shown, because it may hold secrets: ${prefix}${name}`));
    const pathspecs = [
      ...(isWhole ? [] : [`:(literal)${wanted.slice(prefix.length)}`]),
      ...withheld.map((name) => `:(exclude,literal)${name}`),
    ];
    diff += await diffOf([work], [stat ? "--stat=200" : "--patch"], pathspecs);
  }
  return { diff: masked(run, withBareHunkHeaders(diff), secrets), notes };
}
