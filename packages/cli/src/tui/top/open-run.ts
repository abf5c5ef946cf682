import type { Client } from "@fabro/client";
import { linesFor } from "@fabro/format";
import type { Activity, RunState, RunSummary, WatchedEvent } from "@fabro/protocol";
import { applyEvent, applyToActivity, initialRunState, messageOf } from "@fabro/protocol";
import { type Entry, entryFor } from "../../views/entries.ts";
import { Composer } from "../controls/composer.ts";
import { Questions } from "../controls/questions.ts";
import type { Requests } from "../controls/requests.ts";
import type { RunHandle } from "../controls/run-handle.ts";
import { Throughput } from "./throughput.ts";

/** For each stage. `fabro attach` shows them all. */
const MAX_ENTRIES = 500;
const RECEIPTS = new Set(["agent.steering.injected", "agent.steer.dropped", "interview.completed"]);

/** A run opened in `top`. Its events are followed only while it is in view, resuming from the last one seen. */
export class OpenRun implements RunHandle {
  readonly client: Client;
  readonly requests: Requests;
  readonly runId: string;
  readonly composer = new Composer(this);
  readonly questions = new Questions(this, (words) => this.composer.adopt(words));
  readonly activity: Activity = new Map();
  readonly entries = new Map<string, Entry[]>();
  readonly throughput = new Map<string, Throughput>();
  summary: RunSummary;
  readonly #onChange: () => void;
  #state: RunState | undefined;
  #replaysTo = 0;
  #following: AbortController | undefined;

  constructor(client: Client, requests: Requests, summary: RunSummary, onChange: () => void) {
    this.client = client;
    this.requests = requests;
    this.runId = summary.run_id;
    this.summary = summary;
    this.#onChange = onChange;
  }

  get hasUnsent(): boolean {
    return this.composer.unsent.length + this.questions.unsent.length > 0;
  }

  state(): RunState | undefined {
    return this.#state && this.#state.lastSeq >= this.#replaysTo ? this.#state : undefined;
  }

  /** Call with each new summary too, since a run that has ended can be resumed. */
  follow(summary: RunSummary): void {
    this.summary = summary;
    if (this.#following) return;
    const following = new AbortController();
    this.#following = following;
    this.#replaysTo = summary.last_seq;
    void this.#read(following.signal)
      .catch((error: unknown) => {
        if (!following.signal.aborted) this.requests.notice = [messageOf(error), "red"];
      })
      .finally(() => {
        if (this.#following === following) this.#following = undefined;
        this.#onChange();
      });
  }

  stop(): void {
    this.#following?.abort();
    this.#following = undefined;
  }

  async #read(signal: AbortSignal): Promise<void> {
    const sinceSeq = (this.#state?.lastSeq ?? 0) + 1;
    for await (const event of this.client.follow(this.runId, { sinceSeq, live: true, activity: true, signal })) {
      if (signal.aborted) return;
      this.#apply(event);
      this.questions.update();
      this.#onChange();
    }
  }

  #apply(event: WatchedEvent): void {
    const stage = event.stage_id ?? "";
    if (event.seq !== undefined) {
      if (this.#state) applyEvent(this.#state, event);
      else this.#state = initialRunState(event);
      const entry = entryFor(event, this.#state, this.activity, false);
      if (entry) this.entries.set(stage, [...(this.entries.get(stage) ?? []).slice(1 - MAX_ENTRIES), memoized(entry)]);
      const [receipt] =
        event.seq > this.#replaysTo && RECEIPTS.has(event.event) ? linesFor(event, this.#state, false) : [];
      if (receipt && this.requests.notice?.[1] !== "red") this.requests.notice = [receipt[0].trim(), receipt[1]];
    } else if ("delta" in event.properties) {
      const throughput = this.throughput.get(stage) ?? new Throughput();
      this.throughput.set(stage, throughput);
      throughput.add(event.properties.delta.length, Date.now());
    }
    applyToActivity(this.activity, event);
  }
}

function memoized(entry: Entry): Entry {
  let last: { width: number; rows: ReturnType<Entry> } | undefined;
  return (width) => {
    if (last?.width !== width) last = { width, rows: entry(width) };
    return last.rows;
  };
}
