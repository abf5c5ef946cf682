import { resolve } from "node:path";
import { type Environment, NO_TOKENS, SCRIPTED } from "@fabro/protocol";
import { Catalog, type ModelChoice } from "./catalog.ts";
import { askForWindow } from "./context-window.ts";
import { type Model, ModelError } from "./model.ts";
import { factsOf, type ModelFacts } from "./prices.ts";
import type { Wire } from "./providers.ts";
import { scriptedModel } from "./scripted.ts";
import { type Adapter, sdkModel } from "./wire/sdk-model.ts";

export const DRY_RUN: ModelChoice = { provider: "none", model: "dry run" };

/** If too low, compaction comes early; if too high, the provider's error starts it. */
const DEFAULT_CONTEXT_WINDOW = 128_000;

const PLACEHOLDER: Model = {
  reply: async () => ({
    parts: [{ type: "text", text: "(Dry run: no model was asked.)" }],
    stopReason: "stop",
    tokens: NO_TOKENS,
  }),
};

/** A worker that is in a hurry loads only the clients that it uses. */
const ADAPTERS: Record<Wire, () => Promise<{ adapter: Adapter }>> = {
  anthropic: () => import("./wire/anthropic.ts"),
  openai: () => import("./wire/openai.ts"),
  gemini: () => import("./wire/gemini.ts"),
  openai_compatible: () => import("./wire/chat.ts"),
};

/** For a worker that has time to spare before its run. */
export async function preloadClients(): Promise<void> {
  for (const load of Object.values(ADAPTERS)) await load();
  // Node loads its web classes, which every client uses, when one is first made.
  await new Response("").text();
}

function memoized<Value>(known: Map<string, Value>, { provider, model }: ModelChoice, make: () => Value): Value {
  const key = `${provider} ${model}`;
  const value = known.get(key) ?? make();
  known.set(key, value);
  return value;
}

/** The models of one stage, each opened when it is first needed. */
export class Models {
  readonly #catalog: Catalog;
  readonly #env: Environment;
  readonly #directory: string;
  readonly #speed: string | undefined;
  readonly #opened = new Map<string, Promise<Model>>();
  readonly #facts = new Map<string, Promise<ModelFacts>>();
  readonly #windows = new Map<string, Promise<number>>();

  /** `directory` is where the run was submitted. */
  constructor(env: Environment, directory: string, speed?: string) {
    this.#catalog = new Catalog(env);
    this.#env = env;
    this.#directory = directory;
    this.#speed = speed;
  }

  isFree({ provider }: ModelChoice): boolean {
    return provider === SCRIPTED || provider === DRY_RUN.provider;
  }

  canSee(choice: ModelChoice): boolean {
    return this.#catalog.canSee(choice);
  }

  vendorOf(choice: ModelChoice): string | undefined {
    return this.#catalog.vendorOf(choice);
  }

  factsOf(choice: ModelChoice): Promise<ModelFacts> {
    return memoized(this.#facts, choice, () =>
      factsOf(this.#catalog, this.isFree(choice) ? { ...choice, provider: SCRIPTED } : choice, this.#speed),
    );
  }

  contextWindowOf(choice: ModelChoice): Promise<number> {
    return memoized(this.#windows, choice, async () => {
      const provider = this.#catalog.providers.get(choice.provider);
      const known = (await this.factsOf(choice)).contextWindow;
      const told =
        known ??
        (provider && (await askForWindow(choice.provider, provider, this.#catalog.apiIdOf(choice), this.#env)));
      // Ollama may be too busy to answer, and the default is far from its usual window.
      if (told === undefined && choice.provider === "ollama") this.#windows.clear();
      return told ?? DEFAULT_CONTEXT_WINDOW;
    });
  }

  /** Rejects with a ModelError that names what is missing. */
  open(choice: ModelChoice): Promise<Model> {
    return memoized(this.#opened, choice, async () => {
      if (choice.provider === DRY_RUN.provider) return PLACEHOLDER;
      const problem = this.#catalog.problemWith(choice);
      if (problem) throw new ModelError(problem, "refused");
      const provider = this.#catalog.providers.get(choice.provider);
      if (!provider) return scriptedModel(resolve(this.#directory, this.#env.FABRO_MODEL_SCRIPT ?? ""));
      const { adapter } = await ADAPTERS[this.#catalog.wireOf(choice) ?? provider.wire]();
      return sdkModel(adapter, {
        choice,
        provider,
        modelId: this.#catalog.apiIdOf(choice),
        capabilities: this.#catalog.capabilitiesOf(choice),
        env: this.#env,
        speed: this.#speed,
      });
    });
  }
}
