import { isInBackground } from "@fabro/system";
import { onExit } from "signal-exit";
import { styled } from "../../output.ts";
import { clip, oneLine, type Row } from "../../views/cells.ts";
import { type Key, readKeys } from "./keys.ts";

export interface Size {
  width: number;
  height: number;
}

export interface View {
  /** Blank rows go between the two parts. If they are too tall, the first rows are lost. */
  frame(size: Size): { top: Row[]; bottom: Row[] };
  press(key: Key): void;
  /** How soon to redraw even without an event, as for a clock or a spinner. */
  tickMs(): number | undefined;
  /** Called once the terminal is restored, by `close` or at process exit. */
  closed(): void;
}

const CSI = "\x1b[";
const modes = (state: "h" | "l", ...numbers: number[]): string =>
  numbers.map((mode) => `${CSI}?${mode}${state}`).join("");
const [AUTOWRAP, CURSOR, ALTERNATE_SCREEN, BRACKETED_PASTE, SYNCHRONIZED] = [7, 25, 1049, 2004, 2026];
/** From the second column, since tmux copies the screen into its history when it is erased from the top left corner. */
const ERASE_ALL = `\r${CSI}C${CSI}J\r${CSI}2K`;
/** Events are drawn at most this often. Keys are drawn at once. */
const FRAME_MS = 33;

/**
 * The only writer of control codes. It draws a view below the scrollback, or on the whole screen.
 * The cursor is hidden and rests on the view's first row: from there the view can be erased however a resize rewraps it.
 */
export class Terminal {
  readonly #output = process.stderr;
  readonly #view: View;
  readonly #isFullScreen: boolean;
  readonly #stopWatchingExit: () => void;
  #stopKeys: (() => void) | undefined;
  #drawn: string[] = [];
  #scrollback: Row[] = [];
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Number.POSITIVE_INFINITY;
  #drawnAt = 0;

  constructor(view: View, mode: "inline" | "full") {
    this.#view = view;
    this.#isFullScreen = mode === "full";
    this.#stopWatchingExit = onExit(() => this.close());
    // A terminal that is gone can be neither read nor restored, and its SIGHUP ends the process.
    process.stdin.on("error", () => {});
    this.#output.on("resize", this.#redraw);
    process.on("SIGTSTP", this.#suspend).on("SIGCONT", this.#enter);
    this.#enter();
  }

  get size(): Size {
    return { width: this.#output.columns || 80, height: this.#output.rows || 24 };
  }

  /** Adds rows to the scrollback. The terminal wraps long ones itself, so that they can be copied as one line. */
  print(rows: readonly Row[]): void {
    for (const row of rows) this.#scrollback.push(row);
    this.refresh();
  }

  refresh(): void {
    this.#drawIn(this.#drawnAt + FRAME_MS - performance.now());
  }

  close(): void {
    this.#leave();
    this.#stopWatchingExit();
    this.#output.off("resize", this.#redraw);
    process.off("SIGTSTP", this.#suspend).off("SIGCONT", this.#enter);
    this.#view.closed();
  }

  readonly #enter = (): void => {
    if (this.#stopKeys || isInBackground()) return;
    process.stdin.setRawMode(true);
    this.#output.write(
      (this.#isFullScreen ? `${modes("h", ALTERNATE_SCREEN)}${CSI}H` : "") +
        modes("h", BRACKETED_PASTE) +
        modes("l", CURSOR),
    );
    this.#stopKeys = readKeys((key) => {
      if (key.name === "ctrl+z") process.kill(0, "SIGTSTP");
      else if (key.name === "ctrl+l") this.#redraw();
      else this.#view.press(key);
      this.#drawIn(0);
    });
    this.#drawIn(0);
  };

  #leave(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Number.POSITIVE_INFINITY;
    if (!this.#stopKeys) return void this.#output.write(this.#takeScrollback());
    this.#stopKeys();
    this.#stopKeys = undefined;
    this.#drawn = [];
    const screen = this.#isFullScreen ? modes("l", ALTERNATE_SCREEN) : ERASE_ALL;
    this.#output.write(screen + modes("l", BRACKETED_PASTE) + modes("h", CURSOR) + this.#takeScrollback());
    process.stdin.setRawMode(false);
  }

  readonly #suspend = (): void => {
    this.#leave();
    // With no listener, SIGTSTP stops the process, unless there is no shell to continue it.
    process.off("SIGTSTP", this.#suspend).kill(process.pid, "SIGTSTP");
    process.on("SIGTSTP", this.#suspend);
    this.#enter();
  };

  readonly #redraw = (): void => {
    this.#drawn = [];
    this.#drawIn(0);
  };

  #drawIn(ms: number): void {
    const dueAt = performance.now() + ms;
    if (dueAt >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = dueAt;
    this.#timer = setTimeout(() => this.#draw(), Math.max(0, ms));
  }

  #textOf(row: Row): string {
    return row.map(([text, style]) => styled(style, oneLine(text), this.#output)).join("");
  }

  #takeScrollback(): string {
    return this.#scrollback
      .splice(0)
      .map((row) => `${this.#textOf(row)}\r\n`)
      .join("");
  }

  #draw(): void {
    this.#dueAt = Number.POSITIVE_INFINITY;
    // A background process draws no view, but still prints scrollback lines.
    if (!this.#stopKeys) return void this.#output.write(this.#takeScrollback());
    const { width, height } = this.size;
    const { top, bottom } = this.#view.frame({ width, height });
    // The view shrinks only by as many rows as the scrollback gains, so that its bottom rows do not move.
    const least = this.#isFullScreen ? height : this.#drawn.length - this.#scrollback.length;
    const blank = Array.from({ length: least - top.length - bottom.length }, (): Row => []);
    const rows = [...top, ...blank, ...bottom].slice(-height).map((row) => this.#textOf(clip(row, width)));

    const isFullRedraw = this.#scrollback.length > 0 || this.#drawn.length === 0 || rows.length < this.#drawn.length;
    const changes = rows.map((row, index) => (isFullRedraw || row !== this.#drawn[index] ? `${CSI}2K${row}` : ""));
    if (changes.some(Boolean)) {
      const before = isFullRedraw ? (this.#isFullScreen ? `${CSI}H` : "") + ERASE_ALL + this.#takeScrollback() : "";
      const back = rows.length > 1 ? `\r${CSI}${rows.length - 1}A` : "\r";
      // Without autowrap, a character that the terminal draws wider than we count it cannot add a row.
      const body = modes("l", AUTOWRAP) + changes.join("\r\n") + back + modes("h", AUTOWRAP);
      this.#output.write(modes("h", SYNCHRONIZED) + before + body + modes("l", SYNCHRONIZED));
    }
    this.#drawn = rows;
    this.#drawnAt = performance.now();
    const tickMs = this.#view.tickMs();
    if (tickMs !== undefined) this.#drawIn(tickMs - (Date.now() % tickMs));
  }
}
