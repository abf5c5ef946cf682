import { isatty } from "node:tty";
import type { Client } from "@fabro/client";
import type { AnswerRequest, QuestionState, RunState } from "@fabro/protocol";
import { codeOf, findOption, INPUT_GUARD_MS, messageOf, openQuestionOf, questionsForPeople } from "@fabro/protocol";
import { stdinLines } from "../../input/stdin.ts";
import { EXIT, printProgress } from "../../output.ts";
import { answerCommand, describeQuestion } from "../../views/question.ts";

/** An option may be followed by a note, as in `once --note only this file`. Other text is the answer, whole. */
function requestOf(line: string, { question }: QuestionState): AnswerRequest {
  const [, value = "", note] = /^(.*?) +--note[ =](.*)$/s.exec(line) ?? [];
  return findOption(question, value) ? { value, note } : { value: line };
}

/** Asks a run's open questions on stdin, one at a time. */
export class QuestionPrompter {
  readonly #client: Client;
  readonly #runId: string;
  readonly #leave: AbortController;
  readonly #lines = stdinLines();
  readonly #isTerminal = isatty(0);
  /** A read that was begun for a question which someone else then answered. */
  #pendingLine: Promise<IteratorResult<string>> | undefined;
  #current: { asked: QuestionState; onClosed(): void } | undefined;

  /** Aborts `leave` with an exit code at the end of input, or with an error. */
  constructor(client: Client, runId: string, leave: AbortController) {
    this.#client = client;
    this.#runId = runId;
    this.#leave = leave;
  }

  update(state: RunState): void {
    if (this.#current && state.openQuestions.has(this.#current.asked)) return;
    this.#current?.onClosed();
    this.#current = undefined;
    const [asked] = questionsForPeople(state);
    if (!asked) return;
    const closed = new Promise<undefined>((resolve) => {
      this.#current = { asked, onClosed: () => resolve(undefined) };
    });
    this.#ask(asked, closed).catch((error: unknown) => this.#leave.abort(error));
  }

  async #ask(asked: QuestionState, closed: Promise<undefined>): Promise<void> {
    const question = openQuestionOf(asked.question);
    const command = answerCommand(this.#runId, question);
    printProgress(describeQuestion(question), "bold");
    printProgress(`  Answer ${this.#isTerminal ? "here, or " : "on stdin, or "}with: ${command}`, "dim");
    const shownAt = performance.now();
    for (;;) {
      this.#pendingLine ??= this.#lines.next();
      const line = await Promise.race([closed, this.#pendingLine]);
      if (!line) return;
      this.#pendingLine = undefined;
      if (line.done) {
        printProgress("There is no more input, so the run is left waiting for its answer.", "yellow");
        return this.#leave.abort(EXIT.waitingForAnswer);
      }
      const text = line.value.trim();
      if (text === "") continue;
      // A terminal delivers type-ahead at once, so a line that arrives this soon was typed before the question.
      if (this.#isTerminal && performance.now() - shownAt < INPUT_GUARD_MS)
        printProgress(`This was typed before the question could be read, so it was not sent: ${text}`, "yellow");
      else if (await this.#submit(question.id, requestOf(text, asked))) return;
    }
  }

  /** Resolves with whether the question is closed now. */
  async #submit(questionId: string, request: AnswerRequest): Promise<boolean> {
    try {
      await this.#client.answer(this.#runId, questionId, request);
      return true;
    } catch (error) {
      if (!["invalid_answer", "invalid_request", "question_closed"].includes(codeOf(error) ?? "")) throw error;
      // The next piped line was meant for the next question, and must not answer this one.
      if (!this.#isTerminal && codeOf(error) !== "question_closed") {
        printProgress(`${messageOf(error)} The run is left waiting for its answer.`, "yellow");
        this.#leave.abort(EXIT.waitingForAnswer);
        return true;
      }
      printProgress(messageOf(error), "yellow");
      return codeOf(error) === "question_closed";
    }
  }
}
