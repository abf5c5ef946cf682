// Binds the runs that an agent starts to the agent's own run: they spend its money, and pause and end with it.
import type { EventDraft, JournalEvent, RunSummary } from "@fabro/protocol";
import {
  endsRun,
  FabroError,
  isBill,
  isFinished,
  MAX_CHILD_DEPTH,
  MAX_CHILD_RUNS,
  messageOf,
  notice,
  passedCap,
  shortId,
} from "@fabro/protocol";
import PQueue from "p-queue";
import { control } from "../requests/controls.ts";
import type { Run } from "./run.ts";
import type { NewRun, RunStore } from "./run-store.ts";

const SYSTEM = { kind: "system", system_kind: "engine" } as const;

const boundTo = ({ parent }: Pick<RunSummary, "parent">): string | undefined =>
  parent?.depth ? parent.run_id : undefined;

function reasonToHold({ id, state, heldByParent }: Run): string | undefined {
  const name = `Run ${shortId(id)}, which started this one,`;
  const cap = passedCap(state.billing, name);
  const command = `To go on: fabro unpause ${shortId(id)}`;
  if (heldByParent) return heldByParent;
  if (cap) return `${cap.message} ${command} ${cap.flag}`;
  return state.pauseRequested ? `${name} is paused. ${command}` : undefined;
}

export class ChildRuns {
  readonly #store: RunStore;
  readonly #log: (message: string) => void;
  /** By child, its parent. A child is here from the moment that it is admitted. */
  readonly #parents = new Map<string, string>();
  /** Each child's last event that has been looked at for a bill. */
  readonly #read = new WeakMap<Run, number>();
  readonly #turns = new PQueue({ concurrency: 1, autoStart: false });

  constructor(store: RunStore, log: (message: string) => void) {
    this.#store = store;
    this.#log = log;
    store.on("creating", (run) => this.#admit(run));
    store.on("deleted", (id) => this.#parents.delete(id));
    store.on("opened", (run) => this.#watch(run));
  }

  /** Does what the last supervisor left undone. Call once the store is loaded. */
  catchUp(): void {
    for (const run of this.#store.summaries()) {
      const parent = boundTo(run);
      if (parent) this.#parents.set(run.run_id, parent);
      if (parent && (!isFinished(run.status) || this.#isLive(parent)))
        this.#inTurn(run.run_id, (child) => this.#follow(child));
    }
    this.#turns.start();
  }

  close(): Promise<void> {
    this.#turns.pause();
    return this.#turns.onPendingZero();
  }

  #isLive(runId: string): boolean {
    const run = this.#store.findSummary(runId);
    return run !== undefined && !isFinished(run.status);
  }

  #rootOf(runId: string): string {
    const parent = this.#parents.get(runId);
    return parent && this.#isLive(parent) ? this.#rootOf(parent) : runId;
  }

  /** A person is not held to the limits, as when they continue a child. */
  #admit({ runId, spec, actor }: NewRun): void {
    const parent = boundTo(spec);
    if (!parent) return;
    if (actor.kind === "agent" && actor.run_id) {
      if (!this.#isLive(parent)) throw new FabroError("wrong_run_state", `Run ${shortId(parent)} has ended.`);
      const root = this.#rootOf(parent);
      const count = [...this.#parents.keys()].filter((id) => id !== root && this.#descendsFrom(id, root)).length;
      if (count >= MAX_CHILD_RUNS || (spec.parent?.depth ?? 0) > MAX_CHILD_DEPTH)
        throw new FabroError(
          "too_many_runs",
          `A run and its children can start ${MAX_CHILD_RUNS} runs in all, ${MAX_CHILD_DEPTH} levels deep.`,
        );
    }
    this.#parents.set(runId, parent);
  }

  #descendsFrom(runId: string, ancestor: string): boolean {
    const parent = this.#parents.get(runId);
    return parent !== undefined && (parent === ancestor || this.#descendsFrom(parent, ancestor));
  }

  #watch(run: Run): void {
    const { spec } = run.state;
    if (boundTo(spec)) {
      const follow = (): void => this.#inTurn(run.id, (child) => this.#follow(child));
      run.on("events", (events) => events.some((event) => isBill(event) || event.event === "run.resumed") && follow());
      follow();
    }
    if (spec.settings.fabro_tools) run.on("events", (events) => this.#passOn(run, events));
  }

  #passOn({ id, state }: Run, events: readonly JournalEvent[]): void {
    const isUnpaused = events.some(({ event }) => event === "run.unpause.requested");
    const matters = (event: JournalEvent): boolean =>
      endsRun(event) ||
      /^run\.(?:pause|cancel)\.requested$/.test(event.event) ||
      (isBill(event) && passedCap(state.billing) !== undefined);
    if (!isUnpaused && !events.some(matters)) return;
    for (const [childId, parentId] of this.#parents) {
      if (parentId !== id || !this.#isLive(childId)) continue;
      this.#inTurn(childId, async (child) => {
        const wasHeld = child.heldByParent !== undefined;
        await this.#follow(child);
        const isFreed = isUnpaused && !child.heldByParent && (wasHeld || child.state.passedCap !== undefined);
        if (isFreed && !isFinished(child.state.phase)) await control(child, "unpause", SYSTEM, state.billing.caps);
      });
    }
  }

  /** Brings a child and its parent in line. Safe to repeat. */
  async #follow(child: Run): Promise<void> {
    const { state } = child;
    const summary = this.#store.findSummary(boundTo(state.spec) ?? "");
    const parent = summary && this.#isLive(summary.run_id) ? await this.#store.get(summary.run_id) : undefined;
    if (parent) await this.#bill(parent, child);
    await this.#hold(child, parent && reasonToHold(parent));
    // By the journal, since the parent may have gone on before this supervisor knew that the child was held.
    if (parent && state.isPausedByParent && !child.heldByParent)
      await control(child, "unpause", SYSTEM, parent.state.billing.caps);
    if (!summary || (parent && !parent.state.cancelRequested)) return;
    // A child that a person has resumed or continued since its parent ended is theirs.
    const isBound = (state.resumedAt ?? state.createdAt) <= (summary.end_time ?? new Date().toISOString());
    if (isBound && !isFinished(state.phase)) await control(child, "cancel", SYSTEM);
  }

  async #bill(parent: Run, child: Run): Promise<void> {
    const counted = parent.state.billing.childSeqs.get(child.id) ?? 0;
    const from = Math.max(counted, this.#read.get(child) ?? 0);
    const { lastSeq } = child.state;
    // What comes before its first worker is carried over from another run, which has been billed for it.
    let isOwn = from > 0;
    const bills: EventDraft[] = [];
    for await (const line of child.journal.linesFrom(from + 1)) {
      const event: JournalEvent = JSON.parse(line);
      if (event.seq > lastSeq) break;
      isOwn ||= event.event === "worker.started";
      if (!isOwn || !isBill(event)) continue;
      const { model, provider, billing, cost_usd_nanos, assumed_usd_nanos } = event.properties;
      const bill = { model, provider, billing, cost_usd_nanos, assumed_usd_nanos };
      bills.push({ event: "run.child.billed", properties: { ...bill, child_run_id: child.id, child_seq: event.seq } });
    }
    await parent.exclusively((append) => append(isFinished(parent.state.phase) ? [] : bills));
    if (isOwn) this.#read.set(child, lastSeq);
  }

  async #hold(child: Run, reason: string | undefined): Promise<void> {
    const { state } = child;
    const pause: EventDraft = { event: "run.pause.requested", actor: SYSTEM, properties: { action: "pause" } };
    const isChanged = child.heldByParent !== reason;
    child.heldByParent = reason;
    if (isChanged) child.emit("changed");
    if (reason === undefined) return;
    const drafts = [notice("warn", "held_by_parent", reason), pause];
    await child.exclusively((append) => append(isFinished(state.phase) || state.pauseRequested ? [] : drafts));
  }

  #inTurn(childId: string, work: (child: Run) => Promise<void>): void {
    this.#turns
      .add(async () => (this.#store.has(childId) ? work(await this.#store.get(childId)) : undefined))
      .catch((error: unknown) => this.#log(`Run ${childId}: ${messageOf(error)}`));
  }
}
