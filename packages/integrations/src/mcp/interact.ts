import { DROP_REASONS } from "@fabro/format";
import type { AnswerRequest, OpenQuestion, RunSummary, SteerReceipt } from "@fabro/protocol";
import { codeOf, FabroError, isFinished } from "@fabro/protocol";
import { ulid } from "ulid";
import * as z from "zod";
import { type Call, defineTool, findRun, RunId } from "./call.ts";
import { askQuestion } from "./consent.ts";
import { briefOf, questionView } from "./views.ts";
import { detailsOf } from "./watch.ts";

const MAX_CONTEXT_BYTES = 8000;
const READING = ["get", "get_questions", "get_receipts"] as const;
const CHANGING = [
  "start",
  "message",
  "interrupt",
  "withdraw",
  "answer",
  "continue",
  "cancel",
  "archive",
  "unarchive",
] as const;

const Answer = z.union([
  z.string(),
  z.boolean(),
  z.array(z.string()),
  z.strictObject({ option: z.string(), options: z.array(z.string()), text: z.string() }).partial(),
]);

const Interaction = z.strictObject({
  run_id: RunId,
  action: z.enum([...READING, ...CHANGING]),
  message: z.string().optional().describe("For message and continue, and optionally for interrupt."),
  interrupt: z.boolean().optional().describe("With message: stop what the agent is doing, and deliver it now."),
  follow_up: z.boolean().optional().describe("With message: deliver it when the agent would otherwise finish."),
  stage: z.string().optional().describe("With message or interrupt: only for this stage."),
  steer_id: z.string().optional().describe("For withdraw."),
  question_id: z.string().optional().describe("For answer, if several questions are open."),
  answer: Answer.optional().describe("An option's key, several keys, true or false, or text."),
});
type Interaction = z.infer<typeof Interaction>;

function needed<Value>(value: Value | undefined, name: string): Value {
  if (value === undefined) throw new FabroError("usage", `This action needs \`${name}\`.`);
  return value;
}

function receiptView({ steer_id, kind, status, stages, reason }: SteerReceipt): object {
  return {
    steer_id,
    kind,
    status,
    stages: stages.length > 0 ? stages : undefined,
    reason: reason && DROP_REASONS[reason],
  };
}

function requestFor(answer: z.infer<typeof Answer>): AnswerRequest {
  if (typeof answer === "boolean") return { kind: answer ? "yes" : "no" };
  if (typeof answer === "string") return { value: answer };
  if (Array.isArray(answer)) return { selected_option_keys: answer };
  return { selected_option_key: answer.option, selected_option_keys: answer.options, value: answer.text };
}

function theQuestion(open: readonly OpenQuestion[], id: string | undefined): OpenQuestion {
  const fitting = open.filter((question) => id === undefined || question.id === id);
  if (fitting[0] && fitting.length === 1) return fitting[0];
  if (fitting.length === 0) throw new FabroError("question_closed", "No such question is open.");
  throw new FabroError("usage", "Several questions are open, so give `question_id`.");
}

async function answer(run: RunSummary, args: Interaction, call: Call): Promise<object> {
  const { client, host, server } = call;
  const question = theQuestion(await client.questions(run.run_id), args.question_id);
  if (question.is_from_agent) {
    await client.answer(run.run_id, question.id, requestFor(needed(args.answer, "answer")));
    return { answered: true };
  }
  const given = await askQuestion(call, run, question);
  if (given && given !== "declined") {
    await host
      .connect()
      .answer(run.run_id, question.id, { ...given, by: `asked by ${server.getClientVersion()?.name}`.slice(0, 200) });
    return { answered: true, by: "the user", answer: given.value, note: given.note };
  }
  const value = question.options.length > 0 ? "KEY" : '"your answer"';
  return {
    answered: false,
    reason:
      given === "declined"
        ? "The user was asked, and chose not to answer now. Do not ask again, and do not run this command yourself."
        : "Only a person can answer this. Show the user the question and this command. Do not run it yourself.",
    question: questionView(question, MAX_CONTEXT_BYTES),
    command: host.commandLine(`answer ${run.run_id} ${value} --question ${question.id}`),
  };
}

async function steer({ run_id }: RunSummary, args: Interaction, { client }: Call): Promise<object> {
  const { action, message, follow_up, stage } = args;
  if (action === "interrupt" && message === undefined) {
    await client.interrupt(run_id, stage);
    return { status: "The agent is held until you send it a message." };
  }
  const request = {
    text: needed(message, "message"),
    interrupt: action === "interrupt" || args.interrupt,
    follow_up,
    stage,
  };
  return client.steer(run_id, request).then(receiptView, async (error: unknown) => {
    if (codeOf(error) === "use_answer_endpoint")
      throw new FabroError(
        "use_answer_endpoint",
        "The run waits for an answer, and a message is never taken as one. Use get_questions and answer.",
      );
    if (codeOf(error) === "run_not_steerable" && isFinished((await client.summary(run_id)).status))
      throw new FabroError(
        "run_not_steerable",
        "The run has ended, so the message was not sent. To give it more to do, use the action continue.",
      );
    throw error;
  });
}

async function interact(args: Interaction, call: Call): Promise<object> {
  const { client, host } = call;
  const { action } = args;
  const run = await findRun(args.run_id, call, !READING.some((name) => name === action));
  const { run_id } = run;
  switch (action) {
    case "get":
      return detailsOf(run, call);
    case "get_questions": {
      const open = await client.questions(run_id);
      return { questions: open.map((question) => questionView(question, Math.ceil(MAX_CONTEXT_BYTES / open.length))) };
    }
    case "get_receipts":
      return { receipts: (await client.receipts(run_id)).slice(-50).map(receiptView) };
    case "message":
    case "interrupt":
      return steer(run, args, call);
    case "withdraw":
      await client.withdraw(run_id, needed(args.steer_id, "steer_id"));
      return receiptView(await client.receipt(run_id, needed(args.steer_id, "steer_id")));
    case "answer":
      return answer(run, args, call);
    case "start":
      return briefOf(await client.request("startRun", [run_id], { body: { env: host.environment() } }));
    case "continue": {
      const body = { text: needed(args.message, "message"), env: host.environment(), new_run_id: ulid() };
      return briefOf(await client.request("continueRun", [run_id], { body }));
    }
    case "cancel":
    case "archive":
    case "unarchive":
      return briefOf(await client.request(`${action}Run`, [run_id]));
  }
}

export const interactTool = defineTool({
  name: "fabro_run_interact",
  description:
    "Act on a run. message sends its agent a correction, and returns a receipt: an accepted one is delivered, or else reported as dropped (get_receipts). interrupt stops the agent now. answer answers its agent's question; a gate or a permission question is passed to the user instead. continue starts a new run from one that has ended, with the same files and conversation.",
  input: Interaction,
  annotations: { destructiveHint: false },
  run: interact,
});
