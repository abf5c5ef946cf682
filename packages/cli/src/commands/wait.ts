import type { Client } from "@fabro/client";
import { briefStatus, describeStatus, nameOf, reasonsToWait, type Span } from "@fabro/format";
import { FabroError, formatDuration, hasSucceeded, isFinished, type RunSummary, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { pullRequestLines } from "../views/closing.ts";
import { answerCommand, describeQuestion } from "../views/question.ts";

const MAX_TIMER_MS = 2 ** 31 - 1;
const HUNG_AFTER_MS = 10_000;
const CHANGES_THE_WAIT = new Set([
  "interview.started",
  "run.paused",
  "run.interrupt",
  "run.queued",
  "agent.llm.waiting",
]);

/** What the run needs from outside before it can go on, if anything. */
async function whatItWaitsFor(client: Client, runId: string): Promise<string | undefined> {
  const [summary, questions] = await Promise.all([client.summary(runId), client.questions(runId)]);
  const { status, active_stages, error } = summary;
  const id = shortId(runId);
  if (questions.length > 0) {
    const asked = questions.map((question) => `${describeQuestion(question)}\n  ${answerCommand(runId, question)}`);
    return ["The run is waiting for an answer:", ...asked].join("\n");
  }
  if (error && !isFinished(status)) return `The run is waiting until its journal can be written. ${error.message}`;
  const reasons = reasonsToWait(summary);
  if (reasons.length > 0) return `The run is waiting. ${reasons.join(" ")}`;
  if (status.kind === "paused") return `The run is paused. To go on: fabro unpause ${id}`;
  if (status.kind === "submitted") return `The run has not been started. To start it: fabro start ${id}`;
  if (status.kind === "queued") return "The run is queued, waiting for a free slot.";
  return active_stages.some(({ held }) => held) ? `The agent is held. To go on: fabro steer ${id} "text"` : undefined;
}

type WaitOptions = GlobalOptions & { timeout?: number; orBlocked?: boolean };

/** A run that paused itself would keep a script waiting just as a question would. */
function isBlocked({ status, open_questions, passed_cap, loop, held_by_parent }: RunSummary): boolean {
  return (
    !isFinished(status) &&
    (open_questions.length > 0 || (status.kind === "paused" && Boolean(passed_cap ?? loop ?? held_by_parent)))
  );
}

/** Resolves with the run's summary if it stopped waiting because the run is blocked. */
async function untilEnd(
  client: Client,
  run: RunSummary,
  { timeout, quiet, orBlocked }: WaitOptions,
): Promise<RunSummary | undefined> {
  const signal =
    timeout === undefined ? undefined : AbortSignal.timeout(Math.min(Math.ceil(timeout * 1000), MAX_TIMER_MS));
  let said: string | undefined;
  const look = async (): Promise<RunSummary | undefined> => {
    const now = orBlocked ? await client.summary(run.run_id) : undefined;
    const cause = quiet ? undefined : await whatItWaitsFor(client, run.run_id);
    if (cause && cause !== said) printProgress(cause);
    said = cause;
    return now && isBlocked(now) ? now : undefined;
  };
  try {
    const already = await look();
    if (already) return already;
    for await (const { event } of client.follow(run.run_id, { sinceSeq: run.last_seq + 1, signal })) {
      const blocked = CHANGES_THE_WAIT.has(event) && (await look());
      if (blocked) return blocked;
    }
    return undefined;
  } catch (error) {
    if (!signal?.aborted) throw error;
    const now = await client.summary(run.run_id);
    if (isFinished(now.status)) return undefined;
    throw new FabroError("timed_out", `Timed out after ${timeout} s: ${nameOf(run)} is still ${describeStatus(now)}.`);
  }
}

export async function wait(selector: string, options: WaitOptions): Promise<number> {
  // Enforce --timeout even if the supervisor hangs.
  const giveUp = (): void => {
    printProgress(
      `error: Timed out after ${options.timeout} s: the supervisor does not answer. Try: fabro server restart`,
      "red",
    );
    process.exit(EXIT.failure);
  };
  if (options.timeout !== undefined)
    setTimeout(giveUp, Math.min(options.timeout * 1000 + HUNG_AFTER_MS, MAX_TIMER_MS)).unref();
  const timeUp = new Promise<Span[]>((resolve) => {
    const lines: Span[] = [["  A pull request is still being opened.", "yellow"]];
    if (options.timeout !== undefined)
      setTimeout(resolve, Math.min(options.timeout * 1000 + 1000, MAX_TIMER_MS), lines).unref();
  });
  const { client, run } = await findRun(selector, "read");
  const blocked = isFinished(run.status) ? undefined : await untilEnd(client, run, options);
  if (blocked) {
    const { run_id, status, open_questions } = blocked;
    printEither(options, { run_id, status: status.kind, open_questions }, `${briefStatus(blocked)}: ${nameOf(run)}.`);
    return EXIT.waitingForAnswer;
  }
  const ended = await client.summary(run.run_id);
  const { run_id, status, duration_ms, total_usd_micros, error } = ended;
  const cause = error && describeStatus(ended) !== "cancelled" ? ` ${error.message}` : "";
  const text = `${describeStatus(ended)}: ${nameOf(run)}, after ${formatDuration(duration_ms ?? 0)}.${cause}`;
  printEither(options, { run_id, status: status.kind, duration_ms, total_usd_micros }, text);
  // Ignore errors: an older supervisor has no pull request route.
  for (const line of await Promise.race([pullRequestLines(client, run_id).catch(() => []), timeUp]))
    printProgress(...line);
  return hasSucceeded(status) ? EXIT.ok : EXIT.failure;
}
