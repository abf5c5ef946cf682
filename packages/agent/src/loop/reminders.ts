import { type AssistantTurn, finalReplyIn, ModelError, textIn } from "@fabro/models/client";
import { loopIn } from "../conversation/loop-detection.ts";
import type { Session } from "../session.ts";
import { currentModel } from "./ask-model.ts";
import { failOver } from "./model-errors.ts";

const MAX_REMINDERS = 3;

const CUT_OFF =
  "Your reply was cut off at the token limit. Go on from exactly where it stopped, repeating nothing. If you were writing a tool call, it did not run: send it in smaller parts.";
const EMPTY =
  "Your reply was empty, or held a tool call that could not be read. Carry on with the task, or if it is done, say what you did.";
const INCOMPLETE =
  "Your reply ended abnormally, or had a tool call written as text, which does not run. Call tools only through the tool interface. Carry on with the task, or if it is done, say in plain words what you did.";
const INCOMPLETE_WITHOUT_TOOLS =
  "Your reply ended abnormally, or tried to call a tool. You have no tools. Give your whole answer again, from what you know.";
const DECLINED = "The last reply was stopped before it was finished. Carry on with the task.";

/** Why a reply without tool calls is not a valid final answer, and what to tell the model. Undefined if it is. */
function faultIn({ stopReason, parts }: AssistantTurn, hasTools: boolean): { what: string; text: string } | undefined {
  if (stopReason === "refusal") return { what: "declined", text: DECLINED };
  if (stopReason === "length") return { what: "cut off at the token limit", text: CUT_OFF };
  if (textIn(parts).trim() === "") return { what: "empty", text: EMPTY };
  if (stopReason !== "incomplete") return undefined;
  return {
    what: "unfinished, or had a tool call written as text",
    text: hasTools ? INCOMPLETE : INCOMPLETE_WITHOUT_TOOLS,
  };
}

/** If the agent is looping, journals and returns a reminder, or pauses the run once the reminders are used up. */
export function reportLoop({
  conversation,
  reporter,
  visit,
}: Pick<Session, "conversation" | "reporter" | "visit">): string | undefined {
  const loop = loopIn(conversation.loops);
  if (loop?.reminder) reporter.emit({ event: "agent.loop.detected", properties: { text: loop.reminder, visit } });
  else if (loop) reporter.emit({ event: "agent.loop.persisted", properties: { reason: loop.reason, visit } });
  return loop?.reminder;
}

export function remindOfLostSteps({
  conversation,
  reporter,
  visit,
}: Pick<Session, "conversation" | "reporter" | "visit">): void {
  const { dueReminder: text } = conversation;
  if (text !== undefined) reporter.emit({ event: "agent.reminder", properties: { text, visit } });
}

/** Reminds a model that is looping or gave no usable answer. Throws once reminders and fallbacks are used up. */
export function remindIfNeeded(session: Session): void {
  const { conversation, reporter, visit } = session;
  const reply = finalReplyIn(conversation.turns);
  if (!reply) {
    reportLoop(session);
    return;
  }
  const fault = faultIn(reply, session.tools.length > 0);
  if (!fault) return;
  const isDeclined = reply.stopReason === "refusal";
  const { reminders, hasReplied } = conversation.retryState;
  // A model that has declined is not asked again. Only a fallback model, or a resume, continues the task.
  if (isDeclined ? hasReplied : reminders >= MAX_REMINDERS) {
    const what = isDeclined
      ? "declined the task, or its provider's content filter stopped the reply"
      : `sent ${MAX_REMINDERS + 1} replies in a row that were ${fault.what}`;
    const message = `${currentModel(session).model} ${what}.`;
    if (!failOver(session, message)) throw new ModelError(message, "refused");
  }
  reporter.emit({ event: "agent.reminder", properties: { text: fault.text, visit } });
}
