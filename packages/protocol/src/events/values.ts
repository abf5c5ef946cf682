import * as z from "zod";

/** Who did something. */
export const Actor = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("user"),
    identity: z.object({ issuer: z.string(), subject: z.string() }),
    login: z.string(),
    auth_method: z.string(),
  }),
  z.object({
    kind: z.literal("agent"),
    session_id: z.string().optional(),
    parent_session_id: z.string().optional(),
    model: z.string().optional(),
    /** For one that acts through `fabro mcp`: its program's name, or the run whose agent it is. */
    name: z.string().optional(),
    run_id: z.string().optional(),
  }),
  z.object({ kind: z.literal("system"), system_kind: z.enum(["engine", "watchdog", "timeout"]) }),
]);
export type Actor = z.infer<typeof Actor>;

export const Count = z.int().nonnegative();

export const Outcome = z.enum(["succeeded", "partially_succeeded", "failed", "skipped"]);
export type Outcome = z.infer<typeof Outcome>;

export const Failure = z.object({
  message: z.string(),
  failure_class: z.enum(["transient_infra", "deterministic", "budget_exhausted", "canceled", "structural"]),
  failure_signature: z.string().optional(),
});
export type Failure = z.infer<typeof Failure>;

export const RunFailureReason = z.enum([
  "workflow_error",
  "cancelled",
  "terminated",
  "transient_infra",
  "budget_exhausted",
  "launch_failed",
  "bootstrap_failed",
  "sandbox_init_failed",
]);
export type RunFailureReason = z.infer<typeof RunFailureReason>;

export const RunSuccessReason = z.enum(["completed", "partial_success"]);

export const Tokens = z.object({
  input_tokens: Count,
  output_tokens: Count,
  total_tokens: Count,
  reasoning_tokens: Count,
  cache_read_tokens: Count,
  cache_write_tokens: Count,
  /** Absent if the price is unknown. */
  total_usd_micros: Count.optional(),
  /** Some of the tokens or of the cost is fabro's estimate, not the provider's report. */
  estimated: z.boolean().optional(),
});
export type Tokens = z.infer<typeof Tokens>;

/** A pid alone may have been reused; with its start time it names one process. */
export const ProcessId = z.object({ pid: z.int().min(2), start_time: z.string() });
export type ProcessId = z.infer<typeof ProcessId>;

export const SteerKind = z.enum(["append", "interrupt", "follow_up"]);
export type SteerKind = z.infer<typeof SteerKind>;

export const DropReason = z.enum(["queue_full", "run_ended", "withdrawn", "undo_refused"]);
export type DropReason = z.infer<typeof DropReason>;

/** A remark on some lines of a file. The `old` side is the file as it was before the run's changes. */
export const LineComment = z.object({
  path: z.string(),
  line: Count,
  end_line: Count.optional(),
  side: z.enum(["new", "old"]).optional(),
  text: z.string().optional(),
  /** The lines as the sender saw them. Absent for a file that may hold secrets. */
  quote: z.string().optional(),
});
export type LineComment = z.infer<typeof LineComment>;

/** The name of an image's file: its SHA-256, and its format. */
export const ImageId = z.string().regex(/^[0-9a-f]{64}\.(?:png|jpg)$/);

/** An image that is stored beside the journal. `name` is for people and the model. */
export const StoredImage = z.object({ id: ImageId, name: z.string(), width: Count, height: Count, bytes: Count });
export type StoredImage = z.infer<typeof StoredImage>;

export const Steer = z.object({
  steer_id: z.string(),
  text: z.string().min(1),
  kind: SteerKind,
  stage: z.string().optional(),
  attachment: z.string().optional(),
  comments: z.array(LineComment).optional(),
  images: z.array(StoredImage).optional(),
});
export type Steer = z.infer<typeof Steer>;

export const QuestionOption = z.object({ key: z.string(), label: z.string() });
export type QuestionOption = z.infer<typeof QuestionOption>;

export const QuestionType = z.enum(["yes_no", "confirmation", "multiple_choice", "multi_select", "freeform"]);

export const Question = z.object({
  question_id: z.string(),
  question: z.string(),
  stage: z.string(),
  question_type: QuestionType,
  options: z.array(QuestionOption),
  allow_freeform: z.boolean(),
  timeout_seconds: z.number().optional(),
  context_display: z.string().optional(),
  /** Whom the gate asks. */
  to: z.string().optional(),
  /** The question is fabro's own, not the workflow's, so `--auto-approve` does not answer it. */
  needs_person: z.boolean().optional(),
  /** For a permission question, the tool that the agent wants to call. */
  permits_tool: z.string().optional(),
  /** The agent itself asks. One call may hold several questions, and this is the position of this one, from 0. */
  agent_question: Count.optional(),
});
export type Question = z.infer<typeof Question>;

/** How a question was closed, in the form that the worker receives. */
export const Answer = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("selected"), key: z.string() }),
  z.object({ kind: z.literal("multi_selected"), keys: z.array(z.string()).min(1) }),
  z.object({ kind: z.literal("text"), text: z.string() }),
  z.object({ kind: z.enum(["yes", "no", "timeout", "interrupted", "cancelled", "skipped"]) }),
]);
export type Answer = z.infer<typeof Answer>;

/** What a provider needs back with a part in later requests, such as the signature of a thinking block. */
const provider_metadata = z.record(z.string(), z.record(z.string(), z.unknown())).optional();

const ToolCall = z.object({
  type: z.literal("tool_call"),
  id: z.string(),
  name: z.string(),
  /** An object, or the model's raw text if that was not a JSON object. */
  arguments: z.unknown(),
  /** The masks in `arguments` that stand where the model wrote a secret. */
  masks: z.array(z.string()).optional(),
  provider_metadata,
});
export type ToolCall = z.infer<typeof ToolCall>;

export const ReplyPart = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string(), provider_metadata }),
  z.object({ type: z.literal("reasoning"), text: z.string(), provider_metadata }),
  ToolCall,
]);
export type ReplyPart = z.infer<typeof ReplyPart>;
