import { resolve } from "node:path";
import { type ModelChoice, modelProblem, SCRIPTED } from "@fabro/protocol/models";
import type { Environment } from "@fabro/protocol/secrets";
import { anthropicModel } from "./anthropic.ts";
import { type Model, ModelError } from "./model.ts";
import { scriptedModel } from "./scripted.ts";

/** `directory` is where the run was submitted. Throws a ModelError that names what is missing. */
export function openModel(choice: ModelChoice, env: Environment, directory: string): Model {
  const problem = modelProblem(choice, env);
  if (problem) throw new ModelError(problem, "deterministic");
  return choice.provider === SCRIPTED
    ? scriptedModel(resolve(directory, env.FABRO_MODEL_SCRIPT ?? ""))
    : anthropicModel(choice.model, env);
}
