import type {
  Activity,
  ControlMessage,
  Environment,
  EventDraft,
  JournalEvent,
  Redactor,
  RunState,
  RunSummary,
} from "@fabro/protocol";
import { applyEvent, applyToActivity, controlsFor, endsRun, isFinished, stamp, summaryOf } from "@fabro/protocol";
import { type AppendTo, EventLog } from "../storage/event-log.ts";
import type { Journal } from "../storage/journal.ts";
import { type RunFiles, readEnvironment, writeEnvironment } from "../storage/run-files.ts";
import { redactorFor } from "./redact-spec.ts";

export type Append = AppendTo<EventDraft, JournalEvent>;

/** One run in the supervisor. */
export class Run extends EventLog<EventDraft, JournalEvent> {
  readonly id: string;
  readonly files: RunFiles;
  readonly state: RunState;
  /** What its stages have streamed and not yet journaled. */
  readonly activity: Activity = new Map();
  /** The worker that has been given the run. */
  worker: { pid: number | undefined; send(message: ControlMessage): void } | undefined;
  /** The run was in the index when opened, so none of its processes was left and none has started since. */
  wasIdleWhenOpened = false;
  /** For a child run: why its parent keeps it paused. */
  heldByParent: string | undefined;
  #redactor: Redactor | undefined;

  constructor(files: RunFiles, journal: Journal, state: RunState) {
    super(journal);
    this.id = state.runId;
    this.files = files;
    this.state = state;
    this.on("live", (event) => applyToActivity(this.activity, event));
  }

  get lastSeq(): number {
    return this.state.lastSeq;
  }

  protected stamp(draft: EventDraft, seq: number): JournalEvent {
    return { ...stamp(this.id, draft), seq };
  }

  protected apply(event: JournalEvent): void {
    if (endsRun(event)) this.writeFault = undefined;
    applyEvent(this.state, event);
    applyToActivity(this.activity, event);
    for (const control of controlsFor(event)) this.worker?.send(control);
  }

  /** For a run that is started again, or that was forked. */
  setEnvironment(env: Environment): Promise<void> {
    this.#redactor = undefined;
    return writeEnvironment(this.files.env, env);
  }

  /** For text that a client sends into the run. */
  redact(text: string): string {
    try {
      this.#redactor ??= redactorFor(this.state.spec, readEnvironment(this.files));
      return this.#redactor.text(text);
    } catch {
      // Without the environment file there are no known secrets. The next launch reports the missing file.
      return text;
    }
  }

  summary(): RunSummary {
    const summary = summaryOf(this.state, this.worker?.pid ?? null);
    if (this.state.spec.settings.launcher && !this.worker && summary.status.kind === "running")
      summary.awaits_machine = true;
    if (!isFinished(this.state.phase)) summary.held_by_parent = this.heldByParent;
    return this.writeFault === undefined ? summary : { ...summary, error: { message: this.writeFault } };
  }
}
