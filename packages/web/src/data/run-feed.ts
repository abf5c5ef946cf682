import { linesFor, type Span } from "@fabro/format";
import type { Activity, JournalEvent, OpenCall, RunDetail, RunState, StepState, WatchedEvent } from "@fabro/protocol";
import { applyEvent, applyToActivity, callOf, initialRunState, isFinished } from "@fabro/protocol";
import { Changes } from "./changes.ts";
import { client, type Feed } from "./connection.ts";

/** One transcript item: an event with its own view, a finished tool call, or text lines for any other event. */
export interface Entry {
  event: JournalEvent;
  call?: OpenCall;
  lines?: Span[];
  /** The step that it belongs to. */
  step?: StepState;
  startsStep?: boolean;
}

const WITH_A_VIEW = new Set([
  "stage.prompt",
  "agent.message",
  "agent.steering.injected",
  "command.completed",
  "interview.started",
]);
const SHOWN_ELSEWHERE = /^(?:stage\.started|run\.steer|agent\.steer\.|agent\.tool\.started)/;
const PART_OF_A_STEP = /^(?:agent\.message|agent\.tool\.completed|command\.\w+)$/;
const CHANGES_DETAIL = /^(?:workspace\.ready|run\.(?:completed|failed|resumed|described)|pull_request\.)/;

export const edgeKey = (from: string, to: string): string => JSON.stringify([from, to]);

/** A run, folded from its first event on. */
export class RunFeed implements Feed {
  readonly runId: string;
  readonly changes = new Changes();
  /** Separate from `changes`, because streamed text changes far more often and few views show it. */
  readonly liveChanges = new Changes();
  readonly activity: Activity = new Map();
  /** By stage id. Entries that belong to no stage are under "". */
  readonly entries = new Map<string, Entry[]>();
  /** By steer, the stages that were to get it, whether or not they did. */
  readonly steerTargets = new Map<string, Set<string>>();
  /** By `edgeKey`. */
  readonly edgesTaken = new Set<string>();
  detail: RunDetail | undefined;
  error: unknown;
  readonly #onEvent: (event: JournalEvent, state: RunState) => void;
  #state: RunState | undefined;
  #replaysTo: number | undefined;

  /** `onEvent` is called once for each event that happens after the feed is first opened. */
  constructor(runId: string, onEvent: (event: JournalEvent, state: RunState) => void) {
    this.runId = runId;
    this.#onEvent = onEvent;
  }

  /** Undefined until the journal has been replayed. */
  get state(): RunState | undefined {
    return this.#state && this.#state.lastSeq >= (this.#replaysTo ?? 0) ? this.#state : undefined;
  }

  async follow(signal: AbortSignal): Promise<void> {
    for (;;) {
      const { last_seq } = await this.#readDetail();
      this.#replaysTo ??= last_seq;
      const sinceSeq = (this.#state?.lastSeq ?? 0) + 1;
      for await (const event of client.follow(this.runId, { sinceSeq, live: true, activity: true, signal })) {
        signal.throwIfAborted();
        this.#apply(event);
      }
      let [wasListed, knownForks] = [true, 0];
      // An ended run can be resumed, and only the fleet stream reports that.
      for await (const runs of client.fleet({ endedSince: new Date(this.#state?.endedAt ?? 0), signal })) {
        const run = runs.get(this.runId);
        // The run was archived or deleted. If it was deleted, reading it throws.
        const hasLeft = !run && wasListed;
        // One of them may continue this run.
        const forks = [...runs.values()].filter(({ forked_from }) => forked_from === this.runId).length;
        const detail = hasLeft || forks !== knownForks ? await this.#readDetail() : undefined;
        [wasListed, knownForks] = [run !== undefined, forks];
        if (detail && detail.last_seq > (this.#state?.lastSeq ?? 0)) break;
        if (run && (run.last_seq > (this.#state?.lastSeq ?? 0) || !isFinished(run.status))) break;
      }
    }
  }

  fail(error: unknown): void {
    this.error = error;
    this.changes.announce();
  }

  /** The pull request and Ask Fabro's availability can change without an event. */
  readonly refreshDetail = (): void => void this.#readDetail().catch(() => {});

  async #readDetail(): Promise<RunDetail> {
    const detail = await client.summary(this.runId);
    this.detail = detail;
    this.error = undefined;
    this.changes.announce();
    return detail;
  }

  #apply(event: WatchedEvent): void {
    if (event.seq !== undefined) this.#fold(event);
    applyToActivity(this.activity, event);
    if (this.state) (event.seq === undefined ? this.liveChanges : this.changes).announce();
  }

  #fold(event: JournalEvent): void {
    if (this.#state) applyEvent(this.#state, event);
    else this.#state = initialRunState(event);
    this.#trace(event, this.#state);
    const entry = this.#entryFor(event, this.#state);
    const entries = this.entries.get(event.stage_id ?? "") ?? [];
    if (entry && PART_OF_A_STEP.test(event.event)) {
      entry.step = this.#state.stages.get(event.stage_id ?? "")?.steps.at(-1);
      entry.startsStep = entry.step !== entries.findLast(({ step }) => step)?.step;
    }
    if (entry && entries.push(entry) === 1) this.entries.set(event.stage_id ?? "", entries);
    if (event.seq <= (this.#replaysTo ?? 0)) return;
    this.#onEvent(event, this.#state);
    if (CHANGES_DETAIL.test(event.event)) this.refreshDetail();
  }

  #trace(event: JournalEvent, { stages }: RunState): void {
    if (event.event === "edge.selected") {
      this.edgesTaken.add(edgeKey(event.properties.from_node, event.properties.to_node));
    } else if (event.event === "stage.started") {
      // A branch's first edge is taken without being selected. For a later stage the graph has no such edge.
      const fanOut = stages.get(event.parallel_group_id ?? "");
      if (fanOut) this.edgesTaken.add(edgeKey(fanOut.nodeId, event.node_id ?? ""));
    } else if (event.event === "agent.steer.queued") {
      const { steer_id } = event.properties;
      this.steerTargets.set(steer_id, (this.steerTargets.get(steer_id) ?? new Set<string>()).add(event.stage_id ?? ""));
    }
  }

  #entryFor(event: JournalEvent, state: RunState): Entry | undefined {
    if (event.event === "agent.tool.completed") return { event, call: callOf(this.activity, event) };
    if (event.event === "interview.started" && event.properties.question === event.node_label) return undefined;
    if (WITH_A_VIEW.has(event.event)) return event.parent_session_id === undefined ? { event } : undefined;
    const lines = SHOWN_ELSEWHERE.test(event.event) ? [] : linesFor(event, state, false);
    return lines.length > 0 ? { event, lines } : undefined;
  }
}
