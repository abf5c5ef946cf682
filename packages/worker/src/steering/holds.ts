import type { HoldPort, SteerDelivery } from "@fabro/agent";
import { addTokens, isBlocked, isContainer, passedCap, type StageState, undoOwedTo } from "@fabro/protocol";
import { type RunView, until } from "./run-view.ts";

/** `stageId` is "" for the engine between stages. `subAgentId` is "" for a stage's main agent. */
interface Waiter {
  stageId: string;
  subAgentId: string;
  isToSpend?: boolean;
}

/** Where the engine and its agents wait out a pause, a bare interrupt, an undo, a loop or a cap. */
export class Holds {
  readonly #view: RunView;
  readonly #waiting = new Set<Waiter>();

  constructor(view: RunView) {
    this.#view = view;
    view.changes.on("changed", () => this.#announcePause());
  }

  /** Without `stageId`, an interrupt or a loop in some stage does not hold the caller. */
  holding(stageId = "", subAgentId = ""): HoldPort {
    const { state } = this.#view;
    return {
      whileIdle: (waiting) => this.#during({ stageId, subAgentId }, waiting),
      whileHeld: async (signal, purpose) => {
        const isToSpend = purpose !== undefined;
        const isFree = (): boolean => !this.#isStopped(stageId) && !(isToSpend && passedCap(state.billing));
        if (!isFree()) await this.#during({ stageId, subAgentId, isToSpend }, until(this.#view, signal, isFree));
      },
    };
  }

  wouldHold(stageId: string, { tokens, usdNanos = 0 }: Parameters<SteerDelivery["wouldHold"]>[0]): boolean {
    const { total, caps } = this.#view.state.billing;
    const spent = { ...total, tokens: addTokens(total.tokens, tokens), usdNanos: total.usdNanos + usdNanos };
    return this.#isStopped(stageId) || passedCap({ total: spent, caps }) !== undefined;
  }

  isCapReached(): boolean {
    return passedCap(this.#view.state.billing) !== undefined;
  }

  isHeld(stageId: string): boolean {
    const { state } = this.#view;
    // A blocked run may be parked, and its clocks must stand still whether it is or not.
    return state.paused || isBlocked(state) || this.#allWait(stageId);
  }

  #isStopped(stageId: string): boolean {
    const { state } = this.#view;
    const isHeld = state.stages.get(stageId)?.held === true || undoOwedTo(state, stageId) !== undefined;
    return state.pauseRequested || state.paused || isHeld;
  }

  #allWait(stageId: string): boolean {
    const waiting = [...this.#waiting]
      .filter((waiter) => waiter.stageId === stageId)
      .map(({ subAgentId }) => subAgentId);
    return ["", ...(this.#view.state.stages.get(stageId)?.subAgents ?? [])].every((agent) => waiting.includes(agent));
  }

  async #during<Result>(waiter: Waiter, waiting: Promise<Result>): Promise<Result> {
    this.#waiting.add(waiter);
    try {
      this.#announcePause();
      return await waiting;
    } finally {
      this.#waiting.delete(waiter);
    }
  }

  /** Emits `run.paused` once every active stage has stopped working. */
  #announcePause(): void {
    const { state, emit } = this.#view;
    const cap = [...this.#waiting].some(({ isToSpend }) => isToSpend) ? passedCap(state.billing)?.message : undefined;
    if ((!state.pauseRequested && cap === undefined) || state.paused || state.endedAt !== undefined) return;
    const isIdle = ({ id, kind, status }: StageState): boolean =>
      this.#allWait(id) ||
      kind === "wait" ||
      status === "retrying" ||
      [...state.openQuestions].some(({ scope, callId }) => scope.stage_id === id && callId === undefined);
    const stages = [...state.activeStages].filter(({ kind }) => !isContainer(kind));
    if (stages.length + this.#waiting.size === 0 || !stages.every(isIdle)) return;
    emit({
      event: "run.paused",
      actor: (cap ?? state.loop) === undefined ? undefined : { kind: "system", system_kind: "engine" },
      properties: { cap },
    });
  }
}
