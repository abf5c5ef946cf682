// The part of Claude Code's stream-json that fabro reads, and what it means in fabro's terms.

import { kindOfFailure, ModelError } from "@fabro/models/client";
import { addTokens, NO_TOKENS, type Tokens } from "@fabro/protocol";
import { ASK_USER } from "../tools/ask-user.ts";
import type { ExternalCall } from "./calls.ts";

export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
  cache_read_input_tokens?: number;
  cache_creation_input_tokens?: number;
}

export interface Block {
  type: string;
  id: string;
  name: string;
  input: unknown;
  tool_use_id: string;
  content: unknown;
  is_error?: boolean;
}

export interface ChatMessage {
  id?: string;
  usage?: Usage;
  content: Block[] | string;
}

export interface StreamEvent {
  type: string;
  message?: { id?: string; usage?: Usage };
  usage?: Usage;
  delta?: { text?: string; thinking?: string; stop_reason?: string };
}

export interface Request {
  subtype: string;
  callback_id?: string;
  tool_name?: string;
  tool_use_id?: string;
  input: { tool_name?: string; tool_input?: unknown; agent_id?: string; questions?: { question: string }[] };
}

export interface Result {
  is_error?: boolean;
  result?: string;
  errors?: string[];
  terminal_reason?: string;
  stop_reason?: string | null;
  api_error_status?: number | null;
  /** These two are running totals. */
  total_cost_usd?: number;
  modelUsage?: Record<string, Record<`${"input" | "output" | "cacheReadInput" | "cacheCreationInput"}Tokens`, number>>;
}

/** The response to a control request from fabro. */
export interface Answer {
  text?: string;
  session?: { total_cost_usd?: number; model_usage?: Result["modelUsage"] };
}

export type Incoming = { parent_tool_use_id?: string | null } & (
  | { type: "control_request"; request_id: string; request: Request }
  | { type: "control_response"; response: { request_id: string; response?: Answer } }
  | { type: "command_lifecycle"; command_uuid: string; state: string }
  | { type: "stream_event"; event: StreamEvent }
  | { type: "assistant" | "user"; message: ChatMessage; error?: string }
  | {
      type: "system";
      subtype: string;
      status?: string | null;
      model: string;
      attempt: number;
      retry_delay_ms: number;
      error: string;
      error_status: number | null;
    }
  | { type: "rate_limit_event"; rate_limit_info: { status: string; resetsAt?: number } }
  | ({ type: "result" } & Result)
);

const NAMES = new Map(
  Object.entries({
    Bash: "shell",
    Read: "read_file",
    Write: "write_file",
    Edit: "edit_file",
    Grep: "grep",
    Glob: "glob",
    WebFetch: "web_fetch",
    AskUserQuestion: ASK_USER,
  }),
);
const READS =
  /^(?:Read|Grep|Glob|Skill|ToolSearch|TodoWrite|Task(?:Create|Get|List|Update)|Agent|Task|AskUserQuestion)$/;
const WRITES = /^(?:Write|Edit|NotebookEdit)$/;

export function callOf(id: string, nativeName: string, input: unknown): ExternalCall {
  const call = { id, name: NAMES.get(nativeName) ?? nativeName, nativeName, arguments: input };
  const { file_path, notebook_path } = Object(input);
  if (WRITES.test(nativeName)) return { ...call, effect: "write", writes: [String(file_path ?? notebook_path)] };
  return { ...call, effect: READS.test(nativeName) ? "read" : "process" };
}

export function tokensOf(usage: Usage): Tokens {
  const counts = {
    input_tokens: usage.input_tokens ?? 0,
    output_tokens: usage.output_tokens ?? 0,
    cache_read_tokens: usage.cache_read_input_tokens ?? 0,
    cache_write_tokens: usage.cache_creation_input_tokens ?? 0,
  };
  return { ...NO_TOKENS, ...counts, total_tokens: Object.values(counts).reduce((sum, count) => sum + count) };
}

/** The least that a rounded figure such as "$0.12" can stand for. */
export function leastUsdNanosIn(text = ""): number {
  const [, dollars = "0", decimals = ""] = /\$(\d+)\.(\d+)/.exec(text.replaceAll(",", "")) ?? [];
  return Math.max(0, Math.round((Number(`${dollars}.${decimals}`) - 0.5 / 10 ** decimals.length) * 1e9));
}

export function totalTokensIn({ modelUsage = {} }: Result): Tokens {
  return Object.values(modelUsage)
    .map((used) =>
      tokensOf({
        input_tokens: used.inputTokens,
        output_tokens: used.outputTokens,
        cache_read_input_tokens: used.cacheReadInputTokens,
        cache_creation_input_tokens: used.cacheCreationInputTokens,
      }),
    )
    .reduce((sum, tokens) => addTokens(sum, tokens), NO_TOKENS);
}

/** Why a turn stopped early, although Claude Code reported no error. */
export function unfinishedIn({ terminal_reason = "completed", stop_reason }: Result): string | undefined {
  if (terminal_reason !== "completed") return terminal_reason;
  return stop_reason && stop_reason !== "end_turn" && stop_reason !== "stop_sequence" ? stop_reason : undefined;
}

/** `cause` is the error code on the turn's last message, and `resetsAt` is in seconds. */
export function failureOf(
  { result, errors = [], api_error_status }: Result,
  cause = "",
  resetsAt?: number,
): ModelError {
  const said = result || errors.join(" ") || "It gave no reason.";
  const kind = kindOfFailure(`${cause} ${said}`, api_error_status ?? (cause === "server_error" ? 500 : 0));
  return new ModelError(`Claude Code stopped: ${said}`, kind, {
    retryAfterMs: resetsAt && resetsAt * 1000 - Date.now(),
  });
}
