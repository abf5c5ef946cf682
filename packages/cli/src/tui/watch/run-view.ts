import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "@fabro/client";
import { headline, waitOf, workingStages } from "@fabro/format";
import type { Activity, JournalEvent, RunState, RunSummary, WatchedEvent } from "@fabro/protocol";
import { applyToActivity, isFinished, summaryOf } from "@fabro/protocol";
import type { Span } from "../../output.ts";
import { paragraph, type Row } from "../../views/cells.ts";
import { entryFor } from "../../views/entries.ts";
import { runningRows, SPINNER_MS } from "../../views/running-stages.ts";
import { Composer } from "../controls/composer.ts";
import { MAX_QUESTION_ROWS } from "../controls/picker.ts";
import { Questions } from "../controls/questions.ts";
import { Requests } from "../controls/requests.ts";
import { CancelQuestion, isStrayRepeat, pauseHint, togglePause } from "../controls/run-controls.ts";
import type { RunHandle } from "../controls/run-handle.ts";
import { StepPicker, UNDO_HINT } from "../controls/step-picker.ts";
import { printUnsent } from "../controls/unsent.ts";
import { footer, type Hint } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import { type Size, Terminal, type View } from "../terminal/terminal.ts";
import { openingLines, type Watcher, type WatchOptions } from "./watcher.ts";

/** If the run ends while the user is typing, wait this long for a pause, so that the rest does not reach the shell. */
const STILL_TYPING_MS = 1500;

/** In a shorter window, the composer is hidden while a question is being answered. */
const MIN_ROWS_FOR_BOTH = 20;

export interface RunActions {
  cancel(): void;
  detach(): void;
  /** What SIGINT would do. */
  interrupt(): void;
}

/** An attached run on a terminal. Finished output goes to the scrollback, and live output is redrawn below it. */
export class RunView implements View, Watcher {
  readonly #client: Client;
  readonly #run: RunSummary;
  readonly #options: WatchOptions;
  readonly #actions: RunActions;
  readonly #activity: Activity = new Map();
  readonly #requests = new Requests(() => this.#terminal.refresh());
  readonly #handle: RunHandle;
  readonly #composer: Composer;
  readonly #questions: Questions;
  readonly #terminal: Terminal;
  #state: RunState | undefined;
  #lastReply = "";
  #cancelQuestion: CancelQuestion | undefined;
  #stepPicker: StepPicker | undefined;
  #pressedAt = Number.NEGATIVE_INFINITY;

  constructor(client: Client, run: RunSummary, options: WatchOptions, actions: RunActions) {
    this.#client = client;
    this.#run = run;
    this.#options = options;
    this.#actions = actions;
    const handle = { client, requests: this.#requests, runId: run.run_id, state: () => this.#state };
    this.#handle = handle;
    this.#composer = new Composer(handle);
    this.#questions = new Questions(handle, (words) => this.#composer.adopt(words));
    this.#terminal = new Terminal(this, "inline");
  }

  show(event: WatchedEvent, state: RunState): void {
    if (event.seq !== undefined) this.#terminal.print(this.#rowsFor(event, state));
    applyToActivity(this.#activity, event);
  }

  update(state: RunState): void {
    this.#state = state;
    this.#questions.update();
    this.#terminal.refresh();
  }

  say(line: Span): void {
    this.#terminal.print([[line]]);
  }

  async close(): Promise<void> {
    const hasEnded = isFinished(this.#summary().status);
    while (hasEnded && this.#composer.draft !== "" && performance.now() - this.#pressedAt < STILL_TYPING_MS)
      await delay(this.#pressedAt + STILL_TYPING_MS - performance.now());
    await this.#requests.done();
    this.#terminal.close();
  }

  closed(): void {
    printUnsent(this.#composer, this.#questions, this.#summary());
  }

  press(key: Key): void {
    this.#pressedAt = performance.now();
    if (isStrayRepeat(key)) return;
    this.#requests.notice = undefined;
    if (key.name === "ctrl+d") this.#actions.detach();
    else if (this.#cancelQuestion) this.#decide(this.#cancelQuestion, key);
    else if (key.name === "ctrl+c" && this.#state?.cancelRequested) this.#actions.interrupt();
    else if (key.name === "ctrl+c") this.#cancelQuestion = new CancelQuestion(this.#summary());
    else if (key.name === "ctrl+p") togglePause(this.#client, this.#requests, this.#run.run_id);
    else if (this.#stepPicker) this.#stepPicker.press(key);
    else if (key.name === "ctrl+g") this.#pickStep();
    else if (this.#questions.haveFocus) this.#questions.press(key);
    else if (key.name === "ctrl+o") this.#questions.focus();
    else if (key.name === "escape") this.#composer.hold();
    else if (/^(?:up|down)$/.test(key.name) && this.#questions.areOpen && this.#composer.draft === "")
      this.#requests.notice = ["Press Ctrl-O first, to go to the question.", "yellow"];
    else this.#composer.press(key);
  }

  tickMs(): number {
    const state = this.#state;
    return state && workingStages(state).some((stage) => !waitOf(stage, state)) ? SPINNER_MS : 1000;
  }

  frame(size: Size): { top: Row[]; bottom: Row[] } {
    const { width, height } = size;
    const summary = this.#summary();
    if (this.#stepPicker && !this.#cancelQuestion) {
      const keys = [...this.#requests.rows(width), ...footer(this.#stepPicker.hints(), width)];
      return { top: [], bottom: [[], ...this.#stepPicker.rows({ width, height: height - keys.length - 2 }), ...keys] };
    }
    const hasFocus = !this.#cancelQuestion && !this.#questions.haveFocus;
    const composer = [...this.#composer.waitingRows(), ...this.#composer.rows(size, headline(summary), hasFocus)];
    const controls = [
      ...(this.#questions.haveFocus && height < MIN_ROWS_FOR_BOTH ? [] : composer),
      ...(this.#cancelQuestion ? [this.#cancelQuestion.row()] : this.#requests.rows(width)),
      ...footer(this.#hints(summary), width),
    ];
    const question = this.#questions.rows({ width, height: height - controls.length - 1 }, false);
    const room = { width, height: height - controls.length - question.length - 1 };
    const top = this.#state ? runningRows(this.#state, this.#activity, room, this.#composer.stage) : [];
    return { top, bottom: [[], ...question, ...controls] };
  }

  #summary(): RunSummary {
    return this.#state ? summaryOf(this.#state, null) : this.#run;
  }

  #pickStep(): void {
    this.#stepPicker = new StepPicker(this.#handle, () => {
      this.#stepPicker = undefined;
    });
  }

  #decide(question: CancelQuestion, key: Key): void {
    const answer = question.press(key);
    if (answer === undefined) return;
    this.#cancelQuestion = undefined;
    if (key.name === "ctrl+c") this.#actions.interrupt();
    else if (answer === "yes") this.#actions.cancel();
    else if (key.text !== "" && question.typed.toLowerCase() !== "n")
      this.#composer.press({ name: "text", text: question.typed });
  }

  #hints(summary: RunSummary): Hint[] {
    const detach: Hint = ["^D", "detach"];
    if (this.#cancelQuestion) {
      const [cancels, detaches] =
        this.#options.onInterrupt === "cancel" ? ["y Enter, ^C", "^D"] : ["y Enter", "^D, ^C"];
      return [
        [cancels, "cancel it"],
        [detaches, "detach, and let it run"],
        ["n", "go back"],
      ];
    }
    if (this.#questions.haveFocus) return [...this.#questions.hints(), detach, ["^C", "cancel"]];
    const answer: Hint[] = this.#questions.areOpen ? [["^O", "answer"]] : [];
    return [
      ...answer,
      ...this.#composer.hints(),
      ["Esc", "stop the agent"],
      ...(summary.workspace ? [UNDO_HINT] : []),
      pauseHint(summary),
      detach,
      ["^C", "cancel"],
    ];
  }

  #rowsFor(event: JournalEvent, state: RunState): Row[] {
    const { width } = this.#terminal.size;
    if (event.event === "run.created")
      return openingLines(this.#run, state, "Steer it by typing below, or from another terminal:").map((line) => [
        line,
      ]);
    if (event.event === "stage.completed") this.#lastReply = event.properties.response ?? this.#lastReply;
    if (event.event === "interview.started") {
      // Print the context in full to the scrollback, whatever the window's size. Skip the last reply, already there.
      const { question, context_display = "" } = event.properties;
      const asked = paragraph(["  "], [question], width);
      const context = context_display.replace(this.#lastReply, "").trim();
      return [
        ...(asked.length > MAX_QUESTION_ROWS ? asked : []),
        ...(context ? paragraph(["  │ ", "dim"], [context], width) : []),
      ];
    }
    return entryFor(event, state, this.#activity, this.#options.verbose === true)?.(width) ?? [];
  }
}
