import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "@fabro/client";
import { applyEvent, initialRunState, isFinished, messageOf, type RunState, type RunSummary } from "@fabro/protocol";
import { EXIT, onClosedPipe, printJson, printProgress, printResult, type Span } from "../../output.ts";
import { commandLineFor } from "../../self.ts";
import { closingLines, pullRequestLines } from "../../views/closing.ts";
import { isInteractive } from "../terminal/interactive.ts";
import { QuestionPrompter } from "./question-prompter.ts";
import { Transcript } from "./transcript.ts";
import type { Watcher, WatchOptions } from "./watcher.ts";

const CANCEL_TIMEOUT_MS = 3000;

function inLines(client: Client, run: RunSummary, options: WatchOptions, leave: AbortController): Watcher {
  const transcript = options.json || options.quiet ? undefined : new Transcript(run, options.verbose === true);
  const prompter = new QuestionPrompter(client, run.run_id, leave);
  return {
    show: (event, state) => transcript?.show(event, state),
    update: (state) => prompter.update(state),
    say: (line) => printProgress(...line),
    close() {},
  };
}

/** Where a fork's or a continuation's own events begin. The user has already seen those that it inherited. */
export async function firstOwnSeq(client: Client, runId: string): Promise<number> {
  let first = 1;
  for await (const { event, seq } of client.events(runId)) if (event === "run.submitted") first = seq;
  return first;
}

/**
 * Shows a run from its first event to its end, and asks the user its questions. If an undo replaces the run, it goes
 * on with the new one. Resolves with the exit code.
 */
export async function watchRun(client: Client, found: Promise<RunSummary>, options: WatchOptions): Promise<number> {
  const leave = new AbortController();
  let watcher: Watcher | undefined;
  /** Resolves with whether the supervisor accepted the cancel. */
  let cancelling: Promise<boolean> | undefined;
  const say = (line: Span): void => (watcher ? watcher.say(line) : printProgress(...line));
  const cancel = (): void => {
    say(["Cancelling the run. Press Ctrl-C again to leave without waiting.", "yellow"]);
    cancelling = found
      .then(({ run_id }) => client.control(run_id, "cancel"))
      .then(
        () => true,
        (error: unknown) => {
          say([`The run was not cancelled. ${messageOf(error)}`, "red"]);
          return false;
        },
      );
  };
  // Handle SIGINT before the run exists, so that an early Ctrl-C cannot leave a run going unnoticed.
  const interrupt = (): void =>
    cancelling || options.onInterrupt === "detach" ? leave.abort(EXIT.interrupted) : cancel();
  process.on("SIGINT", interrupt);

  const showsProgress = !options.json && !options.quiet;
  const view = showsProgress && isInteractive() ? await import("./run-view.ts") : undefined;
  const run = await found;
  const actions = { cancel, interrupt, detach: () => leave.abort(EXIT.ok) };
  watcher = view ? new view.RunView(client, run, options, actions) : inLines(client, run, options, leave);
  if (!isFinished(run.status)) onClosedPipe(() => leave.abort(EXIT.closedPipe));

  let state: RunState | undefined;
  let lastReply: string | undefined;
  try {
    for await (const event of client.follow(run.run_id, {
      live: showsProgress,
      activity: view !== undefined,
      signal: leave.signal,
    })) {
      if (event.seq !== undefined && state) applyEvent(state, event);
      else if (event.seq !== undefined) state = initialRunState(event);
      if (!state) continue;
      if (event.event === "stage.completed") lastReply = event.properties.response ?? lastReply;
      const isShown = event.seq === undefined || event.seq >= (options.sinceSeq ?? 1);
      if (options.json && isShown) printJson(event);
      if (isShown || event.seq === 1) watcher.show(event, state);
      if (state.lastSeq >= run.last_seq) watcher.update(state);
    }
  } catch (error) {
    if (!leave.signal.aborted) throw error;
  } finally {
    await watcher.close();
    watcher = undefined;
  }

  if (leave.signal.aborted) {
    const { reason } = leave.signal;
    if (typeof reason !== "number") throw reason;
    if (cancelling && !(await Promise.race([cancelling, delay(CANCEL_TIMEOUT_MS, false)])))
      printProgress(
        `The supervisor has not confirmed the cancel. Try: ${commandLineFor(`cancel ${run.run_id}`)}`,
        "red",
      );
    else if (reason !== EXIT.waitingForAnswer)
      printProgress(`Detached. To watch again: ${commandLineFor(`attach ${run.run_id}`)}`);
    return cancelling ? EXIT.interrupted : reason;
  }
  if (state?.undoneInto && !cancelling && !isFinished(run.status)) {
    process.off("SIGINT", interrupt);
    const sinceSeq = await firstOwnSeq(client, state.undoneInto);
    return watchRun(client, client.summary(state.undoneInto), { ...options, sinceSeq });
  }
  const succeeded = state?.phase.kind === "succeeded";
  if (state && (showsProgress || !succeeded)) for (const line of closingLines(state)) printProgress(...line);
  if (succeeded && (options.isPublished || state?.spec.settings.pull_request?.enabled)) {
    process.off("SIGINT", interrupt);
    for (const line of await pullRequestLines(client, run.run_id)) printProgress(...line);
  }
  // On a terminal the reply has just scrolled past.
  if (succeeded && lastReply && !options.json && !(process.stdout.isTTY && showsProgress)) printResult(lastReply);
  if (cancelling && !succeeded) return EXIT.interrupted;
  return succeeded ? EXIT.ok : EXIT.failure;
}
