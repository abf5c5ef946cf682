import { existsSync } from "node:fs";
import { type ModelSettings, type Provider, providerId, type Wire } from "@fabro/models";
import { ENV_REFERENCE, type Environment, fillFrom, isSettingSecret, PROVIDERS_VARIABLE } from "@fabro/protocol";
import { Diagnostics } from "../diagnostics.ts";
import { readSource } from "../source.ts";
import { type Layer, readLayer } from "./layer.ts";
import { SECRET_HEADER, SecretReferences } from "./secret-references.ts";

const PRICES = {
  input_cost_per_mtok: "input",
  output_cost_per_mtok: "output",
  cache_input_cost_per_mtok: "cacheRead",
  cache_write_cost_per_mtok: "cacheWrite",
} as const;
const MODEL_KEYS = {
  api_id: "apiId",
  aliases: "aliases",
  context_window: "contextWindow",
  max_output: "maxOutput",
  vision: "vision",
} as const;

function setOnModel(model: ModelSettings, key: string, value: unknown): void {
  if (key in PRICES)
    model.prices = { ...model.prices, [PRICES[key as keyof typeof PRICES]]: value } as ModelSettings["prices"];
  else Object.assign(model, { [MODEL_KEYS[key as keyof typeof MODEL_KEYS]]: value });
}

function providersOf({ entries }: Layer, diagnostics: Diagnostics): Record<string, Partial<Provider>> {
  const providers: Record<string, Partial<Provider>> = Object.create(null);
  for (const { path, value, at } of entries.values()) {
    const [section, , name = "", key, inner = "", ...rest] = path;
    if (section !== "llm") continue;
    const provider = providers[providerId(name)] ?? {};
    providers[providerId(name)] = provider;
    if (key === "adapter") provider.wire = String(value).replace("-", "_") as Wire;
    else if (key === "base_url") provider.baseUrl = String(value).trim();
    else if (key === "enabled") provider.isDisabled = !value;
    else if (key === "extra_headers") provider.headers = { ...provider.headers, [inner]: String(value) };
    else if (key === "auth") {
      const sources = value as string[];
      // fabro has no vault, and looks for a secret of that name in the environment.
      provider.keyVariables = sources.flatMap((source) => /^(?:env|vault):(\w+)$/.exec(source.trim())?.[1] ?? []);
      provider.isKeyOptional = sources.length === 0;
      if (provider.keyVariables.length < sources.length)
        diagnostics.error(
          "settings_value",
          at,
          "A credential is the name of a variable, never the key itself.",
          'Write credentials = ["env:NAME"].',
        );
    } else {
      const model = provider.models?.[inner] ?? {};
      provider.models = { ...provider.models, [inner]: model };
      if (rest.length > 0) setOnModel(model, rest.at(-1) ?? "", value);
    }
  }
  // Drop prices that lack the input or the output rate, since the missing one would look free.
  for (const model of Object.values(providers).flatMap(({ models = {} }) => Object.values(models)))
    if (model.prices?.input === undefined || model.prices.output === undefined) model.prices = undefined;
  return providers;
}

/** `env` with the providers that the user's own settings define, and with their keys marked as secrets. */
export function withProviders(env: Environment, userLayer: Layer | undefined, diagnostics: Diagnostics): Environment {
  const providers = userLayer ? providersOf(userLayer, diagnostics) : {};
  const references = new SecretReferences("PROVIDER_");
  for (const provider of Object.values(providers)) {
    const inHeaders = Object.entries(provider.headers ?? {}).flatMap(
      ([name, value]) => (SECRET_HEADER.test(name) && value.match(ENV_REFERENCE)) || [],
    );
    const keys = [
      ...(provider.keyVariables ?? []).map((name) => env[name]),
      ...inHeaders.map((token) => fillFrom(env, token)),
    ];
    for (const key of keys) if (key) references.keep(key);
    provider.headers &&= references.headers(provider.headers);
    provider.baseUrl &&= fillFrom(env, provider.baseUrl);
  }
  // Drop the providers and secrets that a command inside a run inherits from that run.
  const own = Object.entries(env).filter(([name]) => name !== PROVIDERS_VARIABLE && !isSettingSecret(name));
  const defined = Object.keys(providers).length > 0 && { [PROVIDERS_VARIABLE]: JSON.stringify(providers) };
  return { ...Object.fromEntries(own), ...references.secrets, ...defined };
}

/** `withProviders`, for a command that loads no workflow. */
export function environmentWith(settingsPath: string, env: Environment, diagnostics = new Diagnostics()): Environment {
  return withProviders(
    env,
    existsSync(settingsPath) ? readLayer(readSource(settingsPath), diagnostics) : undefined,
    diagnostics,
  );
}

const ONLY_USERS: Record<string, string> = { llm: "a provider", launchers: "a launcher", server: "an integration" };

/** A repository must not be able to send the user's key to an address of its choice. */
export function refuseProvidersIn(layers: readonly Layer[], diagnostics: Diagnostics): void {
  for (const { entries } of layers) {
    const entry = [...entries.values()].find(({ path }) => Object.hasOwn(ONLY_USERS, path[0] ?? ""));
    if (entry)
      diagnostics.warn(
        "provider_not_allowed",
        entry.at,
        `Only your own settings may define ${ONLY_USERS[entry.path[0] ?? ""]}, so this is ignored.`,
        "Move it to settings.toml in the fabro home.",
      );
  }
}
