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
    gpt5: "gpt-5.2",
    "gpt5-mini": "gpt-5-mini",
    codex: "gpt-5.3-codex",
    "codex-spark": "gpt-5.3-codex-spark",
    sol: "gpt-5.6-sol",
    terra: "gpt-5.6-terra",
    luna: "gpt-5.6-luna",
    "gemini-pro": "gemini-3.1-pro-preview",
    "gemini-customtools": "gemini-3.1-pro-preview-customtools",
    "gemini-flash": "gemini-3-flash-preview",
    "gemini-flash-lite": "gemini-3.1-flash-lite-preview",
    kimi: "kimi-k2.5",
    glm: "glm-5.3",
    glm4: "glm-4.7",
    minimax: "minimax-m2.5",
    mercury: "mercury-2",
  }),
);

const PROVIDER_BY_PREFIX = Object.entries({
  "claude-": "anthropic",
  "gpt-": "openai",
  "gemini-": "gemini",
  "kimi-": "kimi",
  "glm-": "zai",
  "minimax-": "minimax",
  "mercury-": "inception",
});
const OTHER_PROVIDERS = ["google", "moonshot", "deepseek", "openrouter", "ollama", "openai_compatible", SCRIPTED];

/** Also takes gpt54-mini and gpt-54-mini for gpt-5.4-mini. */
function unaliased(name: string): string {
  return ALIASES.get(name) ?? name.replace(/^gpt-?5([45])(?=$|-)/, "gpt-5.$1");
}

function impliedProvider(model: string): string | undefined {
  return PROVIDER_BY_PREFIX.find(([start]) => model.startsWith(start))?.[1];
}

export function isKnownModel(name: string): boolean {
  return name === SCRIPTED || name.includes("/") || impliedProvider(unaliased(name)) !== undefined;
}

export function isKnownProvider(name: string): boolean {
  return OTHER_PROVIDERS.includes(name) || PROVIDER_BY_PREFIX.some(([, provider]) => provider === name);
}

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
  const model = unaliased(name);
  return { provider: provider ?? impliedProvider(model) ?? fallbackProvider, model };
}

/** Why this model cannot be used with this environment; undefined if it can. */
export function modelProblem({ provider, model }: ModelChoice, env: Environment): string | undefined {
  const variable = REQUIRED_VARIABLE.get(provider);
  if (variable === undefined) {
    return `The model ${model} needs the provider "${provider}", and fabro can only drive Anthropic models. Name one in the workflow.`;
  }
  return env[variable]?.trim() ? undefined : `The model ${model} needs ${variable}. Set it and run again.`;
}
