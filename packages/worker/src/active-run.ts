import { applyToPosition, type Position } from "@fabro/engine/position";
import { RunFailure } from "@fabro/engine/results";
import { runWorkflow } from "@fabro/engine/run-workflow";
import { raised, withSpending } from "@fabro/protocol/billing";
import { notice, stamp } from "@fabro/protocol/drafts";
import type { ControlMessage } from "@fabro/protocol/envelopes";
import type { EventDraft } from "@fabro/protocol/events";
import { selectorNames } from "@fabro/protocol/ids";
import { killLeftoversHere } from "@fabro/protocol/node/leftovers";
import { isRunning, sendSignal } from "@fabro/protocol/node/processes";
import { closeQuestion } from "@fabro/protocol/question-state";
import { redactEvent } from "@fabro/protocol/redact-event";
import type { Reporter } from "@fabro/protocol/reporter";
import { applyEvent } from "@fabro/protocol/run-state";
import { type Environment, Redactor, withSettings } from "@fabro/protocol/secrets";
import type { ProcessId } from "@fabro/protocol/shapes";
import { EventEmitter } from "eventemitter3";
import { Holds } from "./holds.ts";
import { SteeringHub } from "./hub.ts";
import { createInterviewer } from "./interviewer.ts";
import type { Outbox } from "./outbox.ts";
import { announceAssumedPrices } from "./price-notices.ts";
import type { ReplayedRun } from "./replay.ts";
import type { RunView } from "./run-view.ts";

export type Command = Exclude<
  ControlMessage,
  { type: "run.start" | "run.replay" | "journal.ack" | "worker.hello" | "worker.pace" | "heartbeat" }
>;

const UNPRICED = notice(
  "warn",
  "unpriced_reply",
  "A reply came with no usage or price, so the cost cap does not count it.",
);

const cancellation = (): RunFailure => new RunFailure("The run was cancelled.", "cancelled");

/** A run inside its worker: the folds, rebuilt from the journal, and the engine and hub that read them. */
export class ActiveRun {
  readonly reporter: Reporter;
  readonly #env: Environment;
  readonly #runDirectory: string;
  /** The workers that a launcher started on this host before. */
  readonly #predecessors: Partial<ProcessId>[];
  readonly #redactor: Redactor;
  readonly #view: RunView;
  readonly #position: Position;
  readonly #hub: SteeringHub;
  readonly #cancel = new AbortController();

  constructor({ state, position, runDirectory, workersHere }: ReplayedRun, env: Environment, outbox: Outbox) {
    const changes = new EventEmitter<{ changed: [] }>();
    const emit = (draft: EventDraft): void => {
      const event = stamp(state.runId, withSpending(redactEvent(draft, this.#redactor), state.billing));
      const wasPriced = !state.billing.total.hasUnpriced;
      applyEvent(state, event);
      applyToPosition(position, event);
      outbox.event(event);
      changes.emit("changed");
      if (wasPriced && state.billing.total.hasUnpriced && state.billing.caps.max_cost_usd !== undefined) emit(UNPRICED);
    };
    this.reporter = {
      emit,
      live: (draft) => outbox.live(stamp(state.runId, draft)),
      synced: () => outbox.synced(),
      artifact: (path, bytes) => outbox.artifact(path, bytes),
      log: (stageId, text) => outbox.log(stageId, text),
    };
    this.#env = env;
    this.#runDirectory = runDirectory;
    this.#predecessors = workersHere.slice(0, -1);
    this.#redactor = new Redactor(withSettings(env, state.spec.settings));
    this.#view = { state, emit, changes };
    this.#position = position;
    announceAssumedPrices(this.#view);
    this.#hub = new SteeringHub(this.#view, new Holds(this.#view));
  }

  /** Resolves once the terminal event is emitted. After `stop`, rejects once the run's processes are gone. */
  async execute(stop: AbortSignal): Promise<void> {
    for (const { pid = 0, start_time = "" } of this.#predecessors)
      if (isRunning({ pid, start_time })) sendSignal(pid, "SIGKILL");
    if (this.#predecessors.length > 0) await killLeftoversHere(this.#view.state);
    const { runId, spec, cancelRequested } = this.#view.state;
    if (cancelRequested) this.#cancel.abort(cancellation());
    this.#hub.place();
    const run = {
      runId,
      runDirectory: this.#runDirectory,
      spec,
      graph: this.#position.graph,
      env: this.#env,
      redactor: this.#redactor,
      position: this.#position,
      reporter: this.reporter,
      steering: this.#hub,
      interviewer: createInterviewer(this.#view),
    };
    return runWorkflow(run, stop, this.#cancel.signal);
  }

  /** An envelope stands for an event that the supervisor has journaled, and is folded as that event would be. */
  obey(command: Command): void {
    const { state, changes } = this.#view;
    if (state.endedAt !== undefined) return;
    const fold = (draft: EventDraft): void => applyEvent(state, stamp(state.runId, { ...draft, actor: command.actor }));
    switch (command.type) {
      case "run.steer": {
        const { type: _type, actor: _actor, ...steer } = command;
        fold({ event: "run.steer", properties: steer });
        this.#hub.place();
        break;
      }
      case "run.steer.withdraw":
        this.#hub.withdraw(command.steer_id, command.actor);
        break;
      case "run.interrupt": {
        const stage_ids = [...state.steers.attached].filter((id) => selectorNames(command.stage ?? id, id));
        fold({ event: "run.interrupt", properties: { stage_ids } });
        for (const id of stage_ids) this.#hub.abortRound(id);
        break;
      }
      case "interview.answer":
        closeQuestion(state, command.qid, { answer: command.answer, note: command.note, actor: command.actor });
        break;
      case "run.pause":
        fold({ event: "run.pause.requested", properties: { action: "pause" } });
        break;
      case "run.unpause":
        fold({ event: "run.unpause.requested", properties: { action: "unpause", ...raised({}, command) } });
        break;
      case "run.cancel":
        this.#cancel.abort(cancellation());
        break;
    }
    changes.emit("changed");
  }
}
