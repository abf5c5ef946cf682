import { ENV_REFERENCE, excerpt, type Hook, messageOf } from "@fabro/protocol";
import { HookEvent } from "@fabro/protocol/spec";
import { RE2JS } from "re2js";
import * as z from "zod";
import type { Diagnostics } from "../diagnostics.ts";
import type { Layer } from "./layer.ts";
import type { SecretReferences } from "./secret-references.ts";
import { readTable, Variables, Words, WrittenDuration } from "./tables.ts";

const BLOCKING: readonly HookEvent[] = ["sandbox_ready", "run_start", "stage_start", "edge_selected", "pre_tool_use"];

const Written = z
  .object({
    id: z.string(),
    name: z.string(),
    matcher: z.string(),
    blocking: z.boolean(),
    timeout: WrittenDuration,
    script: z.string(),
    command: Words,
    sandbox: z.boolean(),
    url: z.string(),
    headers: Variables,
    allowed_env_vars: z.array(z.string()),
    tls: z.enum(["verify", "no_verify", "off"]),
    prompt: z.string(),
    model: z.string(),
    agent: z.literal("enabled"),
    max_tool_rounds: z.int().positive(),
  })
  .partial()
  .extend({ event: HookEvent });
type Written = z.infer<typeof Written>;

function problemWith({
  script,
  command,
  url,
  prompt,
  matcher = "",
  headers = {},
  allowed_env_vars = [],
}: Written): string | undefined {
  if ([script, command, url, prompt].filter((action) => action !== undefined).length !== 1)
    return "Give it exactly one of script, command, url and prompt.";
  const [, unlisted] =
    [...Object.values(headers).join(" ").matchAll(ENV_REFERENCE)].find(
      ([, name = ""]) => !allowed_env_vars.includes(name),
    ) ?? [];
  if (unlisted) return `Add ${unlisted} to its allowed_env_vars.`;
  try {
    RE2JS.compile(matcher);
    return undefined;
  } catch (error) {
    return `Correct its matcher: ${messageOf(error)}.`;
  }
}

function hookOf(written: Written, references: SecretReferences): Hook {
  const {
    event,
    matcher,
    blocking = BLOCKING.includes(event),
    url,
    prompt,
    model,
    agent,
    tls = "verify",
    timeout,
  } = written;
  const script = written.script ?? written.command;
  const common = {
    name: written.name ?? written.id ?? excerpt(script ?? prompt ?? `${event} webhook`, 40),
    event,
    matcher,
    blocking,
  };
  if (script !== undefined) {
    const on_host = written.sandbox === false;
    return {
      ...common,
      timeout_ms: timeout ?? (on_host ? undefined : 60_000),
      action: { type: "script", script, on_host },
    };
  }
  if (url !== undefined) {
    const action = {
      type: "http",
      url: references.url(url),
      headers: references.headers(written.headers),
      tls,
    } as const;
    return { ...common, timeout_ms: timeout ?? 60_000, action };
  }
  const max_tool_rounds = agent && (written.max_tool_rounds ?? 50);
  return {
    ...common,
    timeout_ms: timeout ?? (agent ? 60_000 : 30_000),
    action: { type: "model", prompt: prompt ?? "", model, max_tool_rounds },
  };
}

/**
 * The hooks of all layers, lowest priority first. A hook replaces an earlier one with the same `id`, except that
 * a repository's hook never replaces the user's, which may be a guard.
 */
export function hooksIn(
  layers: readonly Layer[],
  users: readonly Layer[],
  references: SecretReferences,
  diagnostics: Diagnostics,
): Hook[] {
  const hooks = new Map<unknown, Hook>();
  for (const layer of layers) {
    const { entries, source } = layer;
    const owner = users.includes(layer) ? "user" : "repository";
    const entry = entries.get("run.hooks");
    const headings = [...source.text.matchAll(/\[\[\s*(?:run\.)?hooks\s*\]\]/g)];
    for (const [index, table] of ((entry?.value ?? []) as object[]).entries()) {
      const at = { source, offset: headings[index]?.index ?? entry?.at.offset ?? 0 };
      const written = readTable(Written, table, "This hook", at, diagnostics);
      const problem = written && problemWith(written);
      if (problem) diagnostics.error("settings_value", at, "This hook cannot be used.", problem);
      else if (written)
        hooks.set(written.id === undefined ? table : `${owner} ${written.id}`, hookOf(written, references));
    }
  }
  return [...hooks.values()];
}

export function hookMatches({ matcher }: Hook, subjects: readonly (string | undefined)[]): boolean {
  const pattern = matcher === undefined ? undefined : RE2JS.compile(matcher);
  const named = subjects.filter((subject) => subject !== undefined);
  return !pattern || named.length === 0 || named.some((subject) => pattern.matcher(subject).find());
}
