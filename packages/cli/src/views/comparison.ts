import type { Client } from "@fabro/client";
import { describeStatus, elapsedOf } from "@fabro/format";
import { workspaceOf } from "@fabro/git";
import type { Comparison, RunSummary } from "@fabro/protocol";
import {
  applyToReplies,
  emptyReplies,
  excerpt,
  formatDuration,
  formatUsd,
  isFinished,
  shortId,
  summaryIn,
} from "@fabro/protocol";
import { table } from "./table.ts";

const HEADINGS = ["#", "RUN", "AGENT", "VERDICT", "FILES", "LINES", "TIME", "COST"];
const MAX_SUMMARY_LENGTH = 600;

/** Whether an update has moved the workspace on from the run's last commit. */
function isUpdated(run: RunSummary, lastCommit: string | undefined): boolean {
  const workspace = workspaceOf(run, process.env);
  return lastCommit !== undefined && workspace?.hasState === true && workspace.lastCheckpoint() !== lastCommit;
}

function verdictOf(run: RunSummary, fixes: number, wasVerified: boolean, lastCommit: string | undefined): string {
  const status = describeStatus(run.status.kind === "archived" ? { ...run, status: run.status.prior } : run);
  if (!wasVerified || !isFinished(run.status) || status === "cancelled") return status;
  const after = fixes > 0 ? `, after ${fixes} ${fixes === 1 ? "fix" : "fixes"}` : "";
  if (run.failed_stages.includes("verify")) return `verify failed${after}`;
  if (status !== "succeeded") return status;
  return isUpdated(run, lastCommit) ? "not verified since its update" : `verified${after}`;
}

export async function comparisonOf(client: Client, run: RunSummary): Promise<Comparison> {
  const replies = emptyReplies();
  const started: (string | undefined)[] = [];
  let lastCommit: string | undefined;
  for await (const event of client.events(run.run_id)) {
    applyToReplies(replies, event);
    if (event.event === "stage.started" && run.workflow_slug === "exec") started.push(event.node_id);
    if (event.event === "run.completed") lastCommit = event.properties.final_git_commit_sha;
  }
  const files = run.workspace_ready
    ? await client.request("listFiles", [run.run_id], { query: { "page[limit]": 1 } }).catch(() => undefined)
    : undefined;
  return {
    run_id: run.run_id,
    attempt: run.group?.attempt ?? 1,
    agent: run.group?.agent ?? run.models.join(", "),
    status: run.status,
    verdict: verdictOf(run, started.filter((id) => id === "fix").length, started.includes("verify"), lastCommit),
    files_changed: files?.meta.total_changed ?? run.files_changed,
    additions: files?.meta.stats.additions ?? 0,
    deletions: files?.meta.stats.deletions ?? 0,
    duration_ms: elapsedOf(run, Date.now()),
    total_usd_micros: run.total_usd_micros,
    summary: summaryIn(replies) || (replies.finals.at(-1) ?? ""),
  };
}

export function describeComparison(attempts: readonly Comparison[]): string {
  const rows = attempts.map((each) => [
    `${each.attempt}`,
    shortId(each.run_id),
    excerpt(each.agent, 28) || "-",
    each.verdict,
    `${each.files_changed}`,
    `+${each.additions} -${each.deletions}`,
    each.duration_ms === null ? "-" : formatDuration(each.duration_ms),
    formatUsd(each.total_usd_micros),
  ]);
  const summaries = attempts.flatMap(({ attempt, summary }) =>
    summary ? `${attempt}: ${excerpt(summary, MAX_SUMMARY_LENGTH)}` : [],
  );
  return [table([HEADINGS, ...rows]), ...summaries].join("\n\n");
}
