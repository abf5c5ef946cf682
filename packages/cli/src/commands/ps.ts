import { DAY_MS, describeStatus, elapsedOf, listedNameOf, reasonsToWait, withGroupsTogether } from "@fabro/format";
import type { RunSummary } from "@fabro/protocol";
import { excerpt, formatDuration, formatTokens, formatUsd, isFinished, SCRIPTED, shortId } from "@fabro/protocol";
import { connect } from "../connection/connect.ts";
import { type FilterOptions, runFilter } from "../input/run-filter.ts";
import { type GlobalOptions, printJson, printProgress, printResult } from "../output.ts";
import { table } from "../views/table.ts";

const HEADINGS = ["RUN", "NAME", "STATUS", "STAGE", "TIME", "FAILED", "FILES", "TOKENS", "COST", "GOAL"];

interface PsOptions extends GlobalOptions, FilterOptions {
  all?: boolean;
  ids?: boolean;
}

function rowOf(run: RunSummary): string[] {
  const elapsed = elapsedOf(run, Date.now());
  const stages = run.active_stages.map(({ stage_id, held }) => (held ? `${stage_id} (held)` : stage_id));
  return [
    shortId(run.run_id),
    excerpt(listedNameOf(run), 24) + (run.models.includes(SCRIPTED) ? " (scripted)" : ""),
    describeStatus(run),
    excerpt(stages.join(", "), 32) || "-",
    elapsed === null ? "-" : formatDuration(elapsed),
    excerpt(run.failed_stages.join(", "), 32) || "-",
    String(run.files_changed),
    ...(run.total_tokens === 0 && run.total_usd_micros === 0
      ? ["-", "-"]
      : [formatTokens(run.total_tokens), formatUsd(run.total_usd_micros, run.estimated)]),
    excerpt(run.title, 40),
  ];
}

function originOf({ inherited, forked_from }: RunSummary): string[] {
  return inherited && forked_from ? [`Started by an undo of ${shortId(forked_from)}, whose cost it includes.`] : [];
}

export async function ps(options: PsOptions): Promise<void> {
  const isWanted = runFilter(options);
  const forPeople = !options.json && !options.ids;
  const runs = (await connect().runs(options.all ? undefined : new Date(Date.now() - DAY_MS)))
    .filter(isWanted)
    .filter(({ status }) => options.all || forPeople || !isFinished(status));
  if (options.json) printJson(runs);
  else if (options.ids) for (const { run_id } of runs) printResult(run_id);
  else if (runs.length === 0) printProgress("No runs. Start one with: fabro run WORKFLOW");
  else {
    const notes = runs.flatMap((run) =>
      [...reasonsToWait(run), ...originOf(run)].map((note) => `${shortId(run.run_id)}: ${note}`),
    );
    printResult(
      [table([HEADINGS, ...withGroupsTogether(runs).map(rowOf)]), ...(notes.length > 0 ? ["", ...notes] : [])].join(
        "\n",
      ),
    );
  }
}
