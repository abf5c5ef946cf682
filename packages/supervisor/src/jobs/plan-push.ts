import { planPush, type RoundPlan, type RoundRequest } from "@fabro/git";
import { type Environment, Redactor, type RunSummary } from "@fabro/protocol";
import { envFilesBelow, secretsInFiles } from "@fabro/system";
import { type SecretHash, secretsIn } from "../storage/secret-hashes.ts";

/** The secrets are those of `env`, of the project's .env files, and of the environments that the run has had. */
export function planPushOf(
  run: RunSummary,
  env: Environment,
  hashes: readonly SecretHash[],
  request: Omit<RoundRequest, "secretsIn">,
): Promise<RoundPlan> {
  const redactor = new Redactor(env);
  redactor.add(secretsInFiles(envFilesBelow(run.repository_root ?? run.source_directory)));
  return planPush(run, env, {
    ...request,
    secretsIn(text) {
      redactor.add(secretsIn(text, hashes));
      return redactor.guardedValues;
    },
  });
}
