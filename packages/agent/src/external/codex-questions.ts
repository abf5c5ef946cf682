// Codex's older models ask with a tool that waits for the answer. Its newer ones ask in a message, and go on.
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { finished } from "node:stream/promises";
import { onLines } from "@fabro/system";
import type { Answers } from "../session.ts";
import { ASK_USER, type GivenAnswer, withQuestion } from "../tools/ask-user.ts";
import type { Item, Params } from "./codex-protocol.ts";
import type { Host, Message } from "./external-agent.ts";

/** Codex reports no item for this call, so its start and end are journaled here. */
async function ask({ transcript: { calls } }: Host, id: string, questions: object[]): Promise<Answers> {
  calls.note({ id, name: ASK_USER, nativeName: "request_user_input", arguments: { questions }, effect: "agents" });
  const answers = await calls.ask(id);
  calls.end(id, answers.output, false);
  return answers;
}

/** The result for `item/tool/requestUserInput`. */
export async function answerRequest(host: Host, { itemId, questions = [] }: Params): Promise<object> {
  const { output, answers } = await ask(host, itemId, questions);
  const entries = questions.map(({ id }, at) => [id, { answers: [answers?.[at] ?? output] }]);
  return { answers: Object.fromEntries(entries) };
}

/** The message that starts the next turn. It also carries the steers that Codex had not yet taken. */
export async function answerMessage(host: Host, { id, questions }: Item, untaken: Message[]): Promise<Message> {
  const asked = (questions ?? []).map(({ title, options }) => ({
    question: title,
    options: options?.map((label) => ({ label })),
  }));
  const { output } = await ask(host, id, asked);
  await host.whileHeld();
  const pending = host.transcript.calls.signal.aborted ? undefined : await host.takePendingSteers();
  const steers = [...untaken, ...(pending ? [pending] : [])];
  return {
    id: randomUUID(),
    text: [withQuestion(id, { questions: asked }, output), ...steers.map(({ text }) => text)].join("\n\n"),
    images: steers.flatMap(({ images }) => images),
    confirmDelivery() {
      for (const steer of steers) steer.confirmDelivery();
    },
  };
}

/** Reads the thread's file, since no request returns a question's result. If its format changes, answers are resent. */
export async function isSavedIn(path: string, { callId, text }: GivenAnswer): Promise<boolean> {
  const asMessage = JSON.stringify(text).slice(1, -1);
  const asResult = ['"function_call_output"', JSON.stringify(callId), '{\\"answers\\":['];
  const file = createReadStream(path);
  let isSaved = false;
  onLines(file, (line) => {
    const isInHistory = line.includes('"response_item"');
    isSaved ||= isInHistory && (line.includes(asMessage) || asResult.every((part) => line.includes(part)));
  });
  await finished(file).catch(() => {});
  return isSaved;
}
