import * as z from "zod";
import { Count, ProcessId, ReplyPart, Tokens } from "./values.ts";

const Text = z.string();
const Strings = z.array(Text);
const inVisit = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape & { visit: typeof Count }> =>
  z.object({ ...shape, visit: Count });

const ToolCallRef = { tool_name: Text, tool_call_id: Text };
const SubAgent = { agent_id: Text, depth: Count };
const Retry = { provider: Text, model: Text, delay_secs: z.number(), error: Text };
const Billed = {
  model: Text,
  provider: Text.optional(),
  billing: Tokens,
  /** Billionths of a dollar, so that sums are exact. Absent if the price is unknown. */
  cost_usd_nanos: Count.optional(),
  /** If the price is unknown, the cost at the provider's highest price, which is what a cap counts. */
  assumed_usd_nanos: Count.optional(),
  /** An estimate of what an external agent has yet to report. It is billed only if the worker dies before its next bill. */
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

export const Skill = z.object({ name: Text, description: Text, path: Text });
export type Skill = z.infer<typeof Skill>;

/** What a conversation is folded from. A sub-agent's have a `parent_session_id`. */
export const agentEvents = {
  "agent.session.started": inVisit({
    provider: Text,
    model: Text,
    /** For an external agent: claude, codex, gemini, acp or exec. */
    program: Text.optional(),
    /** The conversation continues this thread, and is kept as it. */
    thread_id: Text.optional(),
    /** Identifies the status.json that was already there, and so is not this stage's word. */
    old_status_file: Text.optional(),
    /** AGENTS.md and its kin as they were, so that an edit to one changes no later request's prefix. */
    memory: Text.optional(),
    skills: z.array(Skill).optional(),
  }),
  "agent.session.ended": inVisit({}),
  "agent.input": inVisit({ text: Text, recalled_steer_ids: Strings.optional() }),
  /** fabro's own word to the model, after a reply that was empty or cut off. */
  "agent.reminder": inVisit({ text: Text }),
  "agent.loop.detected": inVisit({ text: Text }),
  /** The agent went on looping after it was told, so the run pauses. */
  "agent.loop.persisted": inVisit({ reason: Text }),
  "agent.message": inVisit({
    text: Text,
    content: z.array(ReplyPart),
    stop_reason: Text,
    tool_call_count: Count,
    ...Billed,
  }),
  /** Spending that led to no reply of its own. */
  "agent.usage": inVisit(Billed),
  "agent.tool.started": inVisit({ ...ToolCallRef, arguments: z.unknown(), ...ProcessId.partial().shape }),
  "agent.tool.completed": inVisit({
    ...ToolCallRef,
    output: Text,
    is_error: z.boolean(),
    files_read: Strings.optional(),
    file_written: Text.optional(),
    /** All of them, where there were several. */
    files_written: Strings.optional(),
    /** A hash of each file as the call read or left it, by which a later write tells that it has changed. */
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
    /** The summary replaces all turns but these last. */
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
    /** The model that is left may come back. */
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
  "agent.session.linked": inVisit({ agent_session_id: Text, cwd: Text }),
  "agent.mcp.started": inVisit({ server_name: Text, ...ProcessId.partial().shape }),
  "agent.mcp.ready": inVisit({ server_name: Text, tool_count: Count }),
  "agent.mcp.failed": inVisit({ server_name: Text, error: Text }),
};
