import * as z from "zod";
import { HookDecision, HookEvent, SpendingCaps } from "../spec/agent-settings.ts";
import { JoinPolicy, LauncherSettings, NodeKind, RunSpec } from "../spec/run-spec.ts";
import { agentEvents, Billed } from "./agent-events.ts";
import { StepNumber, stepEvents, UndoOrder } from "./step-events.ts";
import {
  Actor,
  Answer,
  Count,
  DropReason,
  Failure,
  Outcome,
  ProcessId,
  Question,
  RunFailureReason,
  RunSuccessReason,
  Steer,
  SteerKind,
  StoredImage,
  Tokens,
} from "./values.ts";

export const JOURNAL_FORMAT = 1;

const None = z.object({});
const Text = z.string();
const Strings = z.array(z.string());
const Attempt = { index: Count, attempt: Count, max_attempts: Count };
const ClosedQuestion = { question_id: z.string(), question: z.string(), stage: z.string(), duration_ms: Count };
/** `occasion` is unique in the run, so that a relaunch knows which hooks have already run. */
const HookRef = { hook: Text, hook_event: HookEvent, occasion: Text };
const Spent = { billing: Tokens.optional(), total_usd_micros: Count.optional() };

/** What a stage did, as far as routing and later stages are concerned. */
const StageResult = z.object({
  status: Outcome,
  failure: Failure.optional(),
  /** The failure is not about the work (a provider error, an unanswered gate), so only a conditional edge routes it. */
  no_verdict: z.boolean().optional(),
  /** The run or the branch was ended from outside while this stage was running. */
  stopped: z.boolean().optional(),
  /** `on_failure="exit"` applies to the stage, so no unconditional edge is followed. */
  ends_route: z.boolean().optional(),
  /** An outcome name that the workflow's author made up, which the model returned and an edge tests for. */
  custom_outcome: z.string().optional(),
  response: z.string().optional(),
  notes: z.string().optional(),
  preferred_label: z.string().optional(),
  suggested_next_ids: Strings.optional(),
  context_updates: z.record(z.string(), z.unknown()).optional(),
  files_touched: Strings.optional(),
});
export type StageResult = z.infer<typeof StageResult>;

/** The result of a parallel branch. Its reply and context updates are in its own stages' events. */
const BranchResult = z.object({
  index: Count,
  status: Outcome,
  duration_ms: Count,
  /** Set if the branch ended in a failure that is not about the work, such as a provider error. */
  error: Failure.optional(),
  /** The commit with the branch's files, if it had its own worktree. */
  head_sha: z.string().optional(),
});
export type BranchResult = z.infer<typeof BranchResult>;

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

/** What a run that this run's agent started has spent, as of event `child_seq` of that run. */
export const ChildBill = z.object({ ...Billed, child_run_id: Text, child_seq: Count }).omit({ unreported: true });

/** Only the supervisor writes these: they record what it promised a client. */
const supervisorEvents = {
  "run.created": RunSpec.extend({ format_version: z.int(), run_dir: z.string() }),
  "run.submitted": None,
  /** `unattended`: the command that watches the run has no terminal, so agents may not ask. */
  "run.queued": z.object({ unattended: z.boolean().optional() }),
  "run.resumed": z.object({ launcher: LauncherSettings.optional() }),
  /** A model was asked for a commit message or a pull request's text. */
  "run.described": z.object(Billed).omit({ unreported: true }),
  "run.child.billed": ChildBill,
  "run.archived": None,
  "run.unarchived": None,
  "run.superseded_by": z.object({
    new_run_id: z.string(),
    target_checkpoint_ordinal: Count,
    target_node_id: z.string(),
    target_visit: Count,
  }),
  "run.starting": None,
  "run.blocked": z.object({ blocked_reason: z.literal("human_input_required") }),
  "run.unblocked": None,
  "run.unpaused": None,
  "run.cancel.requested": z.object({ action: z.literal("cancel") }),
  "run.pause.requested": z.object({ action: z.literal("pause") }),
  "run.unpause.requested": SpendingCaps.extend({ action: z.literal("unpause") }),
  "run.steer": Steer,
  "run.interrupt": z.object({ stage_ids: Strings }),
  "run.undo": UndoOrder,
  /** Behind a launcher, the process is the launcher's command. */
  "worker.started": ProcessId.partial(),
  /** A worker behind a launcher has answered. The process is on its host. */
  "worker.connected": z.object({ host: Text, ...ProcessId.partial().shape }),
  /** The remote worker is known to have exited, so the next one need not wait for it. */
  "worker.stopped": None,
  "interview.completed": z.object({
    ...ClosedQuestion,
    answer: z.string(),
    choice: Answer,
    note: z.string().optional(),
    answer_id: z.string().optional(),
    /** Who the client says answered. `actor` is the authenticated user. */
    claimed_by: z.string().optional(),
  }),
  "interview.timeout": z.object(ClosedQuestion),
  "interview.interrupted": z.object({ ...ClosedQuestion, reason: z.string() }),
};

const workerEvents = {
  "run.started": z.object({
    name: z.string(),
    ...z.object({ goal: Text, base_branch: Text, base_sha: Text, run_branch: Text, worktree_dir: Text }).partial()
      .shape,
  }),
  "run.running": None,
  /** `cap` is set if the run paused itself at a spending cap, and holds the message. */
  "run.paused": z.object({ cap: Text.optional() }),
  "run.notice": z.object({ level: z.enum(["info", "warn", "error"]), code: z.string(), message: z.string() }),
  "run.completed": z.object({
    status: Outcome,
    reason: RunSuccessReason,
    duration_ms: Count,
    artifact_count: Count,
    ...Spent,
    final_git_commit_sha: Text.optional(),
  }),
  "run.failed": z.object({
    error: z.string(),
    reason: RunFailureReason,
    duration_ms: Count,
    git_commit_sha: Text.optional(),
    ...Spent,
  }),
  "watchdog.timeout": z.object({ idle_seconds: z.number() }),
  /** `uncommitted` names the first of the user's files that the base commit adds to their own. */
  "workspace.ready": z.object({ uncommitted: z.array(z.string()).optional() }),
  "prepare.started": z.object({ index: Count, script: Text, ...ProcessId.partial().shape }),
  "prepare.completed": CommandResult.extend({ index: Count }),
  "checkpoint.completed": z.object({
    status: Outcome,
    current_node: Text,
    next_node_id: Text.optional(),
    git_commit_sha: Text.optional(),
    /** Files changed since the previous checkpoint, up to 1,000. */
    files_changed: Strings.optional(),
    /** All files that the run has changed, as `fabro diff` lists them, up to 1,000. Absent if nothing changed. */
    work_files: Strings.optional(),
    /** The `work_files` that are left out of the commit because they contain a secret. */
    secret_files: Strings.optional(),
    /** Made because the run failed or was cancelled, in the middle of the stage. No run can be forked from it. */
    partial: z.boolean().optional(),
  }),
  "checkpoint.failed": z.object({ error: Text }),
  "hook.started": z.object({ ...HookRef, ...ProcessId.partial().shape }),
  "hook.completed": HookDecision.extend({ ...HookRef, duration_ms: Count, error: Text.optional() }),
  "artifact.captured": z.object({ path: Text, bytes: Count }),

  "stage.started": z.object({ ...Attempt, handler_type: NodeKind, resumed: z.boolean().optional() }),
  /** How long a stage with a time limit has run, so that a relaunch does not reset its clock. */
  "stage.clock": z.object({ worked_ms: Count }),
  "stage.retrying": z.object({ ...Attempt, delay_ms: Count }),
  "stage.prompt": z.object({
    visit: Count,
    text: z.string(),
    mode: NodeKind,
    provider: z.string(),
    model: z.string(),
    images: z.array(StoredImage).optional(),
  }),
  "stage.completed": StageResult.extend({ ...Attempt, duration_ms: Count }),
  "stage.failed": StageResult.extend({ ...Attempt, duration_ms: Count, will_retry: z.boolean() }),
  "prompt.completed": z.object({ response: z.string(), model: z.string(), provider: z.string() }),
  "edge.selected": z.object({
    from_node: z.string(),
    to_node: z.string(),
    reason: z.enum(["condition", "preferred_label", "suggested_next", "unconditional", "jump", "dry_run"]),
    stage_status: Outcome,
    is_jump: z.boolean(),
    /** A hook chose this edge, overriding the one selected before. */
    by_hook: z.boolean().optional(),
    label: z.string().optional(),
    condition: z.string().optional(),
    /** The edge's index among those that leave `from_node`. */
    edge_index: Count.optional(),
    preferred_label: z.string().optional(),
    suggested_next_ids: Strings.optional(),
  }),
  "loop.restart": z.object({ from_node: Text, to_node: Text }),
  "parallel.started": z.object({
    visit: Count,
    branch_count: Count,
    join_policy: JoinPolicy,
    max_parallel: Count,
    /** Set if each branch has its own worktree, which starts from this commit. */
    base_sha: Text.optional(),
  }),
  "parallel.branch.started": z.object({ index: Count, directory: Text.optional() }),
  "parallel.branch.completed": BranchResult,
  "parallel.completed": z.object({
    visit: Count,
    duration_ms: Count,
    success_count: Count,
    failure_count: Count,
    results: z.array(
      z.object({ id: Text, index: Count, status: Outcome, head_sha: Text.optional(), item_label: Text.optional() }),
    ),
  }),
  "interview.started": Question,
  "command.started": z.object({
    script: z.string(),
    command: z.string(),
    language: z.string(),
    timeout_ms: z.number().optional(),
    step: StepNumber.optional(),
    ...ProcessId.partial().shape,
  }),
  "command.completed": CommandResult,

  ...stepEvents,
  ...agentEvents,
  "agent.steering.attached": None,
  "agent.steering.detached": None,
  "agent.steer.queued": z.object({ steer_id: z.string() }),
  /** A withdrawal came too late: an external agent has been sent the steer, and has yet to confirm it. */
  "agent.steer.kept": z.object({ steer_id: z.string() }),
  "agent.steer.buffered": z.object({ steer_id: z.string(), kind: SteerKind }),
  "agent.steering.injected": Steer.omit({ stage: true }).extend({
    visit: Count,
    /** How the steer reached an external agent. */
    via: z.enum(["native", "restart", "prompt"]).optional(),
  }),
  "agent.steer.dropped": z.object({ steer_ids: Strings, count: Count, reason: DropReason }),
};

export const journaledEvents = { ...supervisorEvents, ...workerEvents };

export const EVENT_NAMES: readonly string[] = Object.keys(journaledEvents);

const Delta = z.object({ delta: z.string() });
/** Sent to whoever watches, never stored. */
export const liveEvents = {
  "agent.text.delta": Delta,
  "agent.reasoning.delta": Delta,
  "agent.output.replace": z.object({ text: z.string() }),
  "agent.tool.output.delta": Delta.extend({ tool_call_id: z.string() }),
  /** Sent by the supervisor to a watcher that joined late or fell behind: the stage's accumulated deltas. */
  "stage.activity": z.object({ thinking: Text, reply: Text, output: Text, call_outputs: z.record(Text, Text) }),
  "command.output.delta": Delta.extend({ stream: z.enum(["stdout", "stderr"]) }),
};

/** Where in the run an event happened, and who caused it. */
const Scope = z
  .object({
    node_id: z.string(),
    node_label: z.string(),
    stage_id: z.string(),
    parallel_group_id: z.string(),
    parallel_branch_id: z.string(),
    /** The innermost branch or child workflow. */
    lane_id: z.string(),
    session_id: z.string(),
    parent_session_id: z.string(),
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

export const Envelope = z.object({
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
