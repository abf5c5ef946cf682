import { resolve } from "node:path";
import { type ModelChoice, modelProblem, SCRIPTED } from "@fabro/protocol/models";
import type { Environment } from "@fabro/protocol/secrets";
import { anthropicModel } from "./anthropic.ts";
import { type Model, ModelError, NO_TOKENS } from "./model.ts";
import { scriptedModel } from "./scripted.ts";

const PLACEHOLDER: Model = {
  provider: "none",
  model: "dry run",
  reply: async () => ({
    parts: [{ type: "text", text: "(Dry run: no model was asked.)" }],
    stopReason: "stop",
    tokens: NO_TOKENS,
  }),
};

/** `directory` is where the run was submitted. A dry run chooses none. Throws a ModelError that names what is missing. */
export function openModel(choice: ModelChoice | undefined, env: Environment, directory: string): Model {
  if (!choice) return PLACEHOLDER;
  const problem = modelProblem(choice, env);
  if (problem) throw new ModelError(problem, "deterministic");
  return choice.provider === SCRIPTED
    ? scriptedModel(resolve(directory, env.FABRO_MODEL_SCRIPT ?? ""))
    : anthropicModel(choice.model, env);
}
