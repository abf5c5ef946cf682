import type { HoldPort, StageSteers, SteerDelivery, Via } from "@fabro/agent";
import type { SteeringPort } from "@fabro/engine";
import type { Actor, Scope, Steer, SteerLedger, SteerRecord } from "@fabro/protocol";
import { awaitsUndo, parseStageSelector, pathOf, selectorMatches, steersDropped } from "@fabro/protocol";
import type { Holds } from "./holds.ts";
import { type RunView, until } from "./run-view.ts";

/**
 * Decides which steers go to which stages. Its state is the ledger, a fold over the journal:
 * each decision is an event, and `place` makes whatever decisions the ledger still lacks, also after a relaunch.
 */
export class SteeringHub implements SteeringPort {
  readonly #view: RunView;
  readonly #holds: Holds;
  readonly #ledger: SteerLedger;
  readonly #rounds = new Map<string, AbortController>();

  /** By stage, the steers that its external agent has been sent and has not confirmed. */
  readonly #offered = new Map<string, Set<string>>();

  constructor(view: RunView, holds: Holds) {
    this.#view = view;
    this.#holds = holds;
    this.#ledger = view.state.steers;
  }

  /** Queues each steer for the attached stages that it targets, or buffers it if there are none. */
  place(): void {
    const { state, emit } = this.#view;
    for (const steer of [...this.#ledger.unsettled]) {
      if (state.undos.get(steer.steer_id)?.refusal && !steer.dropped) emit(steersDropped([steer], "undo_refused"));
      if (awaitsUndo(state, steer.steer_id)) continue;
      const stages = [...this.#ledger.attached].filter((stageId) => this.#isFor(steer, stageId));
      for (const stageId of stages) this.#queue(steer, stageId);
      if (steer.queuedFor.size + steer.givenTo.length === 0 && !steer.buffered) this.#buffer(steer);
    }
    const maxWaiting = state.spec.settings.drop_oldest_past;
    if (maxWaiting === undefined) return;
    for (const stageId of this.#ledger.attached) this.#dropOverflow(this.#pendingFor(stageId), maxWaiting);
    this.#dropOverflow(
      [...this.#ledger.unsettled].filter(({ buffered }) => buffered),
      maxWaiting,
    );
  }

  /** Has no effect once any stage has the steer. The supervisor learns the outcome from the events. */
  withdraw(steerId: string, actor: Actor): void {
    const steer = this.#ledger.all.get(steerId);
    if (!steer || steer.dropped || steer.givenTo.length > 0) return;
    if (this.#isOffered(steer))
      return this.#view.emit({ event: "agent.steer.kept", properties: { steer_id: steerId } });
    this.#view.emit(steersDropped([{ ...steer, actor: steer.actor ?? actor }], "withdrawn"));
  }

  abortRound(stageId: string): void {
    this.#rounds.get(stageId)?.abort();
  }

  attach(stageId: string): StageSteers {
    if (!this.#ledger.attached.has(stageId)) {
      this.#view.emit({ ...this.#scopeOf(stageId), event: "agent.steering.attached", properties: {} });
    }
    if (!this.#rounds.has(stageId)) this.#rounds.set(stageId, new AbortController());
    this.place();
    // After a relaunch, tool calls that an interrupt was about to stop must not start.
    const isInterrupted = this.#pendingFor(stageId).some(({ kind }) => kind === "interrupt");
    if (isInterrupted || this.#view.state.stages.get(stageId)?.held) this.abortRound(stageId);

    const pendingNow = (): SteerRecord[] => this.#pendingFor(stageId).filter(({ kind }) => kind !== "follow_up");
    return {
      ...this.#deliveryOf(stageId),
      roundSignal: () => this.#rounds.get(stageId)?.signal ?? AbortSignal.abort(),
      ...this.#holds.holding(stageId),
      holdingFor: (subAgentId) => this.#holds.holding(stageId, subAgentId),
      whenPending: (signal) => until(this.#view, signal, () => pendingNow().length > 0),
      take: () => this.#give(pendingNow(), stageId),
      takeOrDetach: () => {
        const steers = pendingNow().length > 0 ? pendingNow() : this.#pendingFor(stageId);
        if (steers.length > 0) this.#give(steers, stageId);
        else this.detach(stageId);
        return steers.length > 0 ? "took" : "detached";
      },
    };
  }

  detach(stageId: string): void {
    this.#rounds.delete(stageId);
    this.#offered.delete(stageId);
    if (!this.#ledger.attached.has(stageId)) return;
    this.#view.emit({ ...this.#scopeOf(stageId), event: "agent.steering.detached", properties: {} });
    this.place();
  }

  history(stageId: string): SteerRecord[] {
    const { nodeId } = parseStageSelector(stageId);
    const concerns = ({ stage }: Steer): boolean => stage === undefined || parseStageSelector(stage).nodeId === nodeId;
    return [...this.#ledger.all.values()].filter(
      (steer) => steer.givenTo.length > 0 && concerns(steer) && !steer.queuedFor.has(stageId),
    );
  }

  isHeld(stageId: string): boolean {
    return this.#holds.isHeld(stageId);
  }

  whilePaused(signal: AbortSignal): Promise<void> {
    return this.#holds.holding().whileHeld(signal);
  }

  holding(stageId?: string, subAgentId?: string): HoldPort {
    return this.#holds.holding(stageId, subAgentId);
  }

  isCapReached(): boolean {
    return this.#holds.isCapReached();
  }

  #deliveryOf(stageId: string): SteerDelivery {
    const offered = new Set<string>();
    this.#offered.set(stageId, offered);
    const due = (withFollowUps: boolean): SteerRecord[] => {
      const pending = this.#pendingFor(stageId).filter(({ steer_id }) => !offered.has(steer_id));
      const now = pending.filter(({ kind }) => kind !== "follow_up");
      return now.length === 0 && withFollowUps ? pending : now;
    };
    const { changes } = this.#view;
    return {
      hasOffer: (withFollowUps) => due(withFollowUps).length > 0,
      offer: (withFollowUps) => {
        const steers = due(withFollowUps);
        for (const { steer_id } of steers) offered.add(steer_id);
        this.#renewRound(stageId);
        return steers;
      },
      confirm: (steers, via) => {
        for (const steer of this.#pendingFor(stageId))
          if (steers.some(({ steer_id }) => steer_id === steer.steer_id)) this.#inject(steer, stageId, via);
      },
      reclaim: () => offered.clear(),
      wouldHold: (unbilled) => this.#holds.wouldHold(stageId, unbilled),
      watch(listener, signal) {
        if (signal.aborted) return;
        changes.on("changed", listener);
        signal.addEventListener("abort", () => changes.off("changed", listener), { once: true });
      },
    };
  }

  /** An offered steer may already be in an external agent's history, so it is too late to drop it. */
  #isOffered({ steer_id }: Steer): boolean {
    return [...this.#offered.values()].some((offered) => offered.has(steer_id));
  }

  #isFor(steer: SteerRecord, stageId: string): boolean {
    if (steer.givenTo.includes(stageId) || steer.queuedFor.has(stageId)) return false;
    if (steer.stage !== undefined) return selectorMatches(steer.stage, stageId);
    const stage = this.#view.state.stages.get(stageId);
    return stage?.kind === "agent" && steer.awaitedBy.has(pathOf(stage.scope));
  }

  #pendingFor(stageId: string): SteerRecord[] {
    return [...this.#ledger.unsettled].filter(({ queuedFor }) => queuedFor.has(stageId));
  }

  #scopeOf(stageId: string): Scope | undefined {
    return this.#view.state.stages.get(stageId)?.scope;
  }

  #queue({ steer_id, kind, actor }: SteerRecord, stageId: string): void {
    this.#view.emit({ ...this.#scopeOf(stageId), actor, event: "agent.steer.queued", properties: { steer_id } });
    if (kind === "interrupt") this.abortRound(stageId);
  }

  #buffer({ steer_id, kind, actor }: SteerRecord): void {
    const properties = { steer_id, kind: kind === "interrupt" ? "append" : kind } as const;
    this.#view.emit({ actor, event: "agent.steer.buffered", properties });
  }

  #dropOverflow(waiting: readonly SteerRecord[], maxWaiting: number): void {
    for (const oldest of waiting.filter((steer) => !this.#isOffered(steer)).slice(0, -maxWaiting))
      this.#view.emit(steersDropped([oldest], "queue_full"));
  }

  #give(steers: readonly SteerRecord[], stageId: string): void {
    for (const steer of steers) this.#inject(steer, stageId);
    this.#renewRound(stageId);
  }

  #inject(
    { steer_id, text, kind, attachment, comments, images, actor }: SteerRecord,
    stageId: string,
    via?: Via,
  ): void {
    const { visit = 1 } = parseStageSelector(stageId);
    const properties = { steer_id, text, kind, attachment, comments, images, visit, via };
    this.#view.emit({ ...this.#scopeOf(stageId), actor, event: "agent.steering.injected", properties });
  }

  /** Replaces only an aborted controller: sub-agents outlast a round, and must still get the next interrupt. */
  #renewRound(stageId: string): void {
    if (this.#rounds.get(stageId)?.signal.aborted) this.#rounds.set(stageId, new AbortController());
  }
}
