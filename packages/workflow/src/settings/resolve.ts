import { resolve } from "node:path";
import type { Environment, RunSettings } from "@fabro/protocol";
import { ENV_REFERENCE, fillFrom, messageOf, shellQuote, withoutCredentials } from "@fabro/protocol";
import type * as z from "zod";
import type { Diagnostics } from "../diagnostics.ts";
import { pathFrom, readSource } from "../source.ts";
import type { TemplateValues } from "../templates/names.ts";
import { renderText } from "../templates/render.ts";
import { reportRendering } from "../templates/report.ts";
import { renderScript } from "../templates/script.ts";
import { ContainerEntries } from "./container.ts";
import type { PrepareSteps } from "./keys.ts";
import type { Entry, Layer } from "./layer.ts";

const PREPARE_TIMEOUT_MS = 5 * 60_000;
const ASK_TIMEOUT_MS = 30 * 60_000;

type Fallbacks = NonNullable<RunSettings["fallbacks"]>;

/** "..." expands to the lower layer's list. */
function spliced(stronger: Fallbacks, weaker: Fallbacks = {}): Fallbacks {
  const lists = Object.entries(stronger).map(([model, list]) => [
    model,
    list.flatMap((name) => (name === "..." ? (weaker[model] ?? []) : name)),
  ]);
  return { ...weaker, ...Object.fromEntries(lists) };
}

const isContainerVariable = ({ path }: Entry): boolean => path.join(".").startsWith("run.sandbox.docker.env_vars.");

/** Whether the entry is in `[run.sandbox.env]`, `[run.environment.env]`, `[environments.ID.env]` or a container's. */
export function isVariable(entry: Entry): boolean {
  const [root, section, table] = entry.path;
  const isInSandbox =
    root === "environments" || (root === "run" && (section === "sandbox" || section === "environment"));
  return (table === "env" && isInSandbox) || isContainerVariable(entry);
}

/** Resolves paths relative to their settings file. They are shown and journaled, so credentials are not expanded. */
export function pathsIn(entry: Entry | undefined, env: Environment): string[] {
  if (!entry) return [];
  const visible = withoutCredentials(env, {});
  const expanded = (path: string): string => fillFrom(visible, path).replace(/^~(?=\/|$)/, () => env.HOME ?? "~");
  return (entry.value as string[]).map((path) => resolve(pathFrom(entry.at.source, expanded(path))));
}

/** A run's merged settings files. `layers` go from lowest to highest priority. */
export class Settings {
  readonly #entries = new Map<string, Entry>();
  readonly #diagnostics: Diagnostics;

  constructor(layers: readonly Layer[], diagnostics: Diagnostics) {
    this.#diagnostics = diagnostics;
    for (const { entries } of layers) {
      if (entries.has("run.prepare.steps")) this.#entries.delete("run.prepare.timeout");
      for (const [key, entry] of entries) {
        const value =
          key === "run.model.fallbacks" ? spliced(entry.value as Fallbacks, this.get<Fallbacks>(key)) : entry.value;
        // Re-insert to keep entries in priority order, which decides between [run.sandbox] and [run.environment].
        this.#entries.delete(key);
        this.#entries.set(key, { ...entry, value });
      }
    }
  }

  /** The value has been checked against the schema of its key. */
  get<Value = string>(key: string): Value | undefined {
    return this.#entries.get(key)?.value as Value | undefined;
  }

  goal(inputs: TemplateValues["inputs"], env: Environment, dollarNames: readonly string[]): string | undefined {
    const entry = this.#entries.get("run.goal");
    if (!entry) return undefined;
    const { value, at } = entry;
    let origin = at.source;
    if (typeof value !== "string") {
      const path = fillFrom(withoutCredentials(env, {}), (value as { file: string }).file);
      try {
        origin = readSource(pathFrom(at.source, path), at.source);
      } catch (error) {
        this.#diagnostics.error(
          "unresolved_file_ref",
          at,
          messageOf(error),
          "The path is relative to the file that names it.",
        );
        return undefined;
      }
    }
    const rendered = renderText(typeof value === "string" ? value : origin.text, { inputs }, origin, dollarNames);
    reportRendering(rendered, at, this.#diagnostics);
    return rendered.text.trim();
  }

  environmentId(): string {
    return this.get("run.environment.id") ?? "default";
  }

  /** The variables of `[environments.ID]`. */
  variablesOf(id: string): Entry[] {
    return [...this.#entries.values()].filter(
      ({ path }) => path[0] === "environments" && path[1] === id && path[2] === "env",
    );
  }

  sandboxProvider(): string {
    const entries = this.#inSandbox().filter(({ path }) => path.length === 3 && path[2] === "provider");
    const id = this.environmentId();
    // An environment that is named but not defined may be another runner's container, so do not assume "local".
    return (entries.at(-1)?.value as string | undefined) ?? (id === "default" || this.#defines(id) ? "local" : id);
  }

  /** All run settings except the bounds, which `stricterBounds` merges. */
  forRun(values: TemplateValues, hasContainer: boolean): RunSettings {
    const variables = this.#inSandbox().filter(
      (entry) => isVariable(entry) && (hasContainer || !isContainerVariable(entry)),
    );
    return {
      model: this.get("run.model.name"),
      provider: this.get("run.model.provider"),
      fallbacks: this.get<Fallbacks>("run.model.fallbacks"),
      reasoning_effort: this.get<RunSettings["reasoning_effort"]>("run.model.controls.reasoning_effort"),
      speed: this.get("run.model.controls.speed"),
      drop_oldest_past: this.get<number>("run.steering.drop_oldest_past"),
      backend: this.get<RunSettings["backend"]>("run.agent.backend"),
      acp_command: this.get<string>("run.agent.acp.command"),
      exec_command: this.get<string>("run.agent.exec.command"),
      agent_auth: this.get<RunSettings["agent_auth"]>("run.agent.auth"),
      ask_timeout_ms: this.get<number>("run.agent.ask_timeout") ?? ASK_TIMEOUT_MS,
      inputs: values.inputs,
      auto_approve: this.get("run.execution.approval") === "auto",
      prepare: this.#prepareSteps(values),
      env: Object.fromEntries(variables.map((entry) => [entry.path.at(-1), this.#variable(entry, values)])),
      env_pass: this.get("run.env.pass"),
      git_author: { name: this.get("run.git.author.name"), email: this.get("run.git.author.email") },
      workspace_copy: this.get("run.workspace.copy"),
      artifacts: this.get("run.artifacts.include"),
      pull_request: {
        enabled: this.get<boolean>("run.pull_request.enabled") ?? false,
        draft: this.get<boolean>("run.pull_request.draft") ?? true,
        auto_merge: this.get<boolean>("run.pull_request.auto_merge") ?? false,
        merge_strategy: this.get<"squash" | "merge" | "rebase">("run.pull_request.merge_strategy") ?? "squash",
      },
    };
  }

  container(): ContainerEntries {
    return new ContainerEntries(this.#inSandbox());
  }

  entryOf(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  /** Without `[run.sandbox.docker]`, which is about containers alone. */
  environment(): ContainerEntries {
    return new ContainerEntries(this.#inSandbox().filter(({ path }) => path[1] !== "sandbox" || path[2] !== "docker"));
  }

  /** What bubblewrap would be given. */
  bounds(env: Environment): NonNullable<RunSettings["sandbox"]> {
    const pathsOf = (key: string): string[] => pathsIn(this.#entries.get(`run.sandbox.bubblewrap.${key}`), env);
    const network = this.get<boolean>("run.sandbox.bubblewrap.network") ?? true;
    return { readable: pathsOf("readable"), writable: pathsOf("writable"), network };
  }

  #variable({ path, value, at }: Entry, values: TemplateValues): string {
    const written = String(value);
    const filled = written.replace(/\{\{\s*(?:inputs|vars)\.[^}]*\}\}/g, (token) => {
      const rendered = renderText(token, values, at.source);
      reportRendering(rendered, at, this.#diagnostics);
      return rendered.text;
    });
    // Refuse an env reference that came from an input: the worker would expand it, unseen by whoever read the setting.
    const injected = filled.match(ENV_REFERENCE)?.find((reference) => !written.includes(reference));
    if (injected)
      this.#diagnostics.error(
        "settings_value",
        at,
        `An input puts ${injected} into ${path.at(-1)}, but an input is never a template.`,
        `Write ${injected} in the setting itself.`,
      );
    return filled;
  }

  #defines(id: string): boolean {
    return [...this.#entries.values()].some(({ path }) => path[0] === "environments" && path[1] === id);
  }

  /** The entries that describe where the run works, weakest first: the chosen environment, then what overrides it. */
  #inSandbox(): Entry[] {
    const id = this.environmentId();
    const all = [...this.#entries.values()];
    return [
      ...all.filter(({ path }) => path[0] === "environments" && path[1] === id),
      ...all.filter(({ path }) => path[0] === "run" && (path[1] === "sandbox" || path[1] === "environment")),
    ];
  }

  #prepareSteps(values: TemplateValues): RunSettings["prepare"] {
    const entry = this.#entries.get("run.prepare.steps");
    if (!entry) return undefined;
    const timeout_ms = this.get<number>("run.prepare.timeout") ?? PREPARE_TIMEOUT_MS;
    return (entry.value as z.infer<typeof PrepareSteps>).map(({ script, command = [], env = {} }) => {
      const exports = Object.entries(env).map(([name, value]) => `export ${shellQuote(`${name}=${value}`)}; `);
      // Quote only words with spaces. Existing files rely on operators and a lone string reaching the shell unquoted.
      const words = command.map((word) =>
        command.length === 1 || !/\s/.test(word.replace(/\{\{.*?\}\}/g, "")) ? word : shellQuote(word),
      );
      const rendered = renderScript(exports.join("") + (script ?? words.join(" ")), "shell", values, entry.at.source);
      reportRendering(rendered, entry.at, this.#diagnostics);
      return { script: rendered.text, timeout_ms };
    });
  }
}
