// The part of the protocol of `codex app-server` that fabro reads, and what it means in fabro's terms.

import { kindOfFailure, ModelError } from "@fabro/models/client";
import type { Tokens } from "@fabro/protocol";
import type { ExternalCall } from "./calls.ts";

export interface Item {
  type: string;
  id: string;
  clientId?: string | null;
  text?: string;
  questions?: { title: string; options?: string[] | null }[] | null;
  content?: { text?: string }[];
  status?: string;
  command?: string;
  aggregatedOutput?: string | null;
  exitCode?: number | null;
  changes?: { path: string; diff: string; kind?: { type: string; move_path?: string | null } }[];
  server?: string;
  tool?: string;
  arguments?: unknown;
  query?: string;
  result?: { content?: { text?: string }[] } | null;
  error?: { message: string } | null;
}

export interface TurnError {
  message: string;
  codexErrorInfo?: unknown;
}

export interface Turn {
  id: string;
  status: string;
  error?: TurnError | null;
  items?: Item[];
}

export type Usage = Record<`${"total" | "input" | "cachedInput" | "output" | "reasoningOutput"}Tokens`, number> & {
  cacheWriteInputTokens?: number;
};

export interface RateLimits {
  primary?: { usedPercent: number; resetsAt: number | null } | null;
  secondary?: RateLimits["primary"];
}

/** Each method has some of these. */
export interface Params {
  threadId?: string;
  itemId: string;
  item: Item;
  command?: string;
  delta: string;
  turn: Turn;
  tokenUsage: { total: Usage; last: Usage };
  usage?: Usage | null;
  rateLimits: RateLimits;
  error: TurnError;
  willRetry?: boolean;
  questions?: { id: string }[];
  plan?: unknown;
  serverName?: string;
  _meta?: { codex_approval_kind?: string; tool_params?: unknown } | null;
}

export interface HookList {
  data: { hooks: { key: string; command?: string; enabled: boolean; currentHash: string }[] }[];
}

export interface Incoming {
  id?: number | string;
  method?: string;
  params: Params;
  result?: unknown;
  error?: { message: string };
}

/** The command as the model wrote it, where Codex's quoting of it is plain. */
function unwrapped(command = ""): string {
  const [, quoted, bare] = /^\/(?:usr\/)?bin\/(?:ba|z)?sh -l?c (?:'([^']*)'|([\w./-]+))$/.exec(command) ?? [];
  return quoted ?? bare ?? command;
}

export function callOf({
  id,
  type: nativeName,
  command,
  changes = [],
  server,
  tool,
  arguments: args,
  query,
}: Item): ExternalCall | undefined {
  switch (nativeName) {
    case "commandExecution":
      return { id, nativeName, name: "shell", arguments: { command: unwrapped(command) }, effect: "process" };
    case "fileChange": {
      const verbs: Record<string, string> = { add: "Add", delete: "Delete" };
      const patch = changes
        .map(({ path, diff, kind }) => `*** ${verbs[kind?.type ?? ""] ?? "Update"} File: ${path}\n${diff}`)
        .join("\n");
      return {
        id,
        nativeName,
        name: "apply_patch",
        arguments: { patch },
        effect: "write",
        writes: changes.flatMap(({ path, kind }) => [path, ...(kind?.move_path ? [kind.move_path] : [])]),
      };
    }
    case "mcpToolCall":
      return { id, nativeName, name: `mcp__${server}__${tool}`, arguments: args, effect: "remote" };
    case "webSearch":
      return { id, nativeName, name: "web_search", arguments: { query }, effect: "remote" };
    default:
      return undefined;
  }
}

export function outputOf({ exitCode, aggregatedOutput, result, error }: Item): string {
  const texts = result?.content?.map(({ text }) => text) ?? [];
  return [typeof exitCode === "number" && `Exit code: ${exitCode}`, aggregatedOutput, error?.message, ...texts]
    .filter(Boolean)
    .join("\n");
}

export function tokensOf(usage: Usage): Tokens {
  const { cachedInputTokens = 0, cacheWriteInputTokens = 0, reasoningOutputTokens = 0 } = usage;
  return {
    input_tokens: Math.max(0, usage.inputTokens - cachedInputTokens - cacheWriteInputTokens),
    output_tokens: Math.max(0, usage.outputTokens - reasoningOutputTokens),
    reasoning_tokens: reasoningOutputTokens,
    cache_read_tokens: cachedInputTokens,
    cache_write_tokens: cacheWriteInputTokens,
    total_tokens: usage.inputTokens + usage.outputTokens,
  };
}

export function failureOf({ message, codexErrorInfo }: TurnError, { primary, secondary }: RateLimits): ModelError {
  const info = JSON.stringify(codexErrorInfo ?? "");
  const isOutage = /internalServerError|ConnectionFailed|Disconnected/.test(info);
  const status = /"httpStatusCode":(\d+)/.exec(info)?.[1] ?? (isOutage ? 500 : 0);
  const kind = /(?:usage|Spend)LimitExceeded/.test(info)
    ? "quota"
    : kindOfFailure(`${info} ${message}`, Number(status));
  const resets = [primary, secondary].flatMap(
    (window) => (window && window.usedPercent >= 100 && window.resetsAt) || [],
  );
  return new ModelError(`Codex stopped: ${message}`, kind, {
    retryAfterMs: Math.max(0, Math.max(0, ...resets) * 1000 - Date.now()),
  });
}
