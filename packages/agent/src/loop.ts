import { withChildController } from "./abort.ts";
import { endsInFinalReply, unansweredCalls } from "./conversation.ts";
import { requestReply } from "./request-reply.ts";
import type { Session } from "./session.ts";
import { runToolCalls } from "./tool-round.ts";

/**
 * Carries a conversation on from wherever it stands, until the model is done and no steer is owed.
 * Rejects with a ModelError, or with the reason of the session's signal; every tool call has its result by then.
 */
export async function runAgent(session: Session): Promise<void> {
  const { conversation, steers, signal } = session;
  const inRound = (work: (round: AbortSignal) => Promise<void>): Promise<void> =>
    withChildController([signal, steers.roundSignal()], (round) => work(round.signal));

  for (;;) {
    const calls = unansweredCalls(conversation);
    if (calls.length > 0) await inRound((round) => runToolCalls(session, calls, round));
    await steers.whileHeld(signal);
    signal.throwIfAborted();
    if (!endsInFinalReply(conversation)) steers.take();
    else if (steers.takeOrDetach() === "detached") return;
    await inRound((round) => requestReply(session, round));
  }
}
