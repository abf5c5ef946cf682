import type { Client } from "@fabro/client";
import { byUrgency, DAY_MS, headline, nameOf, workingStages } from "@fabro/format";
import { isFinished, type RunSummary } from "@fabro/protocol";
import { printProgress } from "../../output.ts";
import type { Row } from "../../views/cells.ts";
import { Requests } from "../controls/requests.ts";
import { CancelQuestion, isStrayRepeat, pauseHint, togglePause } from "../controls/run-controls.ts";
import { StepPicker, UNDO_HINT } from "../controls/step-picker.ts";
import { printUnsent } from "../controls/unsent.ts";
import { footer, type Hint, rule } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import { type Size, Terminal, type View } from "../terminal/terminal.ts";
import { aboutRun, fleetList, headerOf } from "./fleet.ts";
import { type List, stepOf } from "./list.ts";
import { OpenRun } from "./open-run.ts";
import { peek, type StageItem, stageList, stagesOf } from "./stages.ts";

type Level =
  | { kind: "fleet" }
  | { kind: "stages"; run: OpenRun; list: List<StageItem> }
  | { kind: "peek"; run: OpenRun; list: List<StageItem>; stageId: string; back: number };

/** A dialog keeps its own run, so that reordering the list can never point it at a different one. */
type Dialog =
  | { kind: "steer"; run: OpenRun }
  /** `early` holds the keys that come while the journal is still being read. */
  | { kind: "answer"; run: OpenRun; early?: Key[] }
  | { kind: "undo"; run: OpenRun; picker: StepPicker }
  | { kind: "cancel"; question: CancelQuestion };

const CLOCK_MS = 1000;

/** The fleet, a run's stages, or one stage; and over any of them a dialog that acts on a run. */
export class TopView implements View {
  readonly #client: Client;
  readonly #quit: () => void;
  readonly #requests = new Requests(() => this.#terminal.refresh());
  readonly #fleet = fleetList();
  /** The run in view, and those with a draft. */
  readonly #opened = new Map<string, OpenRun>();
  readonly #terminal: Terminal;
  #header = headerOf([]);
  #hasUnfinished = false;
  #level: Level = { kind: "fleet" };
  #dialog: Dialog | undefined;

  constructor(client: Client, quit: () => void) {
    this.#client = client;
    this.#quit = quit;
    this.#terminal = new Terminal(this, "full");
  }

  update(runs: ReadonlyMap<string, RunSummary>): void {
    const since = new Date(Date.now() - DAY_MS).toISOString();
    const sorted = byUrgency(runs.values()).filter(({ end_time }) => (end_time ?? since) >= since);
    this.#fleet.set(sorted);
    this.#header = headerOf(sorted);
    this.#hasUnfinished = sorted.some(({ status }) => !isFinished(status));
    const run = this.#runInView();
    const summary = run && runs.get(run.runId);
    if (summary && summary !== run.summary) run.follow(summary);
    this.#terminal.refresh();
  }

  async close(): Promise<void> {
    await this.#requests.done();
    this.#terminal.close();
  }

  closed(): void {
    for (const { composer, questions, summary } of this.#opened.values()) printUnsent(composer, questions, summary);
    if (this.#requests.areUnderWay) printProgress("The supervisor has not confirmed your last request.", "red");
  }

  tickMs(): number | undefined {
    return this.#hasUnfinished ? CLOCK_MS : undefined;
  }

  press(key: Key): void {
    if (this.#dialog && isStrayRepeat(key)) return;
    this.#requests.notice = undefined;
    if (key.name === "ctrl+c" || key.name === "ctrl+d") return this.#quit();
    if (this.#dialog) this.#pressInDialog(this.#dialog, key);
    else if (!this.#act(key)) this.#navigate(this.#level, key);
    this.#closeUnseen();
  }

  frame(size: Size): { top: Row[]; bottom: Row[] } {
    const { width, height } = size;
    const level = this.#level;
    if (level.kind !== "fleet") this.#listStages(level);
    const header = this.#header(width);
    const keys = [...this.#requests.rows(width), ...footer(this.#hints(), width)];
    const bottom = [...this.#dialogRows({ width, height: height - header.length - keys.length - 2 }), ...keys];
    const room = { width, height: Math.max(0, height - header.length - bottom.length - 1) };
    return { top: [...header, ...this.#levelRows(level, room).slice(0, room.height + 1)], bottom };
  }

  #runInView(): OpenRun | undefined {
    if (this.#dialog && "run" in this.#dialog) return this.#dialog.run;
    return this.#level.kind === "fleet" ? undefined : this.#level.run;
  }

  #subject(): RunSummary | undefined {
    return this.#level.kind === "fleet" ? this.#fleet.selected : this.#level.run.summary;
  }

  #open(summary: RunSummary): OpenRun {
    const run =
      this.#opened.get(summary.run_id) ??
      new OpenRun(this.#client, this.#requests, summary, () => this.#onRunChange(run));
    this.#opened.set(run.runId, run);
    run.follow(summary);
    return run;
  }

  #onRunChange(run: OpenRun): void {
    const dialog = this.#dialog;
    if (dialog?.kind === "answer" && dialog.run === run && run.state()) {
      if (dialog.early) run.questions.focus();
      // An Enter that came before the question was shown does not answer it.
      const early = (dialog.early ?? []).filter(({ name }) => name !== "return");
      const typed = early.map(({ text }) => text).join("");
      if (run.questions.haveFocus) for (const key of early) run.questions.press(key);
      else if (typed !== "") run.composer.adopt(typed);
      dialog.early = undefined;
      // Words typed for a question that has closed are in the composer now.
      if (!run.questions.haveFocus) this.#dialog = run.composer.isEmpty ? undefined : { kind: "steer", run };
    }
    this.#terminal.refresh();
  }

  #closeUnseen(): void {
    for (const run of this.#opened.values()) {
      if (run === this.#runInView()) continue;
      run.stop();
      // A steer that is being withdrawn will come back as a draft.
      if (!run.hasUnsent && !this.#requests.areUnderWay) this.#opened.delete(run.runId);
    }
  }

  /** Handles the keys that mean the same at every level. Returns whether `key` was one of them. */
  #act({ name }: Key): boolean {
    const summary = this.#subject();
    if (!summary || !["ctrl+s", "ctrl+o", "ctrl+p", "ctrl+k", "ctrl+g"].includes(name)) return false;
    if (name === "ctrl+g") this.#pickStep(this.#open(summary));
    else if (isFinished(summary.status))
      this.#requests.notice = [`It is too late: ${nameOf(summary)} has ended.`, "yellow"];
    else if (name === "ctrl+p") togglePause(this.#client, this.#requests, summary.run_id);
    else if (name === "ctrl+k") this.#dialog = { kind: "cancel", question: new CancelQuestion(summary) };
    else if (name === "ctrl+s") this.#steer(this.#open(summary));
    else if (summary.open_questions.length === 0)
      this.#requests.notice = [`No question is open in ${nameOf(summary)}.`, "yellow"];
    else {
      const run = this.#open(summary);
      this.#dialog = { kind: "answer", run, early: [] };
      this.#onRunChange(run);
    }
    return true;
  }

  #steer(run: OpenRun): void {
    if (this.#level.kind === "peek") run.composer.stage = this.#level.stageId;
    else if (run.composer.isEmpty) run.composer.stage = undefined;
    this.#dialog = { kind: "steer", run };
  }

  #pickStep(run: OpenRun): void {
    const picker = new StepPicker(run, (receipt) => {
      if (this.#dialog?.kind !== "undo" || this.#dialog.picker !== picker) return;
      this.#dialog = undefined;
      if (receipt?.new_run_id === undefined) return receipt && this.#steer(run);
      const { new_run_id } = receipt;
      this.#level = { kind: "fleet" };
      this.#requests.add(async () => this.#steer(this.#open(await this.#client.summary(new_run_id))));
    });
    this.#dialog = { kind: "undo", run, picker };
  }

  #pressInDialog(dialog: Dialog, key: Key): void {
    if (dialog.kind === "undo") return dialog.picker.press(key);
    if (key.name === "escape") this.#dialog = undefined;
    if (dialog.kind === "steer") dialog.run.composer.press(key);
    else if (dialog.kind === "answer") dialog.early?.push(key) ?? dialog.run.questions.press(key);
    else {
      const answer = dialog.question.press(key);
      if (answer !== undefined) this.#dialog = undefined;
      if (answer === "yes") this.#requests.add(() => this.#client.control(dialog.question.run.run_id, "cancel"));
    }
  }

  #navigate(level: Level, key: Key): void {
    const goesIn = key.name === "return" || key.name === "right";
    if (level.kind === "fleet") {
      const { selected } = this.#fleet;
      if (goesIn && selected) this.#level = { kind: "stages", run: this.#open(selected), list: stageList() };
      else this.#fleet.press(key);
    } else if (level.kind === "stages") {
      this.#listStages(level);
      const { run, list } = level;
      if (goesIn && list.selected) this.#level = { kind: "peek", run, list, stageId: list.selected.stage.id, back: 0 };
      else if (key.name === "left" || (key.name === "escape" && list.filter === "")) this.#level = { kind: "fleet" };
      else list.press(key);
    } else if (key.name === "escape" || key.name === "left") {
      this.#level = { kind: "stages", run: level.run, list: level.list };
    } else if (key.text !== "") {
      this.#steer(level.run);
      level.run.composer.press(key);
    } else {
      level.back = Math.max(0, level.back - (stepOf(key, Math.floor(this.#terminal.size.height / 2)) ?? 0));
    }
  }

  #listStages({ run, list }: Exclude<Level, { kind: "fleet" }>): void {
    const items = stagesOf(run);
    const [working] = items[0] ? workingStages(items[0].state) : [];
    list.set(items, items.find(({ stage }) => stage === working) ?? items.at(-1));
  }

  #levelRows(level: Level, size: Size): Row[] {
    if (level.kind === "fleet") {
      const rows = this.#fleet.rows(size, "No runs. Start one with: fabro run WORKFLOW");
      return [rule(size.width, [["runs", "bold"]], this.#fleet.position()), ...rows];
    }
    const title = headline(level.run.summary);
    if (level.kind === "stages") {
      const rows = level.list.rows(
        size,
        level.run.state() || level.run.summary.status.kind === "dead" ? "No stage to show." : "Reading the journal.",
      );
      return [rule(size.width, title, level.list.position()), ...rows];
    }
    const item = stagesOf(level.run).find(({ stage }) => stage.id === level.stageId);
    const { rows, back } = item ? peek(item, size, level.back) : { rows: [], back: 0 };
    level.back = back;
    return [rule(size.width, title, back > 0 ? [[`${back} rows back`, "bold"]] : []), ...rows];
  }

  #dialogRows(size: Size): Row[] {
    const dialog = this.#dialog;
    const subject = this.#subject();
    if (!dialog) return [rule(size.width), ...(subject ? [aboutRun(subject)] : [])];
    if (dialog.kind === "cancel") return [rule(size.width), dialog.question.row()];
    if (dialog.kind === "undo") return dialog.picker.rows(size);
    const { composer, questions, summary } = dialog.run;
    const title: Row = [[`${dialog.kind === "steer" ? "Steer" : "Answer"} ${nameOf(summary)}`, "bold"]];
    if (dialog.kind === "steer") return [...composer.waitingRows(), ...composer.rows(size, title, true)];
    return [rule(size.width, title), ...questions.rows({ ...size, height: size.height - 1 }, true)];
  }

  #hints(): Hint[] {
    const dialog = this.#dialog;
    if (dialog?.kind === "cancel")
      return [
        ["y Enter", "cancel it"],
        ["n", "go back"],
      ];
    if (dialog?.kind === "undo") return dialog.picker.hints();
    if (dialog)
      return dialog.kind === "answer"
        ? dialog.run.questions.hints()
        : [...dialog.run.composer.hints(), ["Esc", "close"]];
    const subject = this.#subject();
    const answer: Hint[] = subject?.open_questions.length ? [["^O", "answer"]] : [];
    const actions: Hint[] =
      subject && !isFinished(subject.status) ? [["^S", "steer"], ...answer, pauseHint(subject), ["^K", "cancel"]] : [];
    return [...MOVES[this.#level.kind], ...actions, ...(subject?.workspace ? [UNDO_HINT] : []), ["^C", "quit"]];
  }
}

const MOVES: Record<Level["kind"], Hint[]> = {
  fleet: [
    ["Enter", "open"],
    ["a-z", "filter"],
  ],
  stages: [
    ["Enter", "peek"],
    ["Esc", "back"],
    ["a-z", "filter"],
  ],
  peek: [
    ["↑↓", "scroll"],
    ["Esc", "back"],
  ],
};
