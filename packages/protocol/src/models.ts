import type { Environment } from "./secrets.ts";

export interface ModelChoice {
  provider: string;
  model: string;
}

export const SCRIPTED = "scripted";
const DEFAULT_MODEL = "claude-sonnet-4-6";

const ALIASES = new Map(
  Object.entries({
    sonnet: "claude-sonnet-4-6",
    "claude-sonnet": "claude-sonnet-4-6",
    opus: "claude-opus-5",
    "claude-opus": "claude-opus-5",
    haiku: "claude-haiku-4-5",
    "claude-haiku": "claude-haiku-4-5",
    fable: "claude-fable-5",
  }),
);

const PROVIDER_BY_PREFIX = Object.entries({ "claude-": "anthropic", "gpt-": "openai", "gemini-": "gemini" });

/** The variable that each provider we can drive needs. */
const REQUIRED_VARIABLE = new Map([
  ["anthropic", "ANTHROPIC_API_KEY"],
  [SCRIPTED, "FABRO_MODEL_SCRIPT"],
]);

/** Resolves an alias or `provider/model`. A name that implies no provider goes to `fallbackProvider`. */
export function resolveModel(name: string | undefined, provider?: string, fallbackProvider = "anthropic"): ModelChoice {
  if (name === undefined) {
    const chosen = provider ?? fallbackProvider;
    return { provider: chosen, model: chosen === SCRIPTED ? SCRIPTED : DEFAULT_MODEL };
  }
  if (name === SCRIPTED || provider === SCRIPTED) return { provider: SCRIPTED, model: SCRIPTED };
  const [, prefix, rest] = /^([^/]+)\/(.+)$/.exec(name) ?? [];
  if (rest !== undefined && (provider === undefined || provider === prefix)) return resolveModel(rest, prefix);
  const model = ALIASES.get(name) ?? name;
  const implied = PROVIDER_BY_PREFIX.find(([start]) => model.startsWith(start))?.[1];
  return { provider: provider ?? implied ?? fallbackProvider, model };
}

/** Why this model cannot be used with this environment; undefined if it can. */
export function modelProblem({ provider, model }: ModelChoice, env: Environment): string | undefined {
  const variable = REQUIRED_VARIABLE.get(provider);
  if (variable === undefined) {
    return `The model ${model} needs the provider "${provider}", and fabro can only drive Anthropic models. Name one in the workflow.`;
  }
  return env[variable]?.trim() ? undefined : `The model ${model} needs ${variable}. Set it and run again.`;
}
