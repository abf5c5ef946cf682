import * as z from "zod";
import {
  Actor,
  Answer,
  Count,
  DropReason,
  Failure,
  Outcome,
  ProcessId,
  Question,
  ReplyPart,
  RunFailureReason,
  RunSuccessReason,
  Steer,
  SteerKind,
  Tokens,
} from "./shapes.ts";
import { NodeKind, RunSpec } from "./spec.ts";

export const JOURNAL_FORMAT = 1;

const None = z.object({});
const Strings = z.array(z.string());
const Attempt = { index: Count, attempt: Count, max_attempts: Count };
const ClosedQuestion = { question_id: z.string(), question: z.string(), stage: z.string(), duration_ms: Count };
const ToolCallRef = { tool_name: z.string(), tool_call_id: z.string(), visit: Count };

/** What a stage did, as far as routing and later stages are concerned. */
const StageResult = z.object({
  status: Outcome,
  failure: Failure.optional(),
  /** The failure says nothing of the work (a provider's error, an unanswered gate), so only a condition routes it. */
  no_verdict: z.boolean().optional(),
  response: z.string().optional(),
  notes: z.string().optional(),
  preferred_label: z.string().optional(),
  suggested_next_ids: Strings.optional(),
  context_updates: z.record(z.string(), z.unknown()).optional(),
  files_touched: Strings.optional(),
});
export type StageResult = z.infer<typeof StageResult>;

const CommandResult = z.object({
  termination: z.enum(["exited", "timed_out", "cancelled"]),
  exit_code: z.int().optional(),
  duration_ms: Count,
  /** Both streams, in the order they were read. */
  output: z.string(),
  stderr: z.string(),
  output_bytes: Count,
  stdout_bytes: Count,
  stderr_bytes: Count,
});
export type CommandResult = z.infer<typeof CommandResult>;

/** Only the supervisor writes these: they record what it promised a client. */
const supervisorEvents = {
  "run.created": RunSpec.extend({ format_version: z.int(), run_dir: z.string() }),
  "run.submitted": None,
  "run.queued": None,
  "run.starting": None,
  "run.blocked": z.object({ blocked_reason: z.literal("human_input_required") }),
  "run.unblocked": None,
  "run.unpaused": None,
  "run.cancel.requested": z.object({ action: z.literal("cancel") }),
  "run.pause.requested": z.object({ action: z.literal("pause") }),
  "run.unpause.requested": z.object({ action: z.literal("unpause") }),
  "run.steer": Steer,
  "run.interrupt": z.object({ stage_ids: Strings }),
  "worker.started": ProcessId.partial(),
  "interview.completed": z.object({
    ...ClosedQuestion,
    answer: z.string(),
    choice: Answer,
    note: z.string().optional(),
    answer_id: z.string().optional(),
  }),
  "interview.timeout": z.object(ClosedQuestion),
  "interview.interrupted": z.object({ ...ClosedQuestion, reason: z.string() }),
};

const workerEvents = {
  "run.started": z.object({ name: z.string(), goal: z.string().optional() }),
  "run.running": None,
  "run.paused": None,
  "run.notice": z.object({ level: z.enum(["info", "warn", "error"]), code: z.string(), message: z.string() }),
  "run.completed": z.object({ status: Outcome, reason: RunSuccessReason, duration_ms: Count, artifact_count: Count }),
  "run.failed": z.object({ error: z.string(), reason: RunFailureReason, duration_ms: Count }),

  "stage.started": z.object({ ...Attempt, handler_type: NodeKind }),
  "stage.prompt": z.object({ visit: Count, text: z.string(), mode: NodeKind, provider: z.string(), model: z.string() }),
  "stage.completed": StageResult.extend({ ...Attempt, duration_ms: Count }),
  "stage.failed": StageResult.extend({ ...Attempt, duration_ms: Count, will_retry: z.boolean() }),
  "prompt.completed": z.object({ response: z.string(), model: z.string(), provider: z.string() }),
  "edge.selected": z.object({
    from_node: z.string(),
    to_node: z.string(),
    reason: z.enum(["condition", "preferred_label", "suggested_next", "unconditional"]),
    stage_status: Outcome,
    is_jump: z.boolean(),
    label: z.string().optional(),
    condition: z.string().optional(),
    preferred_label: z.string().optional(),
    suggested_next_ids: Strings.optional(),
  }),
  "interview.started": Question,
  "command.started": z.object({
    script: z.string(),
    command: z.string(),
    language: z.string(),
    timeout_ms: z.number().optional(),
    ...ProcessId.partial().shape,
  }),
  "command.completed": CommandResult,

  "agent.session.started": z.object({ provider: z.string(), model: z.string(), visit: Count }),
  "agent.session.ended": z.object({ visit: Count }),
  "agent.input": z.object({ text: z.string(), visit: Count }),
  "agent.message": z.object({
    text: z.string(),
    content: z.array(ReplyPart),
    stop_reason: z.string(),
    model: z.string(),
    billing: Tokens,
    tool_call_count: Count,
    visit: Count,
  }),
  "agent.tool.started": z.object({ ...ToolCallRef, arguments: z.unknown(), ...ProcessId.partial().shape }),
  "agent.tool.completed": z.object({
    ...ToolCallRef,
    output: z.string(),
    is_error: z.boolean(),
    files_read: Strings.optional(),
    file_written: z.string().optional(),
  }),
  "agent.llm.retry": z.object({
    provider: z.string(),
    model: z.string(),
    attempt: Count,
    delay_secs: z.number(),
    error: z.string(),
    visit: Count,
  }),
  "agent.error": z.object({ error: z.string(), visit: Count }),
  "agent.warning": z.object({ kind: z.string(), message: z.string(), visit: Count }),

  "agent.steering.attached": None,
  "agent.steering.detached": None,
  "agent.steer.queued": z.object({ steer_id: z.string() }),
  "agent.steer.buffered": z.object({ steer_id: z.string(), kind: SteerKind }),
  "agent.steering.injected": Steer.omit({ stage: true }).extend({ visit: Count }),
  "agent.steer.dropped": z.object({ steer_ids: Strings, count: Count, reason: DropReason }),
};

const journaledEvents = { ...supervisorEvents, ...workerEvents };

const Delta = z.object({ delta: z.string() });
/** Sent to whoever watches, never stored. */
const liveEvents = {
  "agent.text.delta": Delta,
  "agent.reasoning.delta": Delta,
  "agent.output.replace": z.object({ text: z.string() }),
  "agent.tool.output.delta": Delta.extend({ tool_call_id: z.string() }),
  "command.output.delta": Delta.extend({ stream: z.enum(["stdout", "stderr"]) }),
};

/** Where in the run an event happened, and who caused it. */
const Scope = z
  .object({
    node_id: z.string(),
    node_label: z.string(),
    stage_id: z.string(),
    session_id: z.string(),
    tool_call_id: z.string(),
    actor: Actor,
  })
  .partial();
export type Scope = z.infer<typeof Scope>;

const Stamp = z.object({ id: z.string(), ts: z.iso.datetime(), run_id: z.string() });
type Stamp = z.infer<typeof Stamp>;

type DraftOf<Table extends Record<string, z.ZodType>> = {
  [Name in keyof Table]: Scope & { event: Name; properties: z.infer<Table[Name]> };
}[keyof Table];

export type EventDraft = DraftOf<typeof journaledEvents>;
export type EventName = EventDraft["event"];
export type PropertiesOf<Name extends EventName> = z.infer<(typeof journaledEvents)[Name]>;
export type RunEvent = EventDraft & Stamp;
export type JournalEvent = RunEvent & { seq: number };
export type LiveDraft = DraftOf<typeof liveEvents>;
export type LiveEvent = LiveDraft & Stamp & { seq?: undefined };
export type WatchedEvent = JournalEvent | LiveEvent;

const Envelope = z.object({
  ...Stamp.shape,
  ...Scope.shape,
  event: z.string(),
  properties: z.record(z.string(), z.unknown()),
});

/** Checks the properties of the names in `table`. Other names and extra properties pass through, for newer writers. */
function checkedAgainst<Event>(table: Record<string, z.ZodType>, envelope: typeof Envelope): z.ZodType<Event> {
  return envelope.loose().superRefine(({ event, properties }, context) => {
    const issues = Object.hasOwn(table, event) ? table[event]?.safeParse(properties).error?.issues : undefined;
    for (const { path, message } of issues ?? []) context.addIssue({ code: "custom", path: [event, ...path], message });
  }) as z.ZodType as z.ZodType<Event>;
}

export const JournalEvent = checkedAgainst<JournalEvent>(journaledEvents, Envelope.extend({ seq: z.int().positive() }));
export const LiveEvent = checkedAgainst<LiveEvent>(liveEvents, Envelope);
export const WorkerEvent = checkedAgainst<RunEvent>(workerEvents, Envelope).refine(
  ({ event }) => !Object.hasOwn(supervisorEvents, event),
  "only the supervisor writes this event",
);
