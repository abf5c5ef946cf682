import type { ModelChoice } from "@fabro/protocol/models";
import type { Failure, ReplyPart, Tokens } from "@fabro/protocol/shapes";
import type { Turn } from "../conversation.ts";

export interface ToolDefinition {
  name: string;
  description: string;
  inputSchema: Record<string, unknown>;
}

export interface ModelRequest {
  system: string;
  turns: readonly Turn[];
  tools: readonly ToolDefinition[];
  maxTokens?: number;
  signal: AbortSignal;
  onDelta(kind: "text" | "reasoning", delta: string): void;
}

export interface Reply {
  parts: ReplyPart[];
  stopReason: "stop" | "tool_calls" | "length" | "refusal";
  tokens: Tokens;
}

export interface Model extends ModelChoice {
  /** Resolves only with a whole reply. Rejects with a ModelError, or with anything once the signal has aborted. */
  reply(request: ModelRequest): Promise<Reply>;
}

export class ModelError extends Error {
  /** Only `transient_infra` is worth another try. */
  readonly failureClass: Failure["failure_class"];
  readonly retryAfterMs: number | undefined;

  constructor(
    message: string,
    failureClass: Failure["failure_class"],
    options: ErrorOptions & { retryAfterMs?: number } = {},
  ) {
    super(message, options);
    this.failureClass = failureClass;
    this.retryAfterMs = options.retryAfterMs;
  }
}

export const NO_TOKENS: Tokens = {
  input_tokens: 0,
  output_tokens: 0,
  total_tokens: 0,
  reasoning_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
};
