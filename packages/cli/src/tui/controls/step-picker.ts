import { type DiffLine, diffOfFiles, undoHeadline } from "@fabro/format";
import type { RunState, StepState, UndoReceipt } from "@fabro/protocol";
import {
  codeOf,
  isFinished,
  liveStageOf,
  messageOf,
  newestStepWithChanges,
  plural,
  stepSummaryOf,
} from "@fabro/protocol";
import { around, clip, type Row } from "../../views/cells.ts";
import { DIFF_MARKS } from "../../views/entries.ts";
import { type Hint, rule } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import type { Size } from "../terminal/terminal.ts";
import type { RunHandle } from "./run-handle.ts";

const MAX_LIST_ROWS = 8;
export const UNDO_HINT: Hint = ["^G", "undo"];

/** The run's steps, and the diff of the selected one. Enter undoes from that step. */
export class StepPicker {
  readonly #run: RunHandle;
  readonly #onClose: (receipt?: UndoReceipt) => void;
  #selected: StepState | undefined;
  /** `key` names the step and the snapshots that the lines were loaded for. */
  #diff: { key: string; lines?: DiffLine[] } | undefined;
  #isLoading = false;
  #scroll = 0;
  #page = 10;
  /** What the user has been warned of, for the selected step. */
  #warned: "of_new_run" | "of_conflict" | undefined;
  #isUndoing = false;

  /** `onClose` gets the receipt if steps were undone. */
  constructor(run: RunHandle, onClose: (receipt?: UndoReceipt) => void) {
    this.#run = run;
    this.#onClose = onClose;
  }

  press({ name, text }: Key): void {
    const state = this.#run.state();
    // An Enter that comes before the list is drawn chooses nothing.
    const step = this.#selected;
    if (name === "escape" || name === "ctrl+g") return this.#onClose();
    if (!state || !step || this.#isUndoing) return;
    const steps = [...state.steps.all.values()];
    const move = { up: -1, down: 1, home: -steps.length, end: steps.length }[name];
    const pages = { pageup: -1, pagedown: 1 }[name];
    if (name === "return") this.#choose(state, step);
    else if (text === "!" && this.#warned === "of_conflict") this.#undo(step, true);
    else if (pages) this.#scroll = Math.max(0, this.#scroll + pages * this.#page);
    else if (move) {
      this.#selected = steps[Math.max(0, Math.min(steps.indexOf(step) + move, steps.length - 1))];
      this.#scroll = 0;
      this.#warned = undefined;
    }
  }

  hints(): Hint[] {
    const force: Hint[] = this.#warned === "of_conflict" ? [["!", "force the undo"]] : [];
    return [["↑↓", "choose"], ["PgUp PgDn", "scroll"], ["Enter", "undo from here"], ...force, ["Esc", "close"]];
  }

  rows({ width, height }: Size): Row[] {
    const state = this.#run.state();
    const steps = [...(state?.steps.all.values() ?? [])];
    if (state) this.#selected ??= newestStepWithChanges(state, steps) ?? steps.at(-1);
    const title = rule(width, [[this.#isUndoing ? "Undoing" : "Undo from which step?", "bold"]]);
    const selected = this.#selected;
    if (!state || !selected) return [title, [[state ? "  There is no step yet." : "  Reading the journal.", "dim"]]];

    const list = around(steps, steps.indexOf(selected), Math.min(MAX_LIST_ROWS, Math.ceil(height / 3)));
    this.#page = Math.max(1, height - list.length - 2);
    const lines = this.#diffOf(selected);
    this.#scroll = Math.max(0, Math.min(this.#scroll, lines.length - this.#page));
    const shown = lines.slice(this.#scroll, this.#scroll + this.#page);
    const position: Row =
      lines.length > shown.length ? [[`${this.#scroll + shown.length} of ${lines.length} lines`, "dim"]] : [];
    return [
      title,
      ...list.map((step) => clip(rowOf(state, step, step === selected), width)),
      rule(width, [[`step ${selected.number} changed`, "dim"]], position),
      ...shown.map(({ kind, text }) => clip([[DIFF_MARKS[kind][0] + text, DIFF_MARKS[kind][1]]], width)),
    ];
  }

  /** Loads one diff at a time, so that a held arrow key does not queue a request for every step. */
  #diffOf({ number, changes }: StepState): DiffLine[] {
    const { client, requests, runId } = this.#run;
    const remark = (text: string): DiffLine[] => [{ kind: "context", text }];
    const key = `${number} ${changes.length}`;
    if (this.#diff?.key !== key && !this.#isLoading) {
      this.#isLoading = true;
      void client
        .download("getStepDiff", [runId, `${number}`])
        .then(
          (patch) => diffOfFiles(new TextDecoder().decode(patch)),
          (error: unknown) => remark(messageOf(error)),
        )
        .then((lines) => {
          this.#diff = { key, lines: lines.length > 0 ? lines : remark("No file.") };
          this.#isLoading = false;
          requests.redraw();
        });
    }
    return (this.#diff?.key === key && this.#diff.lines) || remark("Reading the changes.");
  }

  #choose(state: RunState, step: StepState): void {
    if (liveStageOf(state, step) || isFinished(state.phase) || this.#warned === "of_new_run")
      return this.#undo(step, false);
    this.#warned = "of_new_run";
    const warning = `No agent is at work in ${step.stageId} now, so this cancels the run and starts a new one from there.`;
    this.#run.requests.notice = [`${warning} Press Enter again to do so.`, "yellow"];
  }

  #undo({ number }: StepState, force: boolean): void {
    const { client, requests, runId } = this.#run;
    this.#isUndoing = true;
    requests.add(async () => {
      try {
        const { callerEnvironment } = await import("../../submit/submission.ts");
        const receipt = await client.undo(runId, { from_step: number, force, env: callerEnvironment() });
        requests.notice = [`${undoHeadline(receipt)}. Type what to do instead, or press ^P to go on.`, "magenta"];
        this.#onClose(receipt);
      } catch (error) {
        if (codeOf(error) !== "undo_conflict") throw error;
        this.#warned = "of_conflict";
        throw new Error(messageOf(error).replace("use --force", "press !"));
      } finally {
        this.#isUndoing = false;
      }
    });
  }
}

function rowOf(state: RunState, step: StepState, isSelected: boolean): Row {
  const { files, summary, undone } = stepSummaryOf(state, step);
  const about = [step.stageId, undone ? "undone" : files.length > 0 && plural(files.length, "file")];
  return [
    [isSelected ? "❯ " : "  ", "cyan"],
    [`${step.number}`.padStart(3), isSelected ? "inverse" : "bold"],
    [`  ${about.filter(Boolean).join(", ")}  `, "dim"],
    [summary, undone ? "dim" : undefined],
  ];
}
