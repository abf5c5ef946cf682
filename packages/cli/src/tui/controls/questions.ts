import { INPUT_GUARD_MS, questionsForPeople } from "@fabro/protocol";
import type { Row } from "../../views/cells.ts";
import type { Hint } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import type { Size } from "../terminal/terminal.ts";
import { Picker } from "./picker.ts";
import type { RunHandle } from "./run-handle.ts";

/**
 * A run's open questions, shown one at a time. A question gets keys only after `focus`, which has a key of its own,
 * and the focus never passes to the next question by itself. So stray typing cannot answer a question.
 */
export class Questions {
  readonly #run: RunHandle;
  readonly #onOrphaned: (words: string) => void;
  #pickers: Picker[] = [];
  #focused: Picker | undefined;
  #lastClosedAt = Number.NEGATIVE_INFINITY;

  /** `onOrphaned` is given the words typed for a question that has closed. */
  constructor(run: RunHandle, onOrphaned: (words: string) => void) {
    this.#run = run;
    this.#onOrphaned = onOrphaned;
  }

  get unsent(): string[] {
    return this.#pickers.map(({ unsent }) => unsent).filter(Boolean);
  }

  get areOpen(): boolean {
    return this.#pickers.length > 0;
  }

  get haveFocus(): boolean {
    return this.#focused !== undefined;
  }

  /** Call whenever the run's state changes. */
  update(): void {
    const state = this.#run.state();
    if (!state) return;
    const open = questionsForPeople(state);
    for (const { unsent } of this.#pickers.filter(({ asked }) => !open.includes(asked))) {
      this.#lastClosedAt = performance.now();
      if (unsent !== "") this.#onOrphaned(unsent);
    }
    this.#pickers = open.map(
      (asked) => this.#pickers.find((picker) => picker.asked === asked) ?? new Picker(this.#run, asked),
    );
    if (this.#focused && !this.#pickers.includes(this.#focused)) this.#focused = undefined;
  }

  focus(): void {
    this.#focused = this.#pickers[0];
  }

  press(key: Key): void {
    const focused = this.#focused;
    if (key.name === "escape") this.#focused = undefined;
    else if (key.name === "ctrl+o" && focused)
      this.#focused = this.#pickers[this.#pickers.indexOf(focused) + 1] ?? this.#pickers[0];
    else focused?.press(key);
  }

  hints(): Hint[] {
    const next: Hint[] = this.#pickers.length > 1 ? [["^O", "next question"]] : [];
    return [...(this.#focused?.hints() ?? []), ...next, ["Esc", "back"]];
  }

  rows(size: Size, withContext: boolean): Row[] {
    const shown = this.#focused ?? this.#pickers[0];
    if (!shown) return [];
    shown.markShown(this.haveFocus || performance.now() - this.#lastClosedAt < 2 * INPUT_GUARD_MS);
    const count =
      this.#pickers.length > 1 &&
      `${this.#pickers.indexOf(shown) + 1} of ${this.#pickers.length} questions, from ${shown.asked.scope.stage_id}`;
    const remark = [count, !this.haveFocus && shown.isSeen && "^O to answer"].filter(Boolean).join(" · ");
    return shown.rows(size, this.haveFocus, remark, (withContext && shown.asked.question.context_display) || "");
  }
}
