import { isContainer } from "@fabro/protocol/graph";
import type { StageState } from "@fabro/protocol/run-state";
import { isBlocked } from "@fabro/protocol/status";
import { type RunView, until } from "./run-view.ts";

/** Where the engine and its agents wait out a pause or a bare interrupt. */
export class Holds {
  readonly #view: RunView;
  /** The stage of each waiter, or nothing for one between stages. */
  readonly #waiting = new Set<{ stageId: string }>();

  constructor(view: RunView) {
    this.#view = view;
    view.changes.on("changed", () => this.#announcePause());
  }

  /** Without a stage, only a pause holds. */
  async wait(signal: AbortSignal, stageId = ""): Promise<void> {
    const { state } = this.#view;
    const isFree = (): boolean => !state.pauseRequested && !state.stages.get(stageId)?.held;
    if (isFree()) return;
    const waiter = { stageId };
    this.#waiting.add(waiter);
    try {
      this.#announcePause();
      await until(this.#view, signal, isFree);
    } finally {
      this.#waiting.delete(waiter);
    }
  }

  isHeld(stageId: string): boolean {
    const { state } = this.#view;
    // A blocked run may be parked, and its clocks must stand still whether it is or not.
    return state.paused || isBlocked(state) || [...this.#waiting].some((waiter) => waiter.stageId === stageId);
  }

  /** Says `run.paused` once nothing is at work any more. */
  #announcePause(): void {
    const { state, emit } = this.#view;
    if (!state.pauseRequested || state.paused) return;
    const isAtRest = ({ id, kind, status }: StageState): boolean =>
      this.isHeld(id) ||
      kind === "wait" ||
      status === "retrying" ||
      [...state.openQuestions].some(({ scope }) => scope.stage_id === id);
    const stages = [...state.activeStages].filter(({ kind }) => !isContainer(kind));
    if (stages.length + this.#waiting.size > 0 && stages.every(isAtRest)) emit({ event: "run.paused", properties: {} });
  }
}
