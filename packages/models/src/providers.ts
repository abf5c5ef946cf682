import { type Environment, PROVIDERS_VARIABLE } from "@fabro/protocol";

export const WIRES = ["anthropic", "openai", "gemini", "openai_compatible"] as const;
export type Wire = (typeof WIRES)[number];

export interface ModelSettings {
  /** The name that the provider knows it by. */
  apiId?: string;
  aliases?: string[];
  contextWindow?: number;
  maxOutput?: number;
  /** False if it cannot see images. */
  vision?: boolean;
  /** Dollars for a million tokens. */
  prices?: { input: number; output: number; cacheRead?: number; cacheWrite?: number };
}

export interface Provider {
  wire: Wire;
  baseUrl?: string;
  /** The first that is set holds the key. */
  keyVariables: string[];
  isKeyOptional?: boolean;
  headers?: Environment;
  /** The first is the default. */
  models: Record<string, ModelSettings>;
  /** Its name in the price list. */
  pricedAs?: string;
  /** Its models cost nothing, unless the user's settings give them a price. */
  isFree?: boolean;
  isDisabled?: boolean;
}

const listed = (names: string): Provider["models"] => Object.fromEntries(names.split(" ").map((name) => [name, {}]));
const TEXT_ONLY = { vision: false };
const compatible = (baseUrl: string | undefined, key: string, more: Partial<Provider>): Provider => ({
  wire: "openai_compatible",
  baseUrl,
  keyVariables: key.split(" "),
  models: {},
  ...more,
});

const BUILT_IN: Record<string, Provider> = {
  anthropic: {
    wire: "anthropic",
    baseUrl: "https://api.anthropic.com",
    keyVariables: ["ANTHROPIC_API_KEY"],
    pricedAs: "anthropic",
    models: listed(
      "claude-sonnet-4-6 claude-sonnet-4-5 claude-opus-5 claude-opus-4-8 claude-opus-4-7 claude-opus-4-6 claude-fable-5 claude-haiku-4-5",
    ),
  },
  openai: {
    wire: "openai",
    baseUrl: "https://api.openai.com",
    keyVariables: ["OPENAI_API_KEY"],
    pricedAs: "openai",
    models: listed(
      "gpt-5.4 gpt-5.4-mini gpt-5.4-pro gpt-5.5 gpt-5.5-pro gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna gpt-5.2 gpt-5-mini gpt-5.2-codex gpt-5.3-codex gpt-5.3-codex-spark",
    ),
  },
  gemini: {
    wire: "gemini",
    baseUrl: "https://generativelanguage.googleapis.com",
    keyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    pricedAs: "google",
    models: listed(
      "gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools gemini-3.5-flash gemini-3-flash-preview gemini-3.1-flash-lite-preview",
    ),
  },
  deepseek: compatible("https://api.deepseek.com", "DEEPSEEK_API_KEY", {
    pricedAs: "deepseek",
    models: { "deepseek-v4-pro": TEXT_ONLY, "deepseek-flash": {} },
  }),
  openrouter: compatible("https://openrouter.ai/api", "OPENROUTER_API_KEY", {
    pricedAs: "openrouter",
    models: listed("anthropic/claude-sonnet-4.6"),
  }),
  kimi: compatible("https://api.moonshot.ai", "KIMI_API_KEY MOONSHOT_API_KEY", {
    pricedAs: "moonshotai",
    models: listed("kimi-k2.5 kimi-k3"),
  }),
  zai: compatible("https://api.z.ai/api/paas/v4", "ZAI_API_KEY", {
    pricedAs: "zai",
    models: { "glm-5.3": TEXT_ONLY, "glm-4.7": TEXT_ONLY },
  }),
  minimax: compatible("https://api.minimax.io", "MINIMAX_API_KEY", {
    pricedAs: "minimax",
    models: { "minimax-m2.5": { apiId: "MiniMax-M2.5", ...TEXT_ONLY } },
  }),
  inception: compatible("https://api.inceptionlabs.ai", "INCEPTION_API_KEY", { models: listed("mercury-2") }),
  ollama: compatible("http://localhost:11434", "OLLAMA_API_KEY", { isKeyOptional: true, isFree: true }),
  openai_compatible: compatible(undefined, "OPENAI_COMPATIBLE_API_KEY", { isKeyOptional: true }),
};

const OTHER_NAMES = new Map(
  Object.entries({ google: "gemini", moonshot: "kimi", "z.ai": "zai", "openai-compatible": "openai_compatible" }),
);

export function providerId(name: string): string {
  const lower = name.toLowerCase();
  return OTHER_NAMES.get(lower) ?? lower;
}

export function variableFor(id: string, suffix: "API_KEY" | "BASE_URL"): string {
  return `${id.toUpperCase().replace(/\W/g, "_")}_${suffix}`;
}

/** The built-in providers, overridden by the user's settings, and then by `<ID>_BASE_URL`. */
export function providersIn(env: Environment): Map<string, Provider> {
  const defined: Record<string, Partial<Provider>> = JSON.parse(env[PROVIDERS_VARIABLE] || "{}");
  const providers = new Map(Object.entries(BUILT_IN));
  for (const [id, own] of Object.entries(defined)) {
    const base = providers.get(id) ?? compatible(undefined, variableFor(id, "API_KEY"), { isKeyOptional: true });
    const changed = Object.entries(own.models ?? {}).map(([name, model]) => [name, { ...base.models[name], ...model }]);
    providers.set(id, { ...base, ...own, models: { ...base.models, ...Object.fromEntries(changed) } });
  }
  for (const [id, provider] of providers)
    providers.set(id, { ...provider, baseUrl: env[variableFor(id, "BASE_URL")]?.trim() || provider.baseUrl });
  return providers;
}

export function keyOf({ keyVariables }: Provider, env: Environment): string | undefined {
  return keyVariables.map((name) => env[name]?.trim()).find(Boolean);
}
