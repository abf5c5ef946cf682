import type { Client } from "@fabro/client";
import { describeStatus, nameOf, reasonsToWait } from "@fabro/format";
import { hasSucceeded, isFinished, type RunSummary, shortId } from "@fabro/protocol";
import { printComparison } from "../../commands/attempts.ts";
import { latestAttempts } from "../../connection/groups.ts";
import { EXIT, type GlobalOptions, printProgress } from "../../output.ts";
import { isInteractive } from "../terminal/interactive.ts";

function lineFor(run: RunSummary): string {
  const stages = run.active_stages.map(({ stage_id }) => stage_id).filter((id) => !/^(?:start|exit)@/.test(id));
  if (
    stages.length === 0 &&
    (run.status.kind === "running" || run.status.kind === "starting" || run.status.kind === "queued")
  )
    return "";
  const asked = run.open_questions.map((question) => `"${question}" To answer: fabro attach ${shortId(run.run_id)}`);
  const details = [stages.join(", "), run.error?.message, ...reasonsToWait(run), ...asked].filter(Boolean);
  return `${nameOf(run)}: ${[describeStatus(run), ...details].join(", ")}`;
}

/** Prints a line whenever an attempt moves on, and compares them once all have ended. Exits 0 if any succeeded. */
export async function watchGroup(
  client: Client,
  starting: Promise<RunSummary[]>,
  options: GlobalOptions,
): Promise<number> {
  const endedSince = new Date(Date.now() - 60_000);
  let isCancelled = false;
  // Handled before the runs exist, so that an early Ctrl-C cannot leave them going unnoticed.
  process.once("SIGINT", () => {
    isCancelled = true;
    printProgress("Cancelling every attempt. Press Ctrl-C again to leave without waiting.", "yellow");
    void starting.then((runs) => Promise.allSettled(runs.map(({ run_id }) => client.control(run_id, "cancel"))));
  });
  let runs = await starting;
  const [first] = runs;
  const isShown = !options.json && !options.quiet;
  if (isShown)
    printProgress(
      `Started ${runs.length} attempts. To steer them all: fabro steer ${shortId(first?.run_id ?? "")} --all "text"`,
    );

  const said = new Map<string, string>();
  for await (const fleet of client.fleet({ endedSince })) {
    // An attempt that is archived leaves the listing.
    const isGone = runs.some(({ run_id }) => !fleet.has(run_id));
    runs = latestAttempts(isGone ? await client.runs() : fleet.values(), first?.group?.id ?? "");
    for (const run of runs) {
      const line = lineFor(run);
      if (line && line !== said.get(run.run_id) && (isShown || run.open_questions.length > 0)) printProgress(line);
      if (line) said.set(run.run_id, line);
    }
    const unfinished = runs.filter(({ status }) => !isFinished(status));
    if (unfinished.length === 0) break;
    if (!isInteractive() && unfinished.every(({ open_questions }) => open_questions.length > 0))
      return EXIT.waitingForAnswer;
  }
  if (isShown) printProgress("");
  await printComparison(client, runs, options);
  if (isCancelled) return EXIT.interrupted;
  return runs.some(({ status }) => hasSucceeded(status)) ? EXIT.ok : EXIT.failure;
}
