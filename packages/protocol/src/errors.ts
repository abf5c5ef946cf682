/** Every code the API answers with, and its HTTP status. */
export const API_ERRORS = {
  invalid_request: 400,
  ambiguous_run: 400,
  invalid_answer: 400,
  unauthorized: 401,
  forbidden: 403,
  forbidden_host: 403,
  forbidden_origin: 403,
  self_answer_forbidden: 403,
  person_needed: 403,
  route_not_found: 404,
  run_not_found: 404,
  steer_not_found: 404,
  question_not_found: 404,
  checkpoint_not_found: 404,
  step_not_found: 404,
  undo_not_found: 404,
  artifact_not_found: 404,
  image_not_found: 404,
  session_not_found: 404,
  use_answer_endpoint: 409,
  run_not_steerable: 409,
  no_such_stage: 409,
  cli_agent_not_steerable: 409,
  images_not_supported: 409,
  no_active_steerable_session: 409,
  steer_already_delivered: 409,
  question_closed: 409,
  undo_conflict: 409,
  undo_unavailable: 409,
  wrong_run_state: 409,
  work_not_saved: 409,
  no_workspace: 409,
  no_environment: 409,
  too_many_runs: 409,
  session_active_turn: 409,
  turn_not_active: 409,
  ask_unavailable: 409,
  cannot_listen: 409,
  uncommitted_base: 409,
  secret_in_work: 409,
  conflict: 409,
  command_failed: 409,
  queue_full: 429,
  pull_request_failed: 502,
  internal_error: 500,
  git_failed: 500,
  journal_damaged: 500,
  journal_unavailable: 503,
  worker_control_unavailable: 503,
  timed_out: 504,
} as const;

export type ApiErrorCode = keyof typeof API_ERRORS;

/** Codes of failures that happen before, or instead of, an answer from the API. */
export type LocalErrorCode =
  | "usage"
  | "invalid_workflow"
  | "invalid_home"
  | "not_trusted"
  | "apply_failed"
  | "partly_applied"
  | "unsupported"
  | "already_exists"
  | "model_not_configured"
  | "supervisor_unreachable"
  | "supervisor_running"
  | "supervisor_stopped"
  | "supervisor_outdated"
  | "ask_failed";

export type ErrorCode = ApiErrorCode | LocalErrorCode;

/** A failure that we expected: its message is fit to show, without a stack trace. */
export class FabroError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = "FabroError";
    this.code = code;
  }
}

export function isApiErrorCode(code: string): code is ApiErrorCode {
  return Object.hasOwn(API_ERRORS, code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error or of a FabroError. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** One line for a failed schema check. */
export function describeIssues(issues: readonly { path: PropertyKey[]; message: string }[]): string {
  return issues
    .slice(0, 3)
    .map(({ path, message }) => (path.length > 0 ? `${path.map(String).join(".")}: ${message}` : message))
    .join("; ");
}
