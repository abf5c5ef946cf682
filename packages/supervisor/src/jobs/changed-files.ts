// A run's changes file by file, for a review. As in masked-diffs.ts, they have no known secret and no secret file.
import { mayHoldSecrets } from "@fabro/format";
import type { FilePatch, TreePair, Work } from "@fabro/git";
import { addPatches, countChanges, GITLINK, treePairsOfStep, workOf } from "@fabro/git";
import type { FileChange, FileDiff, FilePage, RunChanges, RunSummary, StepChange } from "@fabro/protocol";
import { excerpt } from "@fabro/protocol";
import type { KnownSecrets } from "../storage/secret-hashes.ts";
import { notesOn, redactorOfDiff, withBareHunkHeaders } from "./masked-diffs.ts";

const MAX_CONTENTS_BYTES = 256 * 1024;
const MAX_PATCH_LENGTH = 1024 * 1024;

/** By a work's prefix, its base and its tree. */
type Version = Record<string, [base: string, tree: string] | undefined>;

const versionOf = (works: readonly Work[]): string =>
  new URLSearchParams(works.map(({ prefix, base, tree }): [string, string] => [prefix, `${base}.${tree}`])).toString();

function parseVersion(text: string): Version {
  const pairs = [...new URLSearchParams(text)].filter(([, ids]) => /^[\da-f]{40,64}\.[\da-f]{40,64}$/.test(ids));
  return Object.fromEntries(pairs.map(([prefix, ids]) => [prefix, ids.split(".")])) as Version;
}

/** Joins the two sections of a file that changed its type, which each have one hunk at most. */
function hunksOf(sections: readonly string[], { additions, deletions }: FilePatch): string {
  const hunks = sections.map((section) => /(?<=\n)@@ .*/s.exec(section)?.[0] ?? "");
  if (hunks.length === 1 || hunks.includes("")) return hunks.join("");
  const lines = hunks.map((hunk) => hunk.slice(hunk.indexOf("\n") + 1));
  const [removed = deletions, added = additions] = lines.map((text) => text.match(/(?:^|\n)[-+]/g)?.length);
  return `@@ -1,${removed} +1,${added} @@\n${lines.join("")}`;
}

function whyHidden({ from, path, isBinary, sections }: FilePatch, prefix: string): FileDiff["hidden"] {
  if ([from, path].some((name) => mayHoldSecrets(prefix + name))) return "secret";
  if (isBinary) return "binary";
  return !sections || sections.join("").length > MAX_PATCH_LENGTH ? "too_large" : undefined;
}

async function diffsOf(pair: TreePair, isWanted: (file: FilePatch) => boolean = () => true): Promise<FileDiff[]> {
  const all = await countChanges(pair);
  return (await addPatches(pair, all.filter(isWanted), all.length)).map((file) => {
    const { from, path, before, after, additions, deletions, sections = [] } = file;
    const hidden = whyHidden(file, pair.prefix);
    return {
      path: pair.prefix + path,
      old_path: pair.prefix + from,
      old_mode: before?.mode ?? null,
      new_mode: after?.mode ?? null,
      additions,
      deletions,
      hunks: hidden ? "" : hunksOf(sections.map(withBareHunkHeaders), file),
      hidden,
    };
  });
}

/** Undefined if git no longer has the earlier files. */
async function diffsSince(work: Work, version: Version): Promise<FileDiff[] | undefined> {
  const { repo, prefix } = work;
  const [base, tree] = version[prefix] ?? [work.base, work.base];
  if (!(await repo.resolve(`${tree}^{tree}`)) || !(await repo.resolve(`${base}^{tree}`))) return undefined;
  if (base === work.base) return diffsOf({ ...work, base: tree });
  // An update has brought in the user's commits, which are not the run's work.
  const own = new Set([...(await repo.changedPaths(base, tree)), ...(await repo.changedPaths(work.base, work.tree))]);
  return diffsOf({ ...work, base: tree }, ({ from, path }) => own.has(from) || own.has(path));
}

/** A mask looks like a harmless placeholder, so a note says where the file has the real value. */
function masked(
  run: RunSummary,
  all: readonly FileDiff[],
  secrets: KnownSecrets,
): { files: FileDiff[]; notes: string[] } {
  const redactor = redactorOfDiff(
    run,
    all.map(({ hunks }) => hunks),
    secrets,
  );
  const files = all.map((file) => ({ ...file, hunks: redactor.text(file.hunks) }));
  const paths = files.filter(({ hunks }, index) => hunks !== all[index]?.hunks).map(({ path }) => path);
  const note = `Where this diff says REDACTED, the file has a real secret: ${excerpt(paths.join(", "), 400)}.`;
  return { files, notes: paths.length > 0 ? [note] : [] };
}

/** The body of `GET ~/changes`. */
export async function changesOfRun(
  run: RunSummary,
  { since, unless }: { since?: string; unless?: string },
  secrets: KnownSecrets,
): Promise<RunChanges> {
  const works = await workOf(run, process.env);
  const version = versionOf(works);
  if (version === unless) return { version };
  const noting = notesOn(run, works);
  const later =
    since === undefined ? undefined : await Promise.all(works.map((work) => diffsSince(work, parseVersion(since))));
  const isLost = later?.includes(undefined);
  const files = later && !isLost ? later : await Promise.all(works.map((work) => diffsOf(work)));
  const lost = isLost ? ["Git no longer has the files as they were then, so these are all the changes."] : [];
  const shown = masked(
    run,
    files.flatMap((each) => each ?? []),
    secrets,
  );
  return { version, files: shown.files, notes: [...lost, ...shown.notes, ...(await noting)] };
}

/** The same for one step. */
export async function changesOfStep(
  run: RunSummary,
  changes: StepChange[],
  secrets: KnownSecrets,
): Promise<RunChanges> {
  const pairs = changes.length > 0 ? treePairsOfStep(run, changes, process.env) : [];
  const files = await Promise.all(pairs.map((pair) => diffsOf(pair)));
  return { version: "", ...masked(run, files.flat(), secrets) };
}

async function withContents({ repo, prefix }: Work, file: FilePatch): Promise<FileChange> {
  const { from, path, before, after, isBinary, sections = [] } = file;
  const hidden = whyHidden(file, prefix);
  const side = async (name: string, entry: FilePatch["before"]): Promise<FileChange["old_file"]> => {
    const bytes = entry && !hidden ? await repo.bytes(["cat-file", "blob", entry.sha]) : Buffer.alloc(0);
    return { name: prefix + name, contents: hidden || bytes.length > MAX_CONTENTS_BYTES ? null : bytes.toString() };
  };
  return {
    old_file: await side(from, before),
    new_file: await side(path, after),
    change_kind: !before ? "added" : !after ? "deleted" : from === path ? "modified" : "renamed",
    unified_patch: hidden ? null : withBareHunkHeaders(sections.join("")),
    sensitive: hidden === "secret",
    binary: isBinary,
    truncated: hidden === "too_large",
  };
}

/** A page of `GET ~/files`: the changed files from `start` to before `end`, and the totals of all. */
export async function pageOfFiles(
  run: RunSummary,
  start: number,
  end: number,
  secrets: KnownSecrets,
): Promise<FilePage> {
  const data: FileChange[] = [];
  const stats = { additions: 0, deletions: 0 };
  let total = 0;
  for (const work of await workOf(run, process.env)) {
    const all = await countChanges(work);
    const files = all.filter(({ before, after }) => before?.mode !== GITLINK && after?.mode !== GITLINK);
    const page = files.slice(Math.max(0, start - total), Math.max(0, end - total));
    for (const file of await addPatches(work, page, all.length)) data.push(await withContents(work, file));
    for (const { additions, deletions } of files) {
      stats.additions += additions;
      stats.deletions += deletions;
    }
    total += files.length;
  }
  const texts = data.flatMap(({ old_file, new_file, unified_patch }) => [
    old_file.contents,
    new_file.contents,
    unified_patch,
  ]);
  const redactor = redactorOfDiff(
    run,
    texts.map((text) => text ?? ""),
    secrets,
  );
  for (const file of data) {
    file.unified_patch &&= redactor.text(file.unified_patch);
    for (const side of [file.old_file, file.new_file]) side.contents &&= redactor.text(side.contents);
  }
  return { data, meta: { has_more: end < total, truncated: end < total, total_changed: total, stats } };
}
