import { type Environment, PROVIDERS_VARIABLE } from "@fabro/protocol";
import { ALIASES, type Family, newestOf, type Prices, TABLE, vendorNameOf } from "./model-table.ts";

export const WIRES = ["anthropic", "openai", "gemini", "openai_compatible"] as const;
export type Wire = (typeof WIRES)[number];

export type Cloud = "bedrock" | "vertex" | "azure";

/** What a provider or the user says of a model. It outranks the table of models. */
export interface ModelSettings {
  /** The name that the provider knows it by. */
  apiId?: string;
  aliases?: string[];
  contextWindow?: number;
  maxOutput?: number;
  /** False if it cannot see images. */
  vision?: boolean;
  prices?: Prices;
}

export interface Provider {
  wire: Wire;
  /** A cloud has none unless the user gives one, since its address depends on the region. */
  baseUrl?: string;
  /** The first that is set holds the key. */
  keyVariables: string[];
  isKeyOptional?: boolean;
  /** The key goes in `Authorization: Bearer`, and not in the wire format's own header. */
  isBearer?: boolean;
  /** Requests go to a company's account with this cloud, and use that cloud's credentials. */
  cloud?: Cloud;
  /** The environment chooses this cloud, although it may hold no key for it. */
  isChosen?: boolean;
  headers?: Environment;
  /** The first is the default. */
  models: Record<string, ModelSettings>;
  /** Its name in the price list. A provider that has none charges unknown prices. */
  pricedAs?: string;
  /** Its models cost nothing, unless the user's settings give them a price. */
  isFree?: boolean;
  /** Each of its models rejects an earlier tool call that comes without its reasoning. */
  needsReasoningBack?: boolean;
  isDisabled?: boolean;
}

function withFirst(first: string | undefined, models: Provider["models"]): Provider["models"] {
  return first === undefined ? models : { [first]: models[first] ?? {}, ...models };
}

function modelsOf(vendor: string, preferred: Family): Provider["models"] {
  const listed = Object.entries(TABLE.vendors[vendor] ?? {}).map(([id, { apiId }]) => [id, apiId ? { apiId } : {}]);
  return withFirst(ALIASES.get(preferred), Object.fromEntries(listed));
}

const CLAUDE_FAMILIES = ["sonnet", "opus", "haiku", "fable"] as const;

/** Bedrock gets new models later, so an alias there means the newest that it has. */
function bedrockModels(): Provider["models"] {
  const ids = TABLE.bedrockIds.map(vendorNameOf);
  const models = TABLE.bedrockIds.map((apiId) => {
    const families = CLAUDE_FAMILIES.filter((family) => newestOf(family, ids) === vendorNameOf(apiId));
    return [vendorNameOf(apiId), { apiId, aliases: families.flatMap((family) => [family, `claude-${family}`]) }];
  });
  return withFirst(newestOf("sonnet", ids), Object.fromEntries(models));
}

const compatible = (baseUrl: string | undefined, key: string, more: Partial<Provider>): Provider => ({
  wire: "openai_compatible",
  baseUrl,
  keyVariables: key.split(" "),
  models: {},
  ...more,
});

const CLAUDE = modelsOf("anthropic", "sonnet");
const GPT = modelsOf("openai", "sol");
const GEMINI = modelsOf("gemini", "carbon");
const ROUTED_SONNET = TABLE.openrouterIds.find(
  (id, _, all) => vendorNameOf(id) === newestOf("sonnet", all.map(vendorNameOf)),
);

const BUILT_IN: Record<string, Provider> = {
  anthropic: {
    wire: "anthropic",
    baseUrl: "https://api.anthropic.com",
    keyVariables: ["ANTHROPIC_API_KEY"],
    pricedAs: "anthropic",
    models: CLAUDE,
  },
  openai: {
    wire: "openai",
    baseUrl: "https://api.openai.com",
    keyVariables: ["OPENAI_API_KEY"],
    pricedAs: "openai",
    models: GPT,
  },
  gemini: {
    wire: "gemini",
    baseUrl: "https://generativelanguage.googleapis.com",
    keyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    pricedAs: "google",
    models: GEMINI,
  },
  deepseek: compatible("https://api.deepseek.com", "DEEPSEEK_API_KEY", {
    pricedAs: "deepseek",
    needsReasoningBack: true,
    models: modelsOf("deepseek", "deepseek"),
  }),
  openrouter: compatible("https://openrouter.ai/api", "OPENROUTER_API_KEY", {
    pricedAs: "openrouter",
    models: withFirst(ROUTED_SONNET, {}),
  }),
  kimi: compatible("https://api.moonshot.ai", "KIMI_API_KEY MOONSHOT_API_KEY", {
    pricedAs: "moonshotai",
    needsReasoningBack: true,
    models: modelsOf("kimi", "kimi"),
  }),
  zai: compatible("https://api.z.ai/api/paas/v4", "ZAI_API_KEY", {
    pricedAs: "zai",
    models: { ...modelsOf("zai", "glm"), "glm-4.7": { vision: false } },
  }),
  minimax: compatible("https://api.minimax.io", "MINIMAX_API_KEY", {
    pricedAs: "minimax",
    models: { ...modelsOf("minimax", "minimax"), "minimax-m2.5": { apiId: "MiniMax-M2.5", vision: false } },
  }),
  inception: compatible("https://api.inceptionlabs.ai", "INCEPTION_API_KEY", { models: { "mercury-2": {} } }),
  bedrock: {
    wire: "anthropic",
    cloud: "bedrock",
    keyVariables: ["AWS_BEARER_TOKEN_BEDROCK"],
    isKeyOptional: true,
    pricedAs: "anthropic",
    models: bedrockModels(),
  },
  vertex: {
    wire: "anthropic",
    cloud: "vertex",
    keyVariables: [],
    isKeyOptional: true,
    pricedAs: "anthropic",
    models: { ...CLAUDE, ...GEMINI },
  },
  azure: {
    wire: "openai",
    cloud: "azure",
    keyVariables: ["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
    isKeyOptional: true,
    pricedAs: "openai",
    models: GPT,
  },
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

export const isOn = (value = ""): boolean => /^(?:1|true|yes|on)$/i.test(value.trim());

export function firstSet(env: Environment, ...names: string[]): string | undefined {
  return names.map((name) => env[name]?.trim()).find(Boolean);
}

/** What the clouds' own tools call these settings. */
function cloudSettingsIn(env: Environment): Record<string, Partial<Provider>> {
  const resource = firstSet(env, "AZURE_RESOURCE_NAME");
  const azure =
    firstSet(env, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL") ??
    (resource && `https://${resource}.openai.azure.com`);
  return {
    bedrock: { baseUrl: firstSet(env, "ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME") },
    vertex: { baseUrl: firstSet(env, "ANTHROPIC_VERTEX_BASE_URL") },
    azure: {
      baseUrl: azure,
      isChosen: Boolean(azure),
      models: withFirst(firstSet(env, "AZURE_OPENAI_DEPLOYMENT"), GPT),
    },
  };
}

function customHeadersIn({ ANTHROPIC_CUSTOM_HEADERS: lines = "" }: Environment): Environment {
  const pairs = [...lines.matchAll(/^\s*([\w-]+)\s*:[ \t]*(.*?)\s*$/gm)];
  return Object.fromEntries(pairs.map(([, name = "", value = ""]) => [name.toLowerCase(), value]));
}

/** A company's account serves only some models, which these variables name. */
function withPinnedModels(models: Provider["models"], env: Environment): Provider["models"] {
  const pinned = structuredClone(models);
  const pinOf = (name: string): string | undefined => firstSet(env, name)?.replace(/\[1m\]$/i, "");
  for (const family of CLAUDE_FAMILIES) {
    const id = pinOf(`ANTHROPIC_DEFAULT_${family.toUpperCase()}_MODEL`);
    if (!id) continue;
    for (const model of Object.values(pinned))
      model.aliases = model.aliases?.filter((alias) => !alias.endsWith(family));
    pinned[id] = { ...pinned[id], aliases: [...(pinned[id]?.aliases ?? []), family, `claude-${family}`] };
  }
  // With `opusplan`, Claude Code does the work with Sonnet.
  const wanted = (pinOf("ANTHROPIC_MODEL") ?? "default").replace(/^(?:default|opusplan)$/, "sonnet");
  const aliased = Object.keys(pinned).find((id) => pinned[id]?.aliases?.includes(wanted));
  return withFirst(aliased ?? ALIASES.get(wanted) ?? wanted, pinned);
}

/** Sends Claude models where Claude Code would send them in this environment: to a cloud, a gateway or Anthropic. */
function asInClaudeCode(providers: ReadonlyMap<string, Provider>, own: Provider, env: Environment): Provider {
  const cloud = isOn(env.CLAUDE_CODE_USE_BEDROCK) ? "bedrock" : isOn(env.CLAUDE_CODE_USE_VERTEX) && "vertex";
  const account = cloud && providers.get(cloud);
  const base = account ? { ...account, isChosen: true, models: cloud === "vertex" ? own.models : account.models } : own;
  const headers = { ...customHeadersIn(env), ...base.headers };
  const isGateway = own.baseUrl !== BUILT_IN.anthropic?.baseUrl;
  const hasToken = firstSet(env, "ANTHROPIC_AUTH_TOKEN") && own.keyVariables === BUILT_IN.anthropic?.keyVariables;
  const usesToken = !account && hasToken && (isGateway || !keyOf(own, env));
  return {
    ...base,
    headers,
    ...(usesToken && { keyVariables: ["ANTHROPIC_AUTH_TOKEN"], isBearer: true }),
    ...((account || isGateway) && { models: withPinnedModels(base.models, env) }),
  };
}

/** The built-in providers, overridden by the user's settings, and then by `<ID>_BASE_URL` and Claude Code's variables. */
export function providersIn(env: Environment): Map<string, Provider> {
  const defined: Record<string, Partial<Provider>> = JSON.parse(env[PROVIDERS_VARIABLE] || "{}");
  const ofClouds = cloudSettingsIn(env);
  const providers = new Map(Object.entries(BUILT_IN).map(([id, provider]) => [id, { ...provider, ...ofClouds[id] }]));
  for (const [id, own] of Object.entries(defined)) {
    const known = providers.get(id);
    // With an adapter of its own, a provider named "azure" or "bedrock" is the user's, and not that cloud.
    const isBuiltIn = known && !(known.cloud && own.wire);
    const base = isBuiltIn ? known : compatible(undefined, variableFor(id, "API_KEY"), { isKeyOptional: true });
    const changed = Object.entries(own.models ?? {}).map(([name, model]) => [name, { ...base.models[name], ...model }]);
    providers.set(id, { ...base, ...own, models: { ...base.models, ...Object.fromEntries(changed) } });
  }
  for (const [id, provider] of providers)
    providers.set(id, { ...provider, baseUrl: firstSet(env, variableFor(id, "BASE_URL")) ?? provider.baseUrl });
  const anthropic = providers.get("anthropic");
  return anthropic ? providers.set("anthropic", asInClaudeCode(providers, anthropic, env)) : providers;
}

export function keyOf({ keyVariables }: Provider, env: Environment): string | undefined {
  return firstSet(env, ...keyVariables);
}

/** Whether the environment has a key for the provider, or chooses its cloud. */
export function isSetUp(provider: Provider, env: Environment): boolean {
  if (provider.cloud === "azure" && !provider.baseUrl) return false;
  return !provider.isDisabled && (provider.isChosen === true || keyOf(provider, env) !== undefined);
}
