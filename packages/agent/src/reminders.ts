import { currentModel } from "./ask-model.ts";
import { LOOP_WINDOW } from "./conversation.ts";
import { failOver } from "./faults.ts";
import { ModelError } from "./models/model.ts";
import type { Session } from "./session.ts";
import { finalReplyIn, textIn } from "./turns.ts";

const MOST_REMINDERS = 3;
const LONGEST_CYCLE = 3;

const LOOPING = `Your last ${LOOP_WINDOW} rounds have repeated the same tool calls with the same arguments. Unless you are waiting for something to change, try another approach, or say what blocks you.`;
const CUT_OFF =
  "Your reply was cut off at the token limit. Go on from exactly where it stopped, repeating nothing. If you were writing a tool call, it did not run: send it in smaller parts.";
const EMPTY =
  "Your reply was empty, or held a tool call that could not be read. Carry on with the task, or if it is done, say what you did.";

const DECLINED = "The last reply was stopped before it was finished. Carry on with the task.";

function isLooping(rounds: readonly string[]): boolean {
  const repeatsEvery = (period: number): boolean =>
    rounds.every((round, index) => index < period || round === rounds[index - period]);
  return (
    rounds.length === LOOP_WINDOW && Array.from({ length: LONGEST_CYCLE }, (_, index) => index + 1).some(repeatsEvery)
  );
}

/** Speaks to a model that goes round in circles, or whose last reply is no answer. Throws if no answer is to be had. */
export function remindIfNeeded(session: Session): void {
  const { conversation, reporter, visit } = session;
  if (isLooping(conversation.recentRounds))
    return reporter.emit({ event: "agent.loop.detected", properties: { text: LOOPING, visit } });
  const reply = finalReplyIn(conversation.turns);
  if (!reply) return;
  const [isCut, isDeclined] = [reply.stopReason === "length", reply.stopReason === "refusal"];
  if (!isCut && !isDeclined && textIn(reply.parts).trim() !== "") return;
  const { reminders, hasReplied } = conversation.trouble;
  // A model that has declined is not pressed. Only another one, or a resume, goes on.
  if (isDeclined ? hasReplied : reminders >= MOST_REMINDERS) {
    const what = isDeclined
      ? "declined the task, or its provider's content filter stopped the reply"
      : `sent ${MOST_REMINDERS + 1} replies in a row that were ${isCut ? "cut off at the token limit" : "empty"}`;
    const message = `${currentModel(session).model} ${what}.`;
    if (!failOver(session, message)) throw new ModelError(message, "refused");
  }
  const text = isDeclined ? DECLINED : isCut ? CUT_OFF : EMPTY;
  reporter.emit({ event: "agent.reminder", properties: { text, visit } });
}
