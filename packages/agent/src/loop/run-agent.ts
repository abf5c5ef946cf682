import { finalReplyIn, unansweredCalls } from "@fabro/models/client";
import { sleepUntil, withChildController } from "@fabro/system";
import { compact, needsCompaction } from "../conversation/compaction.ts";
import { addNestedInstructions } from "../prompt/instructions.ts";
import type { Session } from "../session.ts";
import { recoverFrom } from "./model-errors.ts";
import { remindIfNeeded, remindOfLostSteps } from "./reminders.ts";
import { requestReply } from "./request-reply.ts";
import { reportEarlierCalls, runToolCalls } from "./tool-round.ts";

/**
 * Continues a conversation until the model is done and no steer is pending.
 * Rejects with a ModelError, or with the reason of the session's signal; every tool call has its result by then.
 */
export async function runAgent(session: Session): Promise<void> {
  const { conversation, steers, signal, lastReply = Number.POSITIVE_INFINITY } = session;
  const inRound = (work: (round: AbortSignal) => Promise<void>): Promise<void> =>
    withChildController([signal, steers.roundSignal()], (round) => work(round.signal));

  if (session.guard) await inRound((round) => reportEarlierCalls(session, round));
  for (;;) {
    const calls = unansweredCalls(conversation.turns);
    if (calls.length > 0) await inRound((round) => runToolCalls(session, calls, round));
    await steers.whileHeld(signal);
    signal.throwIfAborted();
    if (conversation.replyCount >= lastReply) return;
    addNestedInstructions(session);
    remindOfLostSteps(session);
    remindIfNeeded(session);
    if (finalReplyIn(conversation.turns) && steers.takeOrDetach() === "detached") return;

    const { nextTryAt } = conversation.retryState;
    if (nextTryAt > Date.now())
      await inRound((round) => steers.whileIdle(sleepUntil(nextTryAt, round).catch(() => {})));
    await steers.whileHeld(signal, "to spend");
    signal.throwIfAborted();
    steers.take();
    // Each makes a single attempt, so that a steer which arrives meanwhile is in the next request.
    await inRound(async (round) => {
      try {
        await ((await needsCompaction(session)) ? compact : requestReply)(session, round);
      } catch (error) {
        if (!round.aborted) await recoverFrom(session, error);
      }
    });
  }
}
