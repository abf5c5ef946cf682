import { hostname } from "node:os";
import { applyToEngineState, type EngineState, initialEngineState } from "@fabro/engine";
import { applyEvent, hasOwnDisk, initialRunState, type ProcessId, type RunState } from "@fabro/protocol";
import { decodeJournalLine } from "@fabro/protocol/events";
import { Relocation } from "./remote/relocation.ts";

/** Takes the next line of a journal. `folded` is undefined for the first. */
export type FoldLine<Folded> = (folded: Folded | undefined, line: string, seq: number) => Folded;

/** Folds a journal as its pieces arrive, and keeps none of its text, which may not fit in memory. */
export class Replay<Folded> {
  readonly #foldLine: FoldLine<Folded>;
  #folded: Folded | undefined;
  #partialLine = "";
  #seq = 0;

  constructor(foldLine: FoldLine<Folded>) {
    this.#foldLine = foldLine;
  }

  /** A piece may end anywhere in a line. */
  add(piece: string): void {
    const lines = piece.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) this.#folded = this.#foldLine(this.#folded, line, ++this.#seq);
  }

  finish(): Folded {
    return this.#folded !== undefined && this.#partialLine === ""
      ? this.#folded
      : this.#foldLine(this.#folded, this.#partialLine, ++this.#seq);
  }
}

export interface ReplayedRun {
  state: RunState;
  engineState: EngineState;
  runDirectory: string;
  /** The workers that a launcher started on this host. The last is this one. */
  workersHere: Partial<ProcessId>[];
  /** Set if this machine shares no disk with the supervisor. */
  relocation?: Relocation;
}

export function foldRunLine(run: ReplayedRun | undefined, line: string, seq: number): ReplayedRun {
  // The supervisor has checked each line against its schema.
  const stored = decodeJournalLine(line, seq);
  const isRemote = stored.event === "run.created" && hasOwnDisk(stored.properties.settings);
  const relocation = isRemote ? new Relocation(stored.properties) : run?.relocation;
  const event = relocation?.inward(stored) ?? stored;
  if (!run) {
    const state = initialRunState(event);
    const runDirectory = event.event === "run.created" ? event.properties.run_dir : "";
    return {
      state,
      engineState: initialEngineState(state.runId, state.spec),
      runDirectory,
      workersHere: [],
      relocation,
    };
  }
  applyEvent(run.state, event);
  applyToEngineState(run.engineState, event);
  if (event.event === "worker.connected" && event.properties.host === hostname())
    run.workersHere.push(event.properties);
  return run;
}
