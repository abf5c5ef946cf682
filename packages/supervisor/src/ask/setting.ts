import { existsSync } from "node:fs";
import type { RunSummary } from "@fabro/protocol/api";
import { Catalog, type ModelChoice } from "@fabro/protocol/models";
import { SCRIPTED } from "@fabro/protocol/providers";
import type { Environment } from "@fabro/protocol/secrets";
import { ASK_OBSTACLES } from "@fabro/protocol/session-state";
import type { AskAvailability, CreateSessionRequest } from "@fabro/protocol/sessions";

/** What a turn needs, or why there can be none. */
export type Setting =
  | { directory: string; env: Environment; choice: ModelChoice }
  | { reason: NonNullable<AskAvailability["unavailable_reason"]>; message: string };

/** The model that is asked for, else the run's own, else the default: in the first environment that can pay for one. */
export function settingOf(
  run: RunSummary,
  environments: readonly Environment[],
  { model, provider }: CreateSessionRequest,
): Setting {
  const directory = run.workspace?.directory ?? run.source_directory;
  const isReady = !run.workspace || run.workspace_ready;
  if (!isReady || !existsSync(directory)) {
    const reason = isReady || run.end_time !== null ? "no_sandbox" : "sandbox_not_ready";
    return { reason, message: ASK_OBSTACLES[reason] };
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
  return { reason: "llm_unconfigured", message: (isNamed && problem) || ASK_OBSTACLES.llm_unconfigured };
}
