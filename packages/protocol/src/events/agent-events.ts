import * as z from "zod";
import { StepNumber } from "./step-events.ts";
import { Count, ProcessId, ReplyPart, StoredImage, Tokens } from "./values.ts";

const Text = z.string();
const Strings = z.array(Text);
const images = z.array(StoredImage).optional();
const inVisit = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape & { visit: typeof Count }> =>
  z.object({ ...shape, visit: Count });

const ToolCallRef = { tool_name: Text, tool_call_id: Text };
const SubAgent = { agent_id: Text, depth: Count };
const Retry = { provider: Text, model: Text, delay_secs: z.number(), error: Text };
export const Billed = {
  model: Text,
  provider: Text.optional(),
  billing: Tokens,
  /** Billionths of a dollar, so that sums are exact. Absent if the price is unknown. */
  cost_usd_nanos: Count.optional(),
  /** If the price is unknown, the cost at the provider's highest price, which is what a cap counts. */
  assumed_usd_nanos: Count.optional(),
  /** An estimate of an external agent's unreported spending. Billed only if the worker dies before the next bill. */
  unreported: z.object({ tokens: Tokens, usdNanos: Count.optional(), assumedNanos: Count.optional() }).optional(),
};

const Launched = {
  mode: Text,
  provider: Text,
  model: Text,
  command: Text,
  paid_by: z.enum(["login", "key", "none"]).optional(),
  ...ProcessId.partial().shape,
};

export const Skill = z.object({
  name: Text,
  description: Text,
  path: Text,
  /** The real path of a skill that is not the project's own file, and that a sandbox therefore may not show. */
  outside: Text.optional(),
  /** A prompt may name it, but the model is not told of it. */
  is_unlisted: z.boolean().optional(),
});
export type Skill = z.infer<typeof Skill>;

export const PlanItem = z.object({ content: Text, status: z.enum(["pending", "in_progress", "completed"]) });
export type PlanItem = z.infer<typeof PlanItem>;

/** The events that a conversation is folded from. A sub-agent's events have a `parent_session_id`. */
export const agentEvents = {
  "agent.session.started": inVisit({
    provider: Text,
    model: Text,
    /** For an external agent: claude, codex, gemini, acp or exec. */
    program: Text.optional(),
    /** The thread that this conversation continues, and is saved under. */
    thread_id: Text.optional(),
    /** Identifies a status.json that existed before the stage began, so that it is not read as this stage's outcome. */
    old_status_file: Text.optional(),
    /** AGENTS.md and similar files at the session's start, so that editing them does not change the cached prefix. */
    memory: Text.optional(),
    skills: z.array(Skill).optional(),
    /** The branch and the changed files at that time, as the model is told them. */
    git_status: Text.optional(),
    /** The text of each rules file at that time. */
    rules: Strings.optional(),
  }),
  "agent.session.ended": inVisit({}),
  "agent.input": inVisit({ text: Text, recalled_steer_ids: Strings.optional(), images }),
  /** A message from fabro to the model, after a reply that was empty or cut off. */
  "agent.reminder": inVisit({ text: Text }),
  /** The run's machine was lost before these steps' files were saved. `text` becomes the model's next reminder. */
  "agent.steps.lost": inVisit({ steps: z.array(Count), text: Text }),
  /** The instruction files for a directory or a file that the agent has just touched. */
  "agent.instructions": inVisit({ files: Strings, text: Text }),
  /** The agent's whole to-do list, which replaces the one before. */
  "agent.plan": inVisit({ plan: z.array(PlanItem) }),
  "agent.loop.detected": inVisit({ text: Text }),
  /** The agent went on looping after it was told, so the run pauses. */
  "agent.loop.persisted": inVisit({ reason: Text }),
  "agent.message": inVisit({
    text: Text,
    content: z.array(ReplyPart),
    stop_reason: Text,
    tool_call_count: Count,
    /** Absent for a sub-agent or a hook. Several messages of an external agent may be one step. */
    step: StepNumber.optional(),
    ...Billed,
  }),
  /** Spending that led to no reply of its own. */
  "agent.usage": inVisit(Billed),
  "agent.tool.started": inVisit({ ...ToolCallRef, arguments: z.unknown(), ...ProcessId.partial().shape }),
  "agent.tool.completed": inVisit({
    ...ToolCallRef,
    output: Text,
    is_error: z.boolean(),
    images,
    files_read: Strings.optional(),
    file_written: Text.optional(),
    /** Every file written, if there was more than one. */
    files_written: Strings.optional(),
    /** The hash of each file as the call read or wrote it, so that a later write can detect outside changes. */
    file_hashes: z.record(Text, Text).optional(),
  }),
  "agent.compaction.started": inVisit({
    estimated_tokens: Count,
    context_window_size: Count,
    trigger: z.enum(["usage", "context_length"]),
  }),
  "agent.compaction.completed": inVisit({
    summary: Text,
    original_turn_count: Count,
    /** How many of the latest turns were kept. The summary replaces the rest. */
    preserved_turn_count: Count,
    summary_token_estimate: Count,
    tracked_file_count: Count,
    ...Billed,
  }),
  /** A request is sent. It is settled by the event that bills it, or by `agent.llm.rejected`. */
  "agent.llm.started": inVisit({ provider: Text, model: Text, estimated_input: Tokens }),
  /** The request did not arrive or was turned down, and so costs nothing. */
  "agent.llm.rejected": inVisit({}),
  /** The run's first response from this address. */
  "agent.llm.connected": inVisit({ origin: Text }),
  "agent.llm.retry": inVisit({ ...Retry, attempt: Count }),
  /** No retry or fallback is left. `attempt` counts the waits of this outage. */
  "agent.llm.waiting": inVisit({ ...Retry, attempt: Count, next_try_at: Text }),
  "agent.failover": z.object({
    from_provider: Text,
    from_model: Text,
    to_provider: Text,
    to_model: Text,
    error: Text,
    /** `from_model` failed because of an outage, and may recover. */
    is_outage: z.boolean().optional(),
  }),
  "agent.error": inVisit({ error: Text }),
  "agent.warning": inVisit({ kind: Text, message: Text }),

  "agent.sub.spawned": inVisit({ ...SubAgent, task: Text, max_turns: Count.optional() }),
  "agent.sub.completed": inVisit({ ...SubAgent, success: z.boolean(), turns_used: Count }),
  "agent.sub.failed": inVisit({ ...SubAgent, error: Text }),
  "agent.sub.closed": inVisit(SubAgent),
  "agent.cli.started": inVisit(Launched),
  "agent.acp.started": inVisit(Launched),
  /** The external agent's own session, which a relaunch in that directory resumes. */
  "agent.session.linked": inVisit({
    agent_session_id: Text,
    cwd: Text,
    /** The agent has said that it takes no images. */
    text_only: z.boolean().optional(),
  }),
  "agent.mcp.started": inVisit({ server_name: Text, ...ProcessId.partial().shape }),
  "agent.mcp.ready": inVisit({ server_name: Text, tool_count: Count }),
  "agent.mcp.failed": inVisit({ server_name: Text, error: Text }),
};
