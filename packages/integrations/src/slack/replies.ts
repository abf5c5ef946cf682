// What an allowed person's reply or tap does. Each request has an id from its message, so it is safe to repeat.
import type { Client } from "@fabro/client";
import { carriesOn, describeUndo } from "@fabro/format";
import { codeOf, FabroError, findOption, isFinished, type NewImage, shellQuote, shortId } from "@fabro/protocol";
import { questionKey } from "./announcer.ts";
import type { Received } from "./api.ts";
import { noteOf, offerToContinue, optionsOffered } from "./messages.ts";
import { idFor, parseReply } from "./reply-text.ts";
import type { Thread } from "./thread.ts";
import { HEADER } from "./thread-record.ts";

const refusal = (message: string): FabroError => new FabroError("invalid_request", message);
const replyKey = (ts: string): string => `reply ${ts}`;

function clientFor({ context: { client, people } }: Thread, user: string): Client {
  return client.actingFor({ kind: "slack", user_id: user, name: people.nameOf(user) });
}

async function imagesOf({ context }: Thread, { files = [] }: Received): Promise<NewImage[] | undefined> {
  return files.length > 0 ? Promise.all(files.map((file) => context.api.image(file))) : undefined;
}

/** Going on from the old run too would bring back the work that was undone, or fork its conversation. */
async function checkNotTakenOver({ record, context: { client } }: Thread): Promise<void> {
  const runs = await client.runs();
  const own = runs.find(({ run_id }) => run_id === record.runId);
  const next = own && runs.find((run) => carriesOn(run, own));
  if (next) throw refusal(`Run ${shortId(next.run_id)} has taken over from this one. Reply in its thread.`);
}

/** The question that was on the sender's screen, and no later one. */
async function answer(thread: Thread, client: Client, { ts, files }: Received, value: string): Promise<void> {
  const { record, outbox } = thread;
  const answer_id = idFor(record.channelId ?? "", ts);
  await outbox.untilPostIsKnown();
  const all = Object.values(record.questions);
  if (files?.length) throw refusal("An answer cannot have a file. Send the image as a reply of its own.");
  if (!all.some(({ answerId }) => answerId === answer_id)) {
    const seen = all.filter(({ question, closedAt }) => {
      const postedAt = record.posted[questionKey(question.question_id)];
      return postedAt !== undefined && postedAt < ts && (!closedAt || Date.parse(closedAt) > Number(ts) * 1000);
    });
    if (seen.length > 1) throw refusal("Several questions are open. Use their buttons, or fabro answer.");
    if (!seen[0]) throw refusal("No question was open when you wrote that. To steer the run, leave out `answer:`.");
    const { question } = seen[0];
    const option = findOption(question, value);
    if (option && !optionsOffered(question).some(({ key }) => key === option.key))
      throw refusal("That command is too long to show here, so allow it with: fabro answer");
    await client.answer(record.runId, question.question_id, { value, answer_id });
  }
  outbox.react(ts, "white_check_mark");
}

async function undo(thread: Thread, client: Client, message: Received, text: string): Promise<void> {
  const { record, outbox } = thread;
  const { runId } = record;
  const id = idFor(record.channelId ?? "", message.ts);
  const { status, has_environment } = await client.summary(runId);
  const isKnown = await client.request("getUndo", [runId, id]).then(Boolean, () => false);
  if (isFinished(status) && !isKnown) await checkNotTakenOver(thread);
  if (isFinished(status) && !has_environment && !isKnown) {
    const command = `fabro undo ${shortId(runId)}${text && ` -- ${shellQuote(text)}`}`;
    return outbox.post(
      replyKey(message.ts),
      noteOf("The run has ended, so this was not sent. To undo its last step, run:", command),
    );
  }
  const images = await imagesOf(thread, message);
  // An undo takes no image, so then its text follows as a steer.
  const steerId = images ? idFor(record.channelId ?? "", message.ts, "steer") : id;
  thread.expectSteer(steerId, message.ts);
  const receipt = await client.undo(runId, { id, text: images ? undefined : text || undefined });
  const next = receipt.new_run_id
    ? `Run ${shortId(receipt.new_run_id)} goes on from there, in a thread of its own.`
    : "";
  const held = text || images ? "" : `The agent is held until you reply${next && " there"}.`;
  outbox.post(`undo ${message.ts}`, noteOf([...describeUndo(receipt), next, held].filter(Boolean).join("\n")));
  if (images) await client.steer(receipt.new_run_id ?? runId, { id: steerId, text: text || undefined, images });
}

async function afterEnd(thread: Thread, { ts }: Received, text: string): Promise<void> {
  const { record, outbox, context } = thread;
  const key = replyKey(ts);
  await checkNotTakenOver(thread);
  if (text === "") throw refusal("The run has ended. To continue it, say what it is to do.");
  if ((await context.client.summary(record.runId)).has_environment)
    return outbox.post(key, offerToContinue(outbox.blockIdOf(key)));
  const command = `fabro continue ${shortId(record.runId)} -- ${shellQuote(text)}`;
  outbox.post(key, noteOf("The run has ended, so this was not sent. To continue the run with it, run:", command));
}

async function act(thread: Thread, message: Received): Promise<void> {
  const { record, outbox, context } = thread;
  const client = clientFor(thread, message.user ?? "");
  const { prefix, text } = parseReply(message.text ?? "", context.botId());
  if (prefix === "answer") return answer(thread, client, message, text);
  if (prefix === "undo") return undo(thread, client, message, text);
  const images = await imagesOf(thread, message);
  if (text === "" && !images) {
    if (prefix !== "stop") throw refusal("It has no text.");
    await client.interrupt(record.runId);
    return outbox.post(replyKey(message.ts), noteOf("The agent is held until you reply."));
  }
  const id = idFor(record.channelId ?? "", message.ts);
  thread.expectSteer(id, message.ts);
  const request = { id, text: text || undefined, images, interrupt: prefix === "stop", follow_up: prefix === "later" };
  await client.steer(record.runId, request).catch(async (error: unknown) => {
    if (codeOf(error) === "use_answer_endpoint")
      throw refusal(
        "The run is waiting for an answer, and a steer is never taken as one. Tap a button, or begin with `answer:`.",
      );
    if (codeOf(error) !== "run_not_steerable" || !isFinished((await client.summary(record.runId)).status)) throw error;
    await afterEnd(thread, message, text);
  });
  const [, word] = /^(stop|undo)[.!]*$/i.exec(prefix ? "" : text) ?? [];
  if (word)
    outbox.post(
      replyKey(message.ts),
      noteOf(`That is an ordinary steer. To ${word.toLowerCase()} now, add a colon: \`${word}:\``),
    );
}

/** Throws only if fabro could not be asked, so that the reply is tried again. */
export function onReply(thread: Thread, message: Received): Promise<void> {
  return act(thread, message).catch((error: unknown) => {
    if (!(error instanceof FabroError)) throw error;
    thread.outbox.post(replyKey(message.ts), noteOf(`Not sent. ${error.message}`));
  });
}

async function continueWith(thread: Thread, client: Client, ts: string): Promise<void> {
  const { record, outbox, context } = thread;
  const channel = record.channelId ?? "";
  const range = { channel, ts: record.posted[HEADER], oldest: ts, latest: ts, inclusive: true };
  const message = (await context.api.messages(range)).find((each) => each.ts === ts);
  if (!message || !context.allowedUsers().includes(message.user ?? ""))
    throw refusal("That reply is gone. Write it again.");
  const { text } = parseReply(message.text ?? "", context.botId());
  const body = { text, images: await imagesOf(thread, message), new_run_id: idFor(channel, ts, "continue") };
  const next = await client.request("continueRun", [record.runId], { body }).then(
    ({ run_id }) => noteOf(`Continued as run ${shortId(run_id)}, which has a thread of its own.`),
    (error: unknown) =>
      codeOf(error) === "no_environment"
        ? noteOf(
            "fabro no longer holds the keys for this repository. To continue the run, run:",
            `fabro continue ${shortId(record.runId)} -- ${shellQuote(text)}`,
          )
        : Promise.reject(error),
  );
  outbox.update(replyKey(ts), next);
}

/** `key` is the message whose button was tapped. */
export async function onTap(
  thread: Thread,
  { user, key, value }: { user: string; key: string; value: string },
): Promise<void> {
  const { record } = thread;
  const client = clientFor(thread, user);
  const [, kind, subject = ""] = /^(\w+) (.*)$/.exec(key) ?? [];
  if (kind === "reply") return continueWith(thread, client, subject);
  const answer_id = idFor(record.runId, "0", `${subject} ${user} ${value}`);
  await client.answer(record.runId, subject, { kind: "selected", option_key: value, answer_id });
}
