import {
  briefStages,
  briefStatus,
  describeSpending,
  describeStatus,
  elapsedOf,
  formatClock,
  listedNameOf,
  markOf,
  needsPerson,
  problemOf,
  searchTextOf,
} from "@fabro/format";
import { formatTokens, formatUsd, isFinished, type RunSummary, shortId } from "@fabro/protocol";
import type { Span } from "../../output.ts";
import { type Row, rowWidth } from "../../views/cells.ts";
import { type Column, List } from "./list.ts";

const hasSpent = (run: RunSummary): boolean => run.total_tokens > 0 || run.total_usd_micros !== 0;

function timeOf(run: RunSummary): string {
  const elapsed = elapsedOf(run, Date.now());
  return elapsed === null ? "-" : formatClock(elapsed);
}

const COLUMNS: Column<RunSummary>[] = [
  { title: "STATUS", max: 24, rank: 8, cell: (run) => [`${markOf(run)[0]} ${briefStatus(run)}`, markOf(run)[1]] },
  { title: "NAME", max: 24, rank: 9, cell: (run) => [listedNameOf(run)] },
  { title: "RUN", max: 12, rank: 1, cell: (run) => [shortId(run.run_id), "dim"] },
  { title: "STAGE", max: 24, rank: 3, cell: (run) => [briefStages(run) || "-"] },
  { title: "TIME", max: 8, rank: 7, alignsRight: true, cell: (run) => [timeOf(run)] },
  {
    title: "TOKENS",
    max: 8,
    rank: 2,
    alignsRight: true,
    cell: (run) => [hasSpent(run) ? formatTokens(run.total_tokens) : "-"],
  },
  {
    title: "COST",
    max: 10,
    rank: 5,
    alignsRight: true,
    cell: (run) => [hasSpent(run) ? formatUsd(run.total_usd_micros, run.estimated) : "-"],
  },
  { title: "GOAL", max: 100, rank: 4, cell: (run) => [run.title] },
];

export function fleetList(): List<RunSummary> {
  return new List(COLUMNS, ({ run_id }) => run_id, searchTextOf);
}

/** Why a run needs a person or has failed, or else its title. */
export function aboutRun(run: RunSummary): Row {
  const [question] = run.open_questions;
  const about: Span = question === undefined ? [problemOf(run) ?? run.title] : [`? ${question}`, "bold"];
  return [[`${shortId(run.run_id)} ${run.repository.name}  `, "dim"], about];
}

const GROUPS: [mark: Span, name: string, holds: (run: RunSummary) => boolean][] = [
  [["?", "yellow"], "for you", needsPerson],
  [["●", "cyan"], "running", ({ status }) => status.kind === "running"],
  [["○", "dim"], "queued", ({ status }) => !isFinished(status)],
  [["✓", "green"], "succeeded", ({ status }) => status.kind === "succeeded"],
  [["⊘", "dim"], "cancelled", (run) => describeStatus(run) === "cancelled"],
  [["✗", "red"], "failed", () => true],
];

/** A run that an undo started carries its source's spending, which counts once. */
export function totalSpendingOf(runs: readonly RunSummary[]): { tokens: number; micros: number } {
  const ids = new Set(runs.map(({ run_id }) => run_id));
  const total = { tokens: 0, micros: 0 };
  for (const { total_tokens, total_usd_micros, forked_from, inherited } of runs) {
    const counted = ids.has(forked_from ?? "") ? inherited : undefined;
    total.tokens += total_tokens - (counted?.tokens ?? 0);
    total.micros += total_usd_micros === null ? 0 : total_usd_micros - (counted?.usd_micros ?? 0);
  }
  return total;
}

/** Computes counts and totals once. The returned function adds the clock and the layout on each frame. */
export function headerOf(runs: readonly RunSummary[]): (width: number) => Row[] {
  const groups = runs.map((run) => GROUPS.find(([, , holds]) => holds(run)));
  const counts = GROUPS.flatMap((group): Row => {
    const [[symbol, style], name] = group;
    const count = groups.filter((each) => each === group).length;
    return count === 0 ? [] : [[`  ${symbol} `, style], [`${count} ${name}`]];
  });
  const { tokens, micros } = totalSpendingOf(runs);
  const hasUnpriced = runs.some((run) => run.total_usd_micros === null);
  const spent =
    describeSpending(tokens, hasUnpriced && micros === 0 ? null : micros).join(" · ") +
    (hasUnpriced && micros > 0 ? " or more" : "");
  const [since] = runs.flatMap(({ status, start_time }) => (isFinished(status) ? [] : (start_time ?? []))).sort();
  return (width) => {
    const left: Row = [["fabro top", "bold"], ...counts];
    const totals: Row = [[[spent, since && formatClock(Date.now() - Date.parse(since))].filter(Boolean).join(" · ")]];
    const gap = width - rowWidth(left) - rowWidth(totals);
    return gap >= 2 ? [[...left, [" ".repeat(gap)], ...totals]] : [left, totals];
  };
}
