import type { Failure, RunFailureReason, StageResult } from "@fabro/protocol";

/** `retry` marks a failure that is worth another attempt: an `error`, or a retry that the stage `asked` for. */
export type AttemptResult = StageResult & { retry?: "error" | "asked" };

export function failed(message: string, failureClass: Failure["failure_class"] = "deterministic"): StageResult {
  return { status: "failed", failure: { message, failure_class: failureClass } };
}

/** A failure that says nothing about the work, such as a provider error. No unconditional edge is taken after it. */
export function noVerdict(message: string, failureClass: Failure["failure_class"]): StageResult {
  return { ...failed(message, failureClass), no_verdict: true };
}

/** Thrown, or given as the reason of an abort, to end the run. */
export class RunFailure extends Error {
  readonly reason: RunFailureReason;
  /** An error rather than a failed result, so an enclosing fan-out or workflow must not route around it. */
  isError = false;

  constructor(message: string, reason: RunFailureReason = "workflow_error") {
    super(message);
    this.reason = reason;
  }
}

export function runFailureFor({ message, failure_class: kind }: Failure): RunFailure {
  return new RunFailure(message, kind === "transient_infra" || kind === "budget_exhausted" ? kind : "workflow_error");
}

const TRANSIENT =
  /time(?:d )?out|rate limit|\b50[0234]\b|connection (?:refused|reset)|econn(?:refused|reset)|broken pipe|try again|too many requests|service unavailable|network is unreachable|temporary failure/i;
const BUDGET = /budget|(?:turn|token) limit|context (?:length|window exceeded)|quota exceeded|max[ _](?:turns|tokens)/i;

/** Guesses a failure's class from text alone, such as a command's output. */
export function classify(text: string): Failure["failure_class"] {
  if (TRANSIENT.test(text)) return "transient_infra";
  if (BUDGET.test(text)) return "budget_exhausted";
  return /scope[ _]violation/i.test(text) ? "structural" : "deterministic";
}

export const isSuccess = (status?: string): boolean => status === "succeeded" || status === "partially_succeeded";
