import { linesFor, marginOf } from "@fabro/format";
import type { JournalEvent, LiveEvent, RunState, RunSummary, Scope, WatchedEvent } from "@fabro/protocol";
import { lastLines } from "@fabro/protocol";
import { plain, printProgress, styled } from "../../output.ts";
import { openingLines } from "./watcher.ts";

const MAX_REPLAYED_LINES = 20;
const MAX_HELD_LINE_LENGTH = 4096;
/** A command's end counts as shown if this much of its last line is in the last of its live output. */
const END_LENGTH = 100;
const KEPT_OUTPUT_LENGTH = 32 * 1024;
const THINKING = "thinking: ";
/** Every run is queued for an instant, which is not worth a line. */
const QUEUED_NOTE_AFTER_MS = 1000;

/** Prints an attached run line by line. Live events may be missed, so journaled events fill in the missing text. */
export class Transcript {
  readonly #run: RunSummary;
  readonly #verbose: boolean;
  /** By stage: the reply so far. */
  readonly #streamed = new Map<string, string>();
  /** By stage: text that waits for the end of its line. */
  readonly #held = new Map<string, { mark: string; text: string }>();
  /** By stage: the last of its command's live output. */
  readonly #shownOutput = new Map<string, string>();

  constructor(run: RunSummary, verbose: boolean) {
    this.#run = run;
    this.#verbose = verbose;
  }

  show(event: WatchedEvent, state: RunState): void {
    // A sub-agent's replies are for its parent, so only its tool calls are shown.
    const isFromSubAgent = event.parent_session_id !== undefined;
    if (event.seq === undefined) return isFromSubAgent ? undefined : this.#showLive(event);
    if (!isFromSubAgent) this.#fillIn(event, state);
    for (const line of linesFor(event, state, this.#verbose)) printProgress(...line);
  }

  #showLive(event: LiveEvent): void {
    const stage = event.stage_id ?? "";
    switch (event.event) {
      case "agent.text.delta":
        this.#streamed.set(stage, (this.#streamed.get(stage) ?? "") + event.properties.delta);
        return this.#stream(event, "", event.properties.delta);
      case "agent.reasoning.delta":
        return this.#stream(event, THINKING, event.properties.delta);
      case "agent.output.replace":
        this.#held.delete(stage);
        if (this.#streamed.delete(stage))
          printProgress(`${marginOf(event)}(a reply was cut short and discarded)`, "dim");
        return;
      case "command.output.delta": {
        const shown = (this.#shownOutput.get(stage) ?? "") + event.properties.delta;
        this.#shownOutput.set(stage, shown.slice(-KEPT_OUTPUT_LENGTH));
        return this.#stream(event, "│ ", event.properties.delta);
      }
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
        this.#held.clear();
        return this.#streamed.clear();
      case "agent.message": {
        const { text } = event.properties;
        const shown = this.#streamed.get(stage) ?? "";
        this.#streamed.delete(stage);
        if (!text.startsWith(shown)) this.#held.delete(stage);
        this.#stream(event, "", text.startsWith(shown) ? text.slice(shown.length) : text);
        return this.#endLine(event);
      }
      case "command.completed": {
        const { output } = event.properties;
        const shown = this.#shownOutput.get(stage) ?? "";
        this.#shownOutput.delete(stage);
        this.#endLine(event);
        if (shown.includes(lastLines(output, 1).slice(-END_LENGTH))) return;
        const gap = shown === "" ? "" : "[output skipped]\n";
        this.#stream(event, "│ ", gap + lastLines(output, MAX_REPLAYED_LINES));
        return this.#endLine(event);
      }
      default:
        return;
    }
  }

  #stream(scope: Scope, mark: string, text: string): void {
    const stage = scope.stage_id ?? "";
    if (this.#held.get(stage)?.mark !== mark) this.#endLine(scope);
    const all = (this.#held.get(stage)?.text ?? "") + text;
    const end = all.lastIndexOf("\n") + 1;
    printLines(marginOf(scope) + mark, all.slice(0, end));
    this.#held.set(stage, { mark, text: all.slice(end) });
    if (all.length - end > MAX_HELD_LINE_LENGTH) this.#endLine(scope);
  }

  #endLine(scope: Scope): void {
    const held = this.#held.get(scope.stage_id ?? "");
    this.#held.delete(scope.stage_id ?? "");
    if (held) printLines(marginOf(scope) + held.mark, held.text);
  }

  #introduce(state: RunState): void {
    for (const line of openingLines(this.#run, state, "Steer it from another terminal:")) printProgress(...line);
    const noteIfQueued = (): void => {
      if (state.phase.kind === "queued") printProgress("Queued: waiting for a free slot.", "dim");
    };
    setTimeout(noteIfQueued, QUEUED_NOTE_AFTER_MS).unref();
  }
}

function printLines(margin: string, text: string): void {
  const before = styled("dim", margin);
  const lines = text === "" ? [] : plain(text).replace(/\n$/, "").split("\n");
  process.stderr.write(lines.map((line) => `${before}${line}\n`).join(""));
}
