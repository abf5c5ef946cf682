import { type Received, WorkerMessage } from "@fabro/protocol/envelopes";
import { messageOf } from "@fabro/protocol/errors";
import type { LiveEvent, RunEvent } from "@fabro/protocol/events";
import { readMessages } from "@fabro/protocol/node/pipe";
import { sessionDraftOf } from "@fabro/protocol/session-state";
import type { SessionDraft } from "@fabro/protocol/sessions";
import type { LaunchedWorker } from "../workers/launcher.ts";
import { WorkerInput, type WorkerStart } from "../workers/worker-input.ts";

/** A session's deltas are journaled, so they are gathered for this long. */
const GATHER_MS = 40;

export type TurnEnd =
  { kind: "answered" } | { kind: "failed"; error: string; code: string } | { kind: "crashed"; how: string };

interface Listener {
  /** There is something to hand over. */
  onNews(): void;
  /** Comes once, after the last news. */
  onEnd(end: TurnEnd): void;
}

/** The pipes to the worker of one turn. It speaks as any agent does, and this turns that into a session's events. */
export class TurnWorker {
  readonly #worker: LaunchedWorker;
  readonly #input: WorkerInput;
  readonly #turnId: string;
  readonly #listener: Listener;
  #news: SessionDraft[] = [];
  #newestId: string | undefined;
  #gathering: NodeJS.Timeout | undefined;
  #hasEnded = false;

  constructor(worker: LaunchedWorker, start: WorkerStart, turnId: string, listener: Listener) {
    this.#worker = worker;
    this.#turnId = turnId;
    this.#listener = listener;
    this.#input = new WorkerInput(worker.stdin);
    this.#input
      .replay(start)
      .catch((error: unknown) =>
        this.#end({ kind: "crashed", how: `could not be sent its journal (${messageOf(error)})` }),
      );
    void readMessages(worker.stdout, WorkerMessage, (received) => this.#receive(received))
      .then(() => worker.exited)
      .then(({ how }) => this.#end({ kind: "crashed", how }));
  }

  steer(steer_id: string, text: string): void {
    this.#input.send({
      type: "run.steer",
      steer_id,
      text,
      kind: "append",
      actor: { kind: "system", system_kind: "engine" },
    });
  }

  /** Gives its news to `append`, and then tells the worker that they are on disk. */
  async handOver(append: (drafts: SessionDraft[]) => Promise<unknown>): Promise<void> {
    const [drafts, id] = [this.#news.splice(0), this.#newestId];
    if (drafts.length > 0) await append(drafts);
    if (id !== undefined) this.#input.send({ type: "journal.ack", id });
  }

  /** It only reads, so there is nothing for it to finish. */
  async kill(): Promise<void> {
    this.#hasEnded = true;
    clearTimeout(this.#gathering);
    this.#worker.kill();
    await this.#worker.exited;
  }

  #receive(received: Received<WorkerMessage>): void {
    if (this.#hasEnded || received.kind === "skipped") return;
    if (received.kind === "fatal") return this.#end({ kind: "crashed", how: `sent ${received.reason}` });
    const { message } = received;
    if (message.type === "live") this.#takeLive(message.event);
    else if (message.type === "event") this.#take(message.event);
  }

  #take(event: RunEvent): void {
    if (event.event === "agent.session.ended") return this.#end({ kind: "answered" });
    if (event.event === "agent.error")
      return this.#end({ kind: "failed", error: event.properties.error, code: "agent_error" });
    // Someone is waiting for this answer, so an outage is not sat out as a run's is.
    if (event.event === "agent.llm.waiting")
      return this.#end({ kind: "failed", error: event.properties.error, code: "provider_unavailable" });
    this.#news.push(sessionDraftOf(event, this.#turnId));
    this.#newestId = event.id;
    this.#listener.onNews();
  }

  #takeLive(event: LiveEvent): void {
    const [last, turn_id] = [this.#news.at(-1), this.#turnId];
    if (event.event === "agent.output.replace")
      this.#news.push({ event: "run.session.assistant_discarded", properties: { turn_id } });
    else if (event.event !== "agent.text.delta") return;
    else if (last?.event === "run.session.assistant_delta") last.properties.delta += event.properties.delta;
    else
      this.#news.push({ event: "run.session.assistant_delta", properties: { turn_id, delta: event.properties.delta } });
    this.#gathering ??= setTimeout(() => {
      this.#gathering = undefined;
      this.#listener.onNews();
    }, GATHER_MS);
  }

  #end(end: TurnEnd): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#listener.onNews();
    this.#listener.onEnd(end);
  }
}
