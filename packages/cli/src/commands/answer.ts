import { isatty } from "node:tty";
import { nameOf } from "@fabro/format";
import { excerpt, FabroError, type OpenQuestion, type RunSummary, statusWord } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { stdinLines, wholeStdin } from "../input/stdin.ts";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";
import { answerCommand, describeQuestion } from "../views/question.ts";

interface AnswerOptions extends GlobalOptions {
  question?: string;
  note?: string;
  by?: string;
}

function theOpenQuestion(run: RunSummary, open: readonly OpenQuestion[]): OpenQuestion {
  const [only] = open;
  if (!only)
    throw new FabroError(
      "question_closed",
      `No question is open in ${nameOf(run)}: its status is ${statusWord(run.status)}.`,
    );
  if (open.length === 1) return only;
  const listed = open.map(({ id, stage, text }) => `  --question ${id}  ${stage}: ${excerpt(text, 60)}`);
  throw new FabroError("usage", [`${open.length} questions are open. Choose one:`, ...listed].join("\n"));
}

async function readAnswer(runId: string, question: OpenQuestion | undefined): Promise<string> {
  if (question) printProgress(describeQuestion(question, true));
  if (isatty(0)) process.stderr.write("> ");
  const text: string = isatty(0) ? ((await stdinLines().next()).value ?? "") : await wholeStdin();
  if (text.trim() !== "") return text;
  throw new FabroError("usage", `No answer was given.${question ? ` Write: ${answerCommand(runId, question)}` : ""}`);
}

export async function answer(selector: string, words: string[], options: AnswerOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change");
  const open = await client.questions(run.run_id);
  const id = options.question ?? theOpenQuestion(run, open).id;
  const question = open.find((asked) => asked.id === id);
  const isTyped = words.length > 0 && words.join(" ") !== "-";
  const value = (isTyped ? words.join(" ") : await readAnswer(run.run_id, question)).trim();
  await client.answer(run.run_id, id, { value, note: options.note, by: options.by });
  const text = `Answered "${excerpt(question?.text ?? id, 60)}" in ${nameOf(run)}: ${excerpt(value, 60)}`;
  printEither(options, { run_id: run.run_id, question_id: id, answer: value }, text);
}
