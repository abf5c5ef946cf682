import { formatClock } from "@fabro/format";
import { type AnswerRequest, describeOption, INPUT_GUARD_MS, noteOf, type QuestionState } from "@fabro/protocol";
import { ulid } from "ulid";
import { around, firstRows, hanging, paragraph, type Row } from "../../views/cells.ts";
import type { Hint } from "../terminal/chrome.ts";
import { Editor } from "../terminal/editor.ts";
import type { Key } from "../terminal/keys.ts";
import type { Size } from "../terminal/terminal.ts";
import type { RunHandle } from "./run-handle.ts";

export const MAX_QUESTION_ROWS = 4;
const UNSEEN = "This question has only just appeared, so it was not answered. Read it, then press Enter.";

function lastRows(rows: Row[], count: number): Row[] {
  if (rows.length <= count) return rows;
  return [[[`… ${rows.length - count + 1} more lines, which fabro questions prints`, "dim"]], ...rows.slice(1 - count)];
}

/** One open question: a row for each option, then a row for free text, which may also name an option. */
export class Picker {
  readonly asked: QuestionState;
  readonly #run: RunHandle;
  readonly #words = new Editor();
  readonly #note = new Editor();
  readonly #ticked = new Set<string>();
  #at = 0;
  #isInNote = false;
  /** The id of the answer that is in flight or accepted. */
  #answerId: string | undefined;
  #isAccepted = false;
  #isShown = false;
  #isEdited = false;
  #isSeen = false;

  constructor(run: RunHandle, asked: QuestionState) {
    this.#run = run;
    this.asked = asked;
  }

  /** What was typed here and is not known to be in the journal. */
  get unsent(): string {
    const isOurs = this.#answerId !== undefined && this.asked.closed?.answerId === this.#answerId;
    return this.#isAccepted || isOurs ? "" : [this.#words.text, this.#note.text].filter(Boolean).join(" ");
  }

  get isSeen(): boolean {
    return this.#isSeen;
  }

  /** Call on each draw. `isSudden` means the user may still be typing for something else, so Enter is delayed. */
  markShown(isSudden: boolean): void {
    if (this.#isShown) return;
    this.#isShown = true;
    this.#isSeen = !isSudden;
    if (!isSudden) return;
    setTimeout(() => {
      this.#isSeen = true;
      this.#run.requests.redraw();
    }, INPUT_GUARD_MS).unref();
  }

  /** A user who has moved or typed in the question has seen it, so Enter works without the delay. */
  get #takesEnter(): boolean {
    return this.#isSeen || (this.#isShown && this.#isEdited);
  }

  get #hasWords(): boolean {
    return this.asked.question.allow_freeform || this.#words.text !== "";
  }

  press(key: Key): void {
    const { options, question_type } = this.asked.question;
    const count = options.length + Number(this.#hasWords);
    const option = options[this.#at];
    if (this.#answerId !== undefined) return;
    if (key.name === "return") return this.#answer();
    this.#isEdited = true;
    if (key.name === "tab") this.#isInNote = !this.#isInNote;
    else if (this.#isInNote) this.#type(this.#note, key);
    else if (key.name === "up" || key.name === "down")
      this.#at = (this.#at + count + (key.name === "up" ? -1 : 1)) % count;
    else if (!option) this.#type(this.#words, key);
    else if (key.text === " " && question_type === "multi_select")
      this.#ticked.delete(option.key) || this.#ticked.add(option.key);
    else if (key.text !== "") {
      this.#at = options.length;
      this.#type(this.#words, key);
    }
    if (!this.#hasWords && this.#at === options.length) this.#at = 0;
  }

  hints(): Hint[] {
    const { options, question_type } = this.asked.question;
    const choose: Hint[] = options.length > 0 ? [["↑↓", "choose"]] : [];
    const tick: Hint[] = question_type === "multi_select" ? [["Space", "tick"]] : [];
    const answer: Hint[] = this.#takesEnter ? [["Enter", "answer"]] : [];
    return [...choose, ...tick, ...answer, ["Tab", this.#isInNote ? "leave the note" : "add a note"]];
  }

  rows({ width, height }: Size, hasFocus: boolean, remark: string, context: string): Row[] {
    const { question, timeout_seconds, options, agent_question } = this.asked.question;
    const left = timeout_seconds && Date.parse(this.asked.askedAt) + timeout_seconds * 1000 - Date.now();

    const rows = paragraph([""], [question, "bold"], width - 2);
    // An agent tends to give the facts first and to ask last.
    const maxRows = Math.max(MAX_QUESTION_ROWS, height - options.length - 4);
    const title = agent_question === undefined ? firstRows(rows, MAX_QUESTION_ROWS, [""]) : lastRows(rows, maxRows);
    const hasNote = this.#isInNote || this.#note.text !== "";
    const note = hasNote
      ? hanging([["  Note: ", "dim"]], this.#note.rows(width - 8, 2, hasFocus && this.#isInNote))
      : [];
    const room = Math.max(1, height - title.length - note.length - 1);
    const all = this.#choices(width, hasFocus);
    const choices = around(all, this.#at, room).flat();
    const contextRoom = context === "" ? 0 : room - choices.length;
    const about = [all.length > room && `${all.length} choices`, left && `${formatClock(left)} left`, remark];
    return [
      ...hanging([["? ", "yellow"]], title),
      ...(contextRoom > 0 ? firstRows(paragraph(["  │ ", "dim"], [context], width), contextRoom, ["  │ ", "dim"]) : []),
      ...choices,
      ...note,
      [[`  ${about.filter(Boolean).join(" · ")}`, "dim"]],
    ];
  }

  #choices(width: number, hasFocus: boolean): Row[][] {
    const { options, question_type } = this.asked.question;
    const isAt = (index: number): boolean => hasFocus && index === this.#at;
    const mark = (index: number): Row => [[isAt(index) ? "❯ " : "  ", "cyan"]];
    const choices = options.map((option, index): Row[] => {
      const tick = question_type === "multi_select" ? (this.#ticked.has(option.key) ? "● " : "○ ") : "";
      return [[...mark(index), [tick + describeOption(option), isAt(index) ? "inverse" : undefined]]];
    });
    if (!this.#hasWords) return choices;
    const typed = this.#words.rows(width - 2, 3, isAt(options.length) && !this.#isInNote);
    if (this.#words.text === "") typed[0]?.push(["In your own words", "dim"]);
    return [...choices, hanging(mark(options.length), typed)];
  }

  #type(editor: Editor, key: Key): void {
    if (!editor.press(key)) this.#run.requests.notice = ["That is too long for an answer, so it was not taken.", "red"];
  }

  #request(): AnswerRequest {
    const option = this.asked.question.options[this.#at];
    const note = noteOf(this.#words.text, this.#note.text);
    if (this.#ticked.size > 0) return { selected_option_keys: [...this.#ticked], note };
    if (option) return { selected_option_key: option.key, note };
    return { value: this.#words.text.trim(), note: noteOf(this.#note.text) };
  }

  #answer(): void {
    const { client, requests, runId } = this.#run;
    if (!this.#takesEnter) {
      requests.notice = [UNSEEN, "yellow"];
      return;
    }
    this.#answerId = ulid();
    const request = { ...this.#request(), answer_id: this.#answerId };
    requests.add(async () => {
      try {
        await client.answer(runId, this.asked.question.question_id, request);
        this.#isAccepted = true;
      } catch (error) {
        this.#answerId = undefined;
        throw error;
      }
    });
  }
}
