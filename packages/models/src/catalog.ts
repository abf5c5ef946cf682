import { type Environment, type RunSettings, SCRIPTED } from "@fabro/protocol";
import { ALIASES, type Capabilities, capabilitiesOf, VENDOR_BY_PREFIX, vendorOf } from "./model-table.ts";
import {
  isSetUp,
  keyOf,
  type ModelSettings,
  type Provider,
  providerId,
  providersIn,
  variableFor,
  type Wire,
} from "./providers.ts";

export interface ModelChoice {
  provider: string;
  model: string;
}

const isVendor = (provider: string): boolean => VENDOR_BY_PREFIX.some(([, id]) => id === providerId(provider));

export function isSameModel(a: ModelChoice, b: ModelChoice): boolean {
  return a.provider === b.provider && a.model === b.model;
}

/** The models and providers that an environment knows of, and what the names that people write stand for. */
export class Catalog {
  readonly providers: ReadonlyMap<string, Provider>;
  readonly #env: Environment;

  constructor(env: Environment) {
    this.providers = providersIn(env);
    this.#env = env;
  }

  settingsOf({ provider, model }: ModelChoice): ModelSettings {
    return this.providers.get(provider)?.models[model] ?? {};
  }

  /** An unlisted model is assumed to see. If it cannot, its provider's refusal removes the images. */
  canSee(choice: ModelChoice): boolean {
    return this.settingsOf(choice).vision ?? this.capabilitiesOf(choice)?.vision ?? true;
  }

  /** The name that the provider knows the model by. */
  apiIdOf(choice: ModelChoice): string {
    const isBareName = this.providers.get(choice.provider)?.cloud === "bedrock" && choice.model.startsWith("claude-");
    return this.settingsOf(choice).apiId ?? (isBareName ? `global.anthropic.${choice.model}` : choice.model);
  }

  capabilitiesOf(choice: ModelChoice): Capabilities | undefined {
    return capabilitiesOf(choice.model) ?? capabilitiesOf(this.apiIdOf(choice));
  }

  /** Who made the model, whoever serves it. */
  vendorOf(choice: ModelChoice): string | undefined {
    return vendorOf(choice.model) ?? vendorOf(this.apiIdOf(choice));
  }

  /** Vertex serves two vendors' models, each in its own format. */
  wireOf(choice: ModelChoice): Wire | undefined {
    const provider = this.providers.get(choice.provider);
    return provider?.cloud === "vertex" && this.vendorOf(choice) === "gemini" ? "gemini" : provider?.wire;
  }

  aliasesOf(choice: ModelChoice): string[] {
    const builtIn = [...ALIASES].flatMap(([alias, model]) => (model === choice.model ? alias : []));
    const all = new Set([...builtIn, ...(this.settingsOf(choice).aliases ?? [])]);
    return [...all].filter((alias) => this.#within(choice.provider, alias).model === choice.model);
  }

  hasProvider(name: string): boolean {
    return name === SCRIPTED || this.providers.has(providerId(name));
  }

  /** Whether the name says which provider it is for. */
  hasModel(name: string): boolean {
    return name === SCRIPTED || name.includes("/") || this.#implied(name) !== undefined;
  }

  /** Whether the model and the provider belong to different vendors. False for a gateway, which may serve any model. */
  belongsElsewhere(name: string, provider: string): boolean {
    return isVendor(provider) && (this.#implied(name) ?? providerId(provider)) !== providerId(provider);
  }

  /** Resolves an alias or `provider/model`. A name that implies no provider goes to `fallbackProvider`. */
  resolve(name: string | undefined, provider?: string, fallbackProvider?: string): ModelChoice {
    const given = provider === undefined ? undefined : providerId(provider);
    const fallback = providerId(fallbackProvider ?? this.#firstWithKey());
    if (name === SCRIPTED || (given ?? fallback) === SCRIPTED) return { provider: SCRIPTED, model: SCRIPTED };
    if (name === undefined) {
      const [model = ""] = Object.keys(this.providers.get(given ?? fallback)?.models ?? {});
      return { provider: given ?? fallback, model };
    }
    // Claude Code's suffix for the long context window, which today's models have anyway.
    if (name.endsWith("[1m]")) return this.resolve(name.slice(0, -4), provider, fallbackProvider);
    const [, prefix = "", rest] = /^([^/:]+)[/:](.+)$/.exec(name) ?? [];
    // A router's own names look like provider/model too.
    const isRouted =
      fallback === "openrouter" &&
      name.includes("/") &&
      ((fallbackProvider !== undefined && isVendor(prefix)) ||
        this.problemWith({ provider: providerId(prefix), model: name }) !== undefined);
    const owner = given ?? (isRouted ? fallback : undefined);
    if (rest !== undefined && this.hasProvider(prefix) && (owner ?? providerId(prefix)) === providerId(prefix))
      return this.#within(providerId(prefix), rest);
    return this.#within(owner ?? this.#implied(name) ?? fallback, name);
  }

  /** The providers and models that `fallbacks` name for `first`. The key `*` is for every model. */
  fallbacksOf(first: ModelChoice, settings: Pick<RunSettings, "fallbacks" | "resolved_fallbacks">): ModelChoice[] {
    const { fallbacks = {}, resolved_fallbacks } = settings;
    const resolved = resolved_fallbacks?.[`${first.provider}/${first.model}`];
    if (resolved) return resolved;
    const [, own] =
      Object.entries(fallbacks).find(
        ([name]) => name !== "*" && this.resolve(name, undefined, first.provider).model === first.model,
      ) ?? [];
    const named = (first.provider === SCRIPTED ? [] : (own ?? fallbacks["*"] ?? [])).map((name) =>
      this.hasProvider(name) ? this.resolve(undefined, name) : this.resolve(name, undefined, first.provider),
    );
    return named.filter((choice, at) => ![first, ...named.slice(0, at)].some((other) => isSameModel(choice, other)));
  }

  /** Why this model cannot be used; undefined if it can. */
  problemWith({ provider: id, model }: ModelChoice): string | undefined {
    const needs = (what: string): string => `The model ${model} needs ${what}, which is not set.`;
    if (id === SCRIPTED) return this.#env.FABRO_MODEL_SCRIPT?.trim() ? undefined : needs("FABRO_MODEL_SCRIPT");
    const provider = this.providers.get(id);
    if (!provider)
      return `There is no provider "${id}". Define it under [llm.providers.${id}] in your own settings.toml, or see: fabro model list`;
    if (provider.isDisabled) return `The provider "${id}" is disabled in your settings.`;
    if (model === "") return `The provider "${id}" has no default model. Name one with --model.`;
    const { baseUrl = "", isKeyOptional, keyVariables, cloud } = provider;
    const variable = cloud === "azure" ? "AZURE_OPENAI_ENDPOINT" : variableFor(cloud ?? id, "BASE_URL");
    const address = `${variable}, or base_url under [llm.providers.${cloud ?? id}]`;
    if (baseUrl === "") return cloud && cloud !== "azure" ? undefined : needs(address);
    if (!/^https?:\/\//i.test(baseUrl) || !URL.canParse(baseUrl))
      return `"${baseUrl}" is not an http or https URL. Correct ${address}.`;
    return isKeyOptional || keyOf(provider, this.#env) ? undefined : needs(keyVariables.join(" or "));
  }

  #firstWithKey(): string {
    const hasKey = ([, provider]: [string, Provider]): boolean =>
      isSetUp(provider, this.#env) && Object.keys(provider.models).length > 0;
    return [...this.providers].find(hasKey)?.[0] ?? "anthropic";
  }

  #listedAs(provider: Provider | undefined, name: string): string | undefined {
    return Object.entries(provider?.models ?? {}).find(
      ([model, { aliases, apiId }]) => model === name || apiId === name || aliases?.includes(name),
    )?.[0];
  }

  #within(provider: string, name: string): ModelChoice {
    return { provider, model: this.#listedAs(this.providers.get(provider), name) ?? unaliased(name) };
  }

  /** A provider that the user defined outranks a built-in one that has the same model. A reseller is never implied. */
  #implied(name: string): string | undefined {
    const [listing] =
      [...this.providers].findLast(
        ([id, provider]) =>
          id !== "openrouter" && id !== provider.cloud && !provider.isDisabled && this.#listedAs(provider, name),
      ) ?? [];
    return listing ?? VENDOR_BY_PREFIX.find(([start]) => unaliased(name).toLowerCase().startsWith(start))?.[1];
  }
}

/** Also takes gpt54-mini and gpt-54-mini for gpt-5.4-mini. */
function unaliased(name: string): string {
  return ALIASES.get(name) ?? name.replace(/^gpt-?5([45])(?=$|-)/, "gpt-5.$1");
}
