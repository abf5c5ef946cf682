import type { RunSummary } from "@fabro/protocol/api";
import type { JournalEvent, LiveEvent, Scope, WatchedEvent } from "@fabro/protocol/events";
import { GraphIndex, usesModel } from "@fabro/protocol/graph";
import type { RunState } from "@fabro/protocol/run-state";
import { isFinished } from "@fabro/protocol/status";
import { excerpt, lastLines } from "@fabro/protocol/text";
import { pasteable } from "../self.ts";
import { linesFor, marginOf } from "./event-lines.ts";
import type { Screen } from "./screen.ts";

const REPLAYED_OUTPUT_LINES = 20;
const LONGEST_HELD_LINE = 4096;
/** Every run is queued for an instant, which is not worth a line. */
const QUEUED_NOTE_AFTER_MS = 1000;

/** An attached run as it unfolds. Live events may be missed, so each journaled event fills in what they left out. */
export class Transcript {
  readonly #screen: Screen;
  readonly #run: RunSummary;
  readonly #verbose: boolean;
  /** By stage: the reply shown so far. */
  readonly #streamed = new Map<string, string>();
  readonly #unfinishedLines = new Map<string, string>();
  readonly #showedOutput = new Set<string>();

  constructor(screen: Screen, run: RunSummary, verbose: boolean) {
    this.#screen = screen;
    this.#run = run;
    this.#verbose = verbose;
  }

  show(event: WatchedEvent, state: RunState): void {
    // A sub-agent speaks to its parent, so only its calls are shown.
    const isAside = event.parent_session_id !== undefined;
    if (event.seq === undefined) return isAside ? undefined : this.#showLive(event);
    if (!isAside) this.#fillIn(event, state);
    for (const [text, style] of linesFor(event, state, this.#verbose)) this.#screen.line(text, style);
  }

  #showLive(event: LiveEvent): void {
    const stage = event.stage_id ?? "";
    switch (event.event) {
      case "agent.text.delta":
        this.#streamed.set(stage, (this.#streamed.get(stage) ?? "") + event.properties.delta);
        return this.#stream(event, "", event.properties.delta);
      case "agent.reasoning.delta":
        return this.#stream(event, "thinking: ", event.properties.delta);
      case "agent.output.replace":
        this.#unfinishedLines.delete(stage);
        if (this.#streamed.delete(stage)) this.#screen.line("  (that reply was cut short and discarded)", "dim");
        return;
      case "command.output.delta":
        this.#showedOutput.add(stage);
        return this.#stream(event, "│ ", event.properties.delta);
      default:
        return;
    }
  }

  #fillIn(event: JournalEvent, state: RunState): void {
    const stage = event.stage_id ?? "";
    switch (event.event) {
      case "run.created":
        return this.#introduce(state);
      case "worker.started":
        return this.#streamed.clear();
      case "agent.message": {
        const { text } = event.properties;
        const shown = this.#streamed.get(stage) ?? "";
        this.#streamed.delete(stage);
        if (!text.startsWith(shown)) this.#screen.endLine();
        this.#stream(event, "", text.startsWith(shown) ? text.slice(shown.length) : text);
        return this.#screen.endLine();
      }
      case "command.completed":
        this.#stream(
          event,
          "│ ",
          this.#showedOutput.delete(stage) ? "" : lastLines(event.properties.output, REPLAYED_OUTPUT_LINES),
        );
        return;
      default:
        return;
    }
  }

  /** A branch's text is shown a whole line at a time, so that two never share one. */
  #stream(scope: Scope, mark: string, text: string): void {
    const source = (scope.stage_id ?? "") + mark;
    const all = (this.#unfinishedLines.get(source) ?? "") + text;
    const isLast = "seq" in scope || all.length > LONGEST_HELD_LINE;
    const end = scope.parallel_branch_id === undefined || isLast ? all.length : all.lastIndexOf("\n") + 1;
    this.#unfinishedLines.set(source, all.slice(end));
    this.#screen.stream(source, marginOf(scope) + mark, all.slice(0, end));
  }

  #introduce(state: RunState): void {
    const { run_id, name, workflow_slug, goal, status } = this.#run;
    this.#screen.line(`Run ${run_id}  ${name ?? workflow_slug}`, "bold");
    if (goal) this.#screen.line(`Goal: ${excerpt(goal, 200)}`);
    if (isFinished(status)) return;
    if (!this.#run.dry_run && new GraphIndex(state.spec.graph).allNodes().some(usesModel)) {
      this.#screen.line("Steer it from another terminal:");
      this.#screen.line(`  ${pasteable(`steer ${run_id} "your correction"`)}`, "cyan");
    }
    const noteIfQueued = (): void => {
      if (state.phase.kind === "queued") this.#screen.line("Queued: waiting for a free slot.", "dim");
    };
    setTimeout(noteIfQueued, QUEUED_NOTE_AFTER_MS).unref();
  }
}
