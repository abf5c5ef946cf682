import type { Client } from "@fabro/client";
import type { Billing, RunState, Spending } from "@fabro/protocol";
import {
  excerpt,
  formatDuration,
  formatTokens,
  formatUsd,
  microsOf,
  plural,
  shortId,
  statusOfSteer,
} from "@fabro/protocol";
import type { Span } from "../output.ts";
import { commandLineFor } from "../self.ts";

function verdict({ phase, durationMs = 0, error }: RunState): Span {
  const time = formatDuration(durationMs);
  if (phase.kind === "succeeded") {
    return phase.reason === "completed"
      ? [`✓ The run succeeded in ${time}.`, "green"]
      : [`✓ The run partly succeeded in ${time}.`, "yellow"];
  }
  const wasCancelled = phase.kind === "failed" && phase.reason === "cancelled";
  return wasCancelled
    ? [`✗ The run was cancelled after ${time}.`, "yellow"]
    : [`✗ The run failed after ${time}: ${error}`, "red"];
}

const MAX_PARTS = 6;

function costLines({ total, byStage, byModel }: Billing): Span[] {
  const describe = (spending: Spending): string =>
    `${formatUsd(microsOf(spending), spending.tokens.estimated)}, ${formatTokens(spending.tokens.total_tokens)} tokens`;
  const parts = (title: string, table: Map<string, Spending>): Span => {
    const byCost = [...table].sort(
      ([, a], [, b]) => b.usdNanos - a.usdNanos || b.tokens.total_tokens - a.tokens.total_tokens,
    );
    const shown = byCost.slice(0, MAX_PARTS).map(([name, spending]) => `${name} (${describe(spending)})`);
    return [
      `    ${title} ${shown.join(", ")}${table.size > MAX_PARTS ? ` and ${table.size - MAX_PARTS} more` : ""}`,
      "dim",
    ];
  };
  if (total.tokens.total_tokens === 0 && !total.hasUnpriced) return [];
  return [
    [`  Cost: ${describe(total)}${total.tokens.estimated ? " (in part estimated)" : ""}`],
    parts("by stage:", byStage),
    parts("by model:", byModel),
  ];
}

/** The last lines of an attached run. */
export function closingLines(state: RunState): Span[] {
  const lines: Span[] = [[""], verdict(state)];
  if (state.failedNodes.size > 0) lines.push([`  Last outcome failed: ${[...state.failedNodes].join(", ")}`, "yellow"]);
  if (state.filesChanged.size > 0) {
    lines.push([
      `  ${plural(state.filesChanged.size, "file")} changed: ${excerpt([...state.filesChanged].join(", "), 200)}`,
    ]);
  }
  if (state.secretFiles.length > 0)
    lines.push([`  Not committed, because of a secret: ${excerpt(state.secretFiles.join(", "), 200)}`, "yellow"]);
  const steers = [...state.steers.all.values()];
  const dropped = steers.filter((steer) => statusOfSteer(steer) === "dropped").length;
  if (steers.length > 0) {
    lines.push([
      `  Steers: ${steers.length - dropped} delivered, ${dropped} dropped`,
      dropped > 0 ? "yellow" : undefined,
    ]);
  }
  lines.push(...costLines(state.billing));
  const id = shortId(state.runId);
  const next = (what: string, command: string): Span => [
    `  ${what.padEnd(18)}${commandLineFor(`${command} ${id}`)}`,
    "cyan",
  ];
  if (state.hasWorkspace)
    lines.push(next("See the changes:", "diff"), next("Take them:", "apply"), next("The workspace:", "path"));
  // A resume would only run the check again.
  if (
    state.phase.kind === "failed" &&
    state.phase.reason !== "cancelled" &&
    state.spec.workflow_slug === "exec" &&
    state.failedNodes.has("verify")
  )
    lines.push([`  The agent has no fixes left. For more: ${commandLineFor(`continue ${id}`)} "what to try"`, "cyan"]);
  else if (state.phase.kind === "failed") lines.push(next("Pick it up again:", "resume"));
  return lines;
}

/** A description is paid for after the run has ended and its cost was shown. */
export async function describingCost(client: Client, runId: string): Promise<string | undefined> {
  const { stages, totals } = await client.billing(runId);
  const row = stages.find(({ stage }) => stage.id === "description");
  if (!row) return undefined;
  const [own, total] = [row.billing, totals].map((each) => formatUsd(each.total_usd_micros, each.estimated));
  return `Cost of describing the work: ${own}. The run's total is now ${total}.`;
}

/** Waits for a pull request that is being opened. */
export async function pullRequestLines(client: Client, runId: string): Promise<Span[]> {
  const { pull_request, pull_request_error, review_watch } = await client.request("getPullRequest", [runId]);
  const lines: Span[] = pull_request ? [[`  Pull request: ${pull_request.html_url}`, "cyan"]] : [];
  const cost = pull_request && (await describingCost(client, runId));
  if (cost) lines.push([`  ${cost}`]);
  if (review_watch) lines.push([`  ${review_watch}`]);
  const problem = pull_request_error ?? pull_request?.warning;
  return problem ? [...lines, [`  ${problem}`, "yellow"]] : lines;
}
