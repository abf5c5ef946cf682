import { applyToEngineState, type EngineState, RunFailure, runWorkflow } from "@fabro/engine";
import type {
  ControlMessage,
  Environment,
  EventControl,
  EventDraft,
  ProcessId,
  Reporter,
  RunEvent,
} from "@fabro/protocol";
import {
  applyEvent,
  eventOfControl,
  notice,
  Redactor,
  redactEvent,
  stamp,
  withSettings,
  withStepNumber,
  withTotals,
} from "@fabro/protocol";
import { isRunning, killLeftoversHere, sendSignal } from "@fabro/system";
import { EventEmitter } from "eventemitter3";
import type { Outbox } from "./outbox.ts";
import { announceAssumedPrices } from "./price-notices.ts";
import { machineHome } from "./remote/relocation.ts";
import { SupervisorPipe } from "./remote/supervisor-pipe.ts";
import type { ReplayedRun } from "./replay.ts";
import { RunTools } from "./run-tools.ts";
import { Holds } from "./steering/holds.ts";
import { SteeringHub } from "./steering/hub.ts";
import { createInterviewer } from "./steering/interviewer.ts";
import { type RunView, until } from "./steering/run-view.ts";

export type Command = EventControl | Extract<ControlMessage, { type: "run.steer.withdraw" }>;

const UNPRICED = notice(
  "warn",
  "unpriced_reply",
  "A model reply had no token usage or price, so the cost cap does not count it.",
);

const cancellation = (): RunFailure => new RunFailure("The run was cancelled.", "cancelled");

/** A run inside its worker: the state rebuilt from the journal, and the engine and hub that read that state. */
export class ActiveRun {
  readonly reporter: Reporter;
  readonly supervisor: SupervisorPipe | undefined;
  readonly runTools: RunTools;
  readonly #env: Environment;
  readonly #runDirectory: string;
  /** This run's earlier remote workers on this host. */
  readonly #predecessors: Partial<ProcessId>[];
  readonly #redactor: Redactor;
  readonly #view: RunView;
  readonly #engineState: EngineState;
  readonly #hub: SteeringHub;
  readonly #cancel = new AbortController();

  constructor(
    { state, engineState, runDirectory, workersHere, relocation }: ReplayedRun,
    env: Environment,
    outbox: Outbox,
  ) {
    const changes = new EventEmitter<{ changed: [] }>();
    const emit = (draft: EventDraft): void => {
      const event = stamp(state.runId, withStepNumber(withTotals(redactEvent(draft, this.#redactor), state), state));
      const wasPriced = !state.billing.total.hasUnpriced;
      this.#fold(event);
      outbox.event(relocation?.outward(event) ?? event);
      if (draft.event === "undo.completed" || draft.event === "undo.refused") this.#hub.place();
      if (draft.event === "stage.completed" || draft.event === "stage.failed") this.#refuseLateUndos();
      changes.emit("changed");
      if (wasPriced && state.billing.total.hasUnpriced && state.billing.caps.max_cost_usd !== undefined) emit(UNPRICED);
    };
    this.reporter = {
      emit,
      live: (draft) => outbox.live(stamp(state.runId, draft)),
      synced: () => outbox.synced(),
      artifact: (path, bytes) => outbox.artifact(path, bytes),
      images: outbox.images,
      log: (stageId, text) => outbox.log(stageId, text),
    };
    this.supervisor = relocation && new SupervisorPipe(outbox, relocation);
    this.runTools = new RunTools((message) => outbox.send(message));
    this.#env = relocation ? { ...env, FABRO_HOME: machineHome() } : env;
    this.#runDirectory = runDirectory;
    this.#predecessors = workersHere.slice(0, -1);
    this.#redactor = new Redactor(withSettings(env, state.spec.settings));
    this.#view = { state, emit, changes };
    this.#engineState = engineState;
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
    this.#refuseLateUndos();
    const run = {
      runId,
      runDirectory: this.#runDirectory,
      spec,
      graph: this.#engineState.graph,
      env: this.#env,
      redactor: this.#redactor,
      state: this.#engineState,
      runState: this.#view.state,
      until: <Value>(read: () => Value | undefined | false, signal: AbortSignal) => until(this.#view, signal, read),
      reporter: this.reporter,
      supervisor: this.supervisor,
      steering: this.#hub,
      runTools: this.runTools,
      interviewer: createInterviewer(this.#view),
    };
    return runWorkflow(run, stop, this.#cancel.signal);
  }

  handleControl(command: Command): void {
    const { state, changes } = this.#view;
    if (state.endedAt !== undefined) return;
    if (command.type === "run.steer.withdraw") return this.#hub.withdraw(command.steer_id, command.actor);
    const draft = eventOfControl(command, state);
    if (!draft) return;
    this.#fold(stamp(state.runId, { ...draft, actor: command.actor }));
    if (draft.event === "run.steer") this.#hub.place();
    if (draft.event === "run.interrupt") for (const id of draft.properties.stage_ids) this.#hub.abortRound(id);
    if (draft.event === "run.undo") this.#refuseLateUndos();
    if (state.cancelRequested) this.#cancel.abort(cancellation());
    changes.emit("changed");
  }

  /** The supervisor may accept an undo while the end of its stage is still in the pipe. */
  #refuseLateUndos(): void {
    const { state, emit } = this.#view;
    for (const { undo_id, stageId, started } of state.owedUndos) {
      const stage = state.stages.get(stageId);
      if (started || (stage?.status === "running" && state.activeStages.has(stage))) continue;
      const message = `${stageId} ended just before the undo reached it, so nothing was undone. Repeat it with --from.`;
      emit({ ...stage?.scope, event: "undo.refused", properties: { undo_id, code: "undo_unavailable", message } });
    }
  }

  /** Everything changes the state this way, so a live worker agrees with one that replays the journal. */
  #fold(event: RunEvent): void {
    applyEvent(this.#view.state, event);
    applyToEngineState(this.#engineState, event);
  }
}
