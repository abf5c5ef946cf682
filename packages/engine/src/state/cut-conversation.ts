// An undo cuts a conversation by folding it again from its events, less those of the undone steps.
import { type Conversation, emptyConversation, initialLoopState, initialRetryState } from "@fabro/agent";
import type { RunEvent } from "@fabro/protocol";
import type { StageProgress } from "./lane.ts";

/** The events that shape what the model is shown. */
const SHAPES_HISTORY =
  /^(?:agent\.(?:session\.started|input|message|reminder|instructions|tool\.\w+|sub\.\w+|loop\.detected|steering\.injected|compaction\.completed)|undo\.completed)$/;

export function keepForUndo({ events }: StageProgress, event: RunEvent): void {
  if (SHAPES_HISTORY.test(event.event)) events.push(event);
}

/** Every steer that was delivered stays. `refold` applies one event to the stage, and keeps it again. */
export function cutConversation(stage: StageProgress, fromStep: number, refold: (event: RunEvent) => void): void {
  const { events, session, conversation } = stage;
  const at = events.findIndex(
    ({ event, properties }) => event === "agent.message" && (properties.step ?? 0) >= fromStep,
  );
  const first = events[at];
  if (first?.event !== "agent.message") return;
  Object.assign(stage, { events: [], replies: [], isReplyTruncated: false, conversation: emptyConversation() });
  for (const [index, event] of events.entries())
    if (index < at || event.event === "agent.steering.injected") refold(event);

  const cutBefore = first.properties.content.find((part) => part.type === "tool_call")?.id;
  // The agent's session holds this very object.
  stage.conversation = Object.assign(conversation, afterCut(conversation, stage.conversation, cutBefore));
  stage.session = session;
}

/** The cut history, with what an undo does not take back: counters, spending, and the choice of model. */
function afterCut(whole: Conversation, cut: Conversation, cutBefore: string | undefined): Conversation {
  for (const subAgent of cut.subAgents.values())
    if (subAgent.status === "running") Object.assign(subAgent, { status: "failed", problem: "An undo stopped it." });
  // Their ids stay taken.
  for (const id of whole.subAgents.keys())
    if (!cut.subAgents.has(id)) cut.subAgents.set(id, { conversation: emptyConversation(), status: "closed" });
  const { replyCount, lastBill, linked, retryState } = whole;
  return {
    ...cut,
    earlier: cut.earlier,
    tokensAfterCompaction: cut.tokensAfterCompaction,
    replyCount,
    lastBill,
    linked: linked && cutBefore !== undefined ? { ...linked, cutBefore } : undefined,
    unsentInput: undefined,
    startedCalls: new Set(),
    questionIds: new Map(),
    loops: initialLoopState(),
    retryState: { ...initialRetryState(), fallback: retryState.fallback },
  };
}
