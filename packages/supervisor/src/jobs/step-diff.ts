import { mayHoldSecrets } from "@fabro/format";
import { diffOfStep } from "@fabro/git";
import type { Environment, RunSummary, StepChange } from "@fabro/protocol";
import { envFilesBelow, secretsInFiles } from "@fabro/system";
import { redactorFor } from "../runs/redact-spec.ts";
import { type SecretHash, secretsIn } from "../storage/secret-hashes.ts";

/** The body of `GET ~/steps/N/diff`. It reaches browsers and screens, so it has no known secret and no secret file. */
export async function maskedDiffOfStep(
  run: RunSummary,
  changes: StepChange[],
  stat: boolean,
  { env, hashes }: { env: Environment; hashes: SecretHash[] },
): Promise<Uint8Array<ArrayBuffer>> {
  const patch = await diffOfStep(run, changes, { stat, isWithheld: mayHoldSecrets }, process.env);
  const redactor = redactorFor({ ...run, repository_root: run.repository_root ?? undefined }, env);
  if (run.workspace) redactor.add(secretsInFiles(envFilesBelow(run.workspace.directory)));
  const text = patch.toString();
  redactor.add(secretsIn(text, hashes));
  const masked = redactor.text(text);
  // A patch with nothing to mask keeps its bytes, which need not be UTF-8.
  return new Uint8Array(masked === text ? patch : Buffer.from(masked));
}
