import { existsSync } from "node:fs";
import { Catalog, type ModelChoice } from "@fabro/models";
import type { AskAvailability, CreateSessionRequest, Environment, RunSummary } from "@fabro/protocol";
import { ASK_UNAVAILABLE_MESSAGES, SCRIPTED } from "@fabro/protocol";

/** What an Ask Fabro turn needs, or why Ask Fabro is unavailable. */
export type AskTarget =
  | { directory: string; env: Environment; choice: ModelChoice }
  | { reason: NonNullable<AskAvailability["unavailable_reason"]>; message: string };

/** Picks the requested model, else the run's, else the default, in the first environment that can call one. */
export function askTargetOf(
  run: RunSummary,
  environments: readonly Environment[],
  { model, provider }: CreateSessionRequest,
): AskTarget {
  const directory = run.workspace?.directory ?? run.source_directory;
  const isReady = !run.workspace || run.workspace_ready;
  if (!isReady || !existsSync(directory)) {
    const reason = isReady || run.end_time !== null ? "no_sandbox" : "sandbox_not_ready";
    return { reason, message: ASK_UNAVAILABLE_MESSAGES[reason] };
  }
  const isNamed = Boolean(model ?? provider);
  let problem: string | undefined;
  for (const env of environments) {
    const catalog = new Catalog(env);
    const ofRun = run.models.filter((name) => name !== SCRIPTED && catalog.hasModel(name));
    for (const name of isNamed ? [model ?? undefined] : [...ofRun, undefined]) {
      const choice = catalog.resolve(name, provider ?? undefined);
      problem = catalog.problemWith(choice);
      if (problem === undefined) return { directory, env, choice };
    }
  }
  return { reason: "llm_unconfigured", message: (isNamed && problem) || ASK_UNAVAILABLE_MESSAGES.llm_unconfigured };
}
