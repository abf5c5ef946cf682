import type { Client } from "@fabro/client/client";
import type { RunSummary } from "@fabro/protocol/api";
import { applyEvent, initialRunState, type RunState } from "@fabro/protocol/run-state";
import { EXIT, type GlobalOptions, printJson, printResult } from "./output.ts";
import { QuestionPrompter } from "./question-prompter.ts";
import { pasteable } from "./self.ts";
import { closingLines } from "./views/closing.ts";
import { Screen } from "./views/screen.ts";
import { Transcript } from "./views/transcript.ts";

export interface WatchOptions extends GlobalOptions {
  /** What Ctrl-C does to the run. Closing the terminal never does more than detach. */
  onInterrupt: "cancel" | "detach";
  /** Earlier events are read, but not shown again. */
  sinceSeq?: number;
}

/** Shows a run from its first event to its end, and puts its questions to the user. Resolves with the exit code. */
export async function watchRun(client: Client, found: Promise<RunSummary>, options: WatchOptions): Promise<number> {
  const screen = new Screen();
  const leave = new AbortController();
  let wasInterrupted = false;
  // This is in place before the run exists, so that no Ctrl-C can leave one behind unseen.
  process.on("SIGINT", () => {
    if (wasInterrupted || options.onInterrupt === "detach") return leave.abort(EXIT.interrupted);
    wasInterrupted = true;
    screen.line("Cancelling the run. Press Ctrl-C again to leave without waiting.", "yellow");
    found.then(({ run_id }) => client.control(run_id, "cancel")).catch(() => {});
  });

  const run = await found;
  const transcript = options.json || options.quiet ? undefined : new Transcript(screen, run, options.verbose === true);
  const prompter = new QuestionPrompter(client, run.run_id, screen, leave);
  let state: RunState | undefined;
  let lastReply: string | undefined;
  try {
    for await (const event of client.follow(run.run_id, { live: transcript !== undefined, signal: leave.signal })) {
      if (event.seq !== undefined && state) applyEvent(state, event);
      else if (event.seq !== undefined) state = initialRunState(event);
      if (!state) continue;
      if (event.event === "stage.completed") lastReply = event.properties.response ?? lastReply;
      const isShown = event.seq === undefined || event.seq >= (options.sinceSeq ?? 1);
      if (options.json && isShown) printJson(event);
      if (isShown || event.seq === 1) transcript?.show(event, state);
      // Questions in the replay were closed long ago.
      if (state.lastSeq >= run.last_seq) prompter.update(state);
    }
  } catch (error) {
    if (!leave.signal.aborted) {
      screen.endLine();
      throw error;
    }
  }

  if (leave.signal.aborted) {
    const { reason } = leave.signal;
    if (typeof reason !== "number") throw reason;
    if (reason === EXIT.interrupted) screen.line(`Detached. To watch again: ${pasteable(`attach ${run.run_id}`)}`);
    return reason;
  }
  const succeeded = state?.phase.kind === "succeeded";
  if (state && (transcript || !succeeded)) for (const [text, style] of closingLines(state)) screen.line(text, style);
  // On a terminal the reply has just scrolled past.
  if (succeeded && lastReply && !options.json && !(process.stdout.isTTY && transcript)) printResult(lastReply);
  if (wasInterrupted && !succeeded) return EXIT.interrupted;
  return succeeded ? EXIT.ok : EXIT.failure;
}
