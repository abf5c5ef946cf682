import type { Failure, ReasoningEffort, ReplyPart, Tokens } from "@fabro/protocol";
import type { Turn } from "./turns.ts";

/** For estimates, where a provider has reported no count. */
export const CHARACTERS_PER_TOKEN = 4;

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
  effort?: ReasoningEffort;
  /** The same for requests that share a prefix. */
  cacheKey: string;
  signal: AbortSignal;
  onDelta(kind: "text" | "reasoning", delta: string): void;
  /** Called when the server at `origin` begins to respond, even with an error. */
  onResponse(origin: string): void;
  /** Called just before the request is sent, with an estimate of its size. */
  onSend?(tokens: number): void;
  /** Kept up to date while the reply streams, so that one which never ends can be billed. */
  progress?: ReplyProgress;
}

export interface ReplyProgress {
  /** Of text, reasoning and tool arguments. */
  characters: number;
  /** The provider's latest count. */
  tokens?: Tokens;
}

export interface Reply {
  parts: ReplyPart[];
  /** `incomplete` is an end for an unknown reason, or a tool call that did not arrive as one. */
  stopReason: "stop" | "tool_calls" | "length" | "refusal" | "incomplete";
  tokens: Tokens;
  /** What the provider itself says it cost. */
  usdNanos?: number;
}

export interface Model {
  /** Resolves only with a whole reply. Rejects with a ModelError, or with anything once the signal has aborted. */
  reply(request: ModelRequest): Promise<Reply>;
}

const FAILURE_CLASSES = {
  /** An outage, a rate limit or a broken stream: worth retries, another model, and a long wait. */
  transient: "transient_infra",
  /** A usage limit or spent credit: like `transient`, but without the quick retries. */
  quota: "budget_exhausted",
  /** The model gave an unusable reply: like `transient`, but without the long wait. */
  unreliable: "transient_infra",
  too_long: "budget_exhausted",
  /** The key or the request is wrong, and will stay so. */
  refused: "deterministic",
} as const;

export class ModelError extends Error {
  readonly kind: keyof typeof FAILURE_CLASSES;
  readonly failureClass: Failure["failure_class"];
  /** The HTTP status, or the one that an error inside a stream stands for. */
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  /** The provider's origin, if it sent no response. */
  readonly unreached: string | undefined;
  /** The provider had the request and did not turn it down, so it may charge for it. */
  readonly wasAccepted: boolean;

  constructor(
    message: string,
    kind: ModelError["kind"],
    options: ErrorOptions & { status?: number; retryAfterMs?: number; unreached?: string; wasAccepted?: boolean } = {},
  ) {
    super(message, options);
    this.kind = kind;
    this.failureClass = FAILURE_CLASSES[kind];
    this.status = options.status;
    this.retryAfterMs = options.retryAfterMs;
    this.unreached = options.unreached;
    this.wasAccepted = options.wasAccepted ?? false;
  }
}
