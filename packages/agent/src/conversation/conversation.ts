import { callsIn, steerText, type Turn } from "@fabro/models/client";
import { type EventDraft, filesWrittenBy, type PropertiesOf, type Skill, type StoredImage } from "@fabro/protocol";
import { imagesToHide } from "./images.ts";
import { applyToLoops, initialLoopState, type LoopState } from "./loop-detection.ts";
import { applyToRetryState, initialRetryState, type RetryState } from "./retry-state.ts";
import { compacted, type Earlier } from "./summary-turn.ts";

/** The kind of the `agent.warning` that takes images out of later requests. */
export const IMAGES_REFUSED = "images_refused";

export interface SubAgent {
  conversation: Conversation;
  status: "running" | "completed" | "failed" | "closed";
  /** Why the sub-agent failed, or stopped before finishing its task. */
  problem?: string;
}

/** One session's history. It is a fold over events, so a relaunched worker sends the model the same request. */
export interface Conversation {
  turns: Turn[];
  /** The images in `turns` that a provider has refused. One that is read again is another object. */
  hiddenImages: Set<StoredImage>;
  /** The project's instructions, skills and git status, for the system prompt. */
  project?: { memory?: string; skills?: Skill[]; git_status?: string };
  /** The text of each rules file, as of the latest stage. */
  rules?: string[];
  /** The external agent's own session. After an undo, only the part before the call `cutBefore` still holds. */
  linked?: { agent_session_id: string; cwd: string; cutBefore?: string };
  /** The number of the newest step. */
  step?: number;
  /** The last input, until an external agent has been started for it. */
  unsentInput?: Turn;
  /** What the model is yet to be told of steps that were lost. It has to wait until every call has its result. */
  dueReminder?: string;
  /** The last bill of an external agent. */
  lastBill?: PropertiesOf<"agent.usage">;
  /** The steers that were delivered to this conversation, or repeated in one of its prompts. */
  steerIds: Set<string>;
  /** Calls of the last reply whose start was journaled, and which may therefore have had effects. */
  startedCalls: Set<string>;
  /** The questions about the calls of the last reply, by `questionKey`. */
  questionIds: Map<string, string>;
  replyCount: number;
  retryState: RetryState;
  /** The provider's token count up to and including the last reply. 0 if unreported, or after a compaction. */
  contextTokens: number;
  /** How many of `contextTokens` came from the provider's cache. */
  cachedTokens: number;
  /** The provider's count for the first reply after the last compaction. */
  tokensAfterCompaction?: number;
  /** The inputs and steers of the turns that compactions have replaced. */
  earlier?: Earlier;
  loops: LoopState;
  subAgents: Map<string, SubAgent>;
  /** The hash of each file as the agent last read or wrote it. */
  fileHashes: Map<string, string>;
  /** Files that were read again since the last reply. That reply's writes were composed without the new contents. */
  rereadHashes: Map<string, string>;
  /** Ordered by latest write, oldest first. */
  filesWritten: Set<string>;
}

/** `position` is that of one of the agent's own questions. Without it, the key is for the call's permission question. */
export function questionKey(callId: string, position?: number): string {
  return position === undefined ? callId : `${callId} ${position}`;
}

export function emptyConversation(): Conversation {
  return {
    turns: [],
    hiddenImages: new Set(),
    steerIds: new Set(),
    startedCalls: new Set(),
    questionIds: new Map(),
    replyCount: 0,
    retryState: initialRetryState(),
    contextTokens: 0,
    cachedTokens: 0,
    loops: initialLoopState(),
    subAgents: new Map(),
    fileHashes: new Map(),
    rereadHashes: new Map(),
    filesWritten: new Set(),
  };
}

/** The same history, for another stage to add to. */
export function continuationOf({
  turns,
  project,
  steerIds,
  fileHashes,
  contextTokens,
  earlier,
  linked,
}: Conversation): Conversation {
  const copies = { turns: [...turns], steerIds: new Set(steerIds), fileHashes: new Map(fileHashes) };
  return { ...emptyConversation(), ...copies, project, contextTokens, earlier, linked };
}

/** Accepts the events of both the session and its sub-agents. */
export function applyToConversation(conversation: Conversation, event: EventDraft & { ts: string }): void {
  const own =
    event.parent_session_id === undefined
      ? conversation
      : conversation.subAgents.get(event.session_id ?? "")?.conversation;
  if (!own) return;
  if (event.event === "agent.usage" || event.event === "agent.message") own.lastBill = event.properties;
  applyToTurns(own, event);
  applyToLoops(own.loops, event);
  applyToFileHashes(own, event);
  applyToRetryState(own.retryState, event);
  applyToSubAgents(own, event);
  for (const path of event.event === "agent.tool.completed" ? filesWrittenBy(event.properties) : []) {
    conversation.filesWritten.delete(path);
    conversation.filesWritten.add(path);
  }
}

function applyToTurns(conversation: Conversation, event: EventDraft): void {
  const { turns } = conversation;
  switch (event.event) {
    case "agent.session.started": {
      const { memory, skills, git_status, rules } = event.properties;
      conversation.project ??= { memory, skills, git_status };
      conversation.rules = rules;
      return;
    }
    case "agent.session.linked":
      conversation.linked = event.properties;
      return;
    case "agent.cli.started":
    case "agent.acp.started":
      conversation.unsentInput = undefined;
      return;
    case "agent.input": {
      const { text, images, recalled_steer_ids = [] } = event.properties;
      turns.push({ role: "user", kind: recalled_steer_ids.length > 0 ? "recalls" : "input", text, images });
      conversation.unsentInput = turns.at(-1);
      for (const id of recalled_steer_ids) conversation.steerIds.add(id);
      return;
    }
    case "agent.steering.injected": {
      conversation.steerIds.add(event.properties.steer_id);
      turns.push({ role: "user", kind: "steer", text: steerText(event.properties), images: event.properties.images });
      return;
    }
    case "agent.steps.lost":
      conversation.dueReminder = event.properties.text;
      return;
    case "agent.reminder":
    case "agent.instructions":
    case "agent.loop.detected":
    case "undo.completed":
      turns.push({ role: "user", kind: "note", text: event.properties.text });
      if (event.properties.text === conversation.dueReminder) conversation.dueReminder = undefined;
      return;
    case "agent.message": {
      const { content: parts, stop_reason: stopReason, model, provider, billing } = event.properties;
      // An external agent's calls are journaled one per reply and can overlap, so earlier ones may still be open.
      if (!conversation.linked) {
        conversation.startedCalls.clear();
        conversation.questionIds.clear();
      }
      turns.push({ role: "assistant", parts, results: new Map(), stopReason, model, provider });
      conversation.replyCount++;
      conversation.step = event.properties.step;
      conversation.contextTokens = billing.total_tokens;
      conversation.cachedTokens = Math.min(billing.cache_read_tokens, billing.total_tokens);
      if (conversation.earlier) conversation.tokensAfterCompaction ??= billing.total_tokens;
      return;
    }
    case "agent.compaction.completed":
      Object.assign(conversation, compacted(conversation, event.properties), {
        contextTokens: 0,
        tokensAfterCompaction: undefined,
      });
      return;
    case "agent.warning":
      if (event.properties.kind === IMAGES_REFUSED)
        for (const image of imagesToHide(turns, conversation.hiddenImages)) conversation.hiddenImages.add(image);
      return;
    case "agent.failover":
    case "agent.llm.waiting":
      // The next request may go to another model.
      conversation.hiddenImages.clear();
      return;
    case "interview.started":
      if (event.tool_call_id) {
        const { agent_question, question_id } = event.properties;
        conversation.questionIds.set(questionKey(event.tool_call_id, agent_question), question_id);
      }
      return;
    case "agent.tool.started":
      conversation.startedCalls.add(event.properties.tool_call_id);
      return;
    case "agent.tool.completed": {
      const { tool_call_id, output, is_error, images } = event.properties;
      const asking = turns.findLast(
        (turn) => turn.role === "assistant" && callsIn(turn.parts).some(({ id }) => id === tool_call_id),
      );
      if (asking?.role === "assistant") asking.results.set(tool_call_id, { output, isError: is_error, images });
      return;
    }
  }
}

function applyToFileHashes({ fileHashes, rereadHashes }: Conversation, event: EventDraft): void {
  if (event.event === "agent.message") {
    for (const [path, hash] of rereadHashes) fileHashes.set(path, hash);
    rereadHashes.clear();
  } else if (event.event === "agent.tool.completed") {
    const { file_hashes = {}, files_read } = event.properties;
    for (const [path, hash] of Object.entries(file_hashes)) {
      rereadHashes.delete(path);
      (files_read && fileHashes.has(path) ? rereadHashes : fileHashes).set(path, hash);
    }
  }
}

function applyToSubAgents({ subAgents }: Conversation, event: EventDraft): void {
  const set = (id: string, status: SubAgent["status"], problem?: string): void => {
    subAgents.set(id, { conversation: subAgents.get(id)?.conversation ?? emptyConversation(), status, problem });
  };
  switch (event.event) {
    case "agent.sub.spawned":
      set(event.properties.agent_id, "running");
      Object.assign(subAgents.get(event.properties.agent_id)?.conversation.retryState ?? {}, initialRetryState());
      return;
    case "agent.sub.completed":
      return set(event.properties.agent_id, "completed", event.properties.success ? undefined : "It ran out of turns.");
    case "agent.sub.failed":
      return set(event.properties.agent_id, "failed", event.properties.error);
    case "agent.sub.closed":
      return set(event.properties.agent_id, "closed");
  }
}
