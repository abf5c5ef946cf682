import { type RunView, until } from "./run-view.ts";

/** Where the engine and its agents wait out a pause or a bare interrupt. */
export class Holds {
  readonly #view: RunView;
  #waiting = 0;

  constructor(view: RunView) {
    this.#view = view;
  }

  /** Without a stage, only a pause holds. */
  async wait(signal: AbortSignal, stageId = ""): Promise<void> {
    const { state } = this.#view;
    const isFree = (): boolean => !state.pauseRequested && !state.stages.get(stageId)?.held;
    if (isFree()) return;
    this.#waiting++;
    try {
      this.announcePause();
      await until(this.#view, signal, isFree);
    } finally {
      this.#waiting--;
    }
  }

  /** Says `run.paused` once nothing is at work any more. */
  announcePause(): void {
    const { state, emit } = this.#view;
    if (state.pauseRequested && !state.paused && this.#waiting > 0) emit({ event: "run.paused", properties: {} });
  }
}
