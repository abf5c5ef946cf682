import { shownStages, spentIn, stageMarkAndText, timeOf } from "@fabro/format";
import { formatTokens, formatUsd, microsOf, type RunState, type StageState } from "@fabro/protocol";
import type { Span } from "../../output.ts";
import type { Row } from "../../views/cells.ts";
import { activityRows } from "../../views/running-stages.ts";
import type { Size } from "../terminal/terminal.ts";
import { type Column, List } from "./list.ts";
import type { OpenRun } from "./open-run.ts";
import { Throughput } from "./throughput.ts";

const SPARKLINE_SECONDS = 60;

export interface StageItem {
  stage: StageState;
  state: RunState;
  run: OpenRun;
}

function statusCell({ stage, state, run }: StageItem): Span {
  const { mark, words } = stageMarkAndText(stage, state, run.activity.get(stage.id));
  return [`${mark[0]} ${words}`, mark[1]];
}

function spendingCell(describe: (tokens: number, micros: number | null) => string): Column<StageItem>["cell"] {
  return ({ stage, state }) => {
    const spending = state.billing.byStage.get(stage.id);
    return [spending ? describe(spending.tokens.total_tokens, microsOf(spending)) : "-"];
  };
}

const COLUMNS: Column<StageItem>[] = [
  { title: "STATUS", max: 24, rank: 8, cell: statusCell },
  { title: "STAGE", max: 32, rank: 9, cell: ({ stage }) => [stage.id] },
  { title: "KIND", max: 18, rank: 1, cell: ({ stage }) => [stage.kind, "dim"] },
  { title: "TIME", max: 8, rank: 7, alignsRight: true, cell: (item) => [timeOf(item.stage, item.state)] },
  { title: "TOKENS", max: 8, rank: 3, alignsRight: true, cell: spendingCell((tokens) => formatTokens(tokens)) },
  { title: "COST", max: 10, rank: 5, alignsRight: true, cell: spendingCell((_, micros) => formatUsd(micros)) },
  { title: "LABEL", max: 100, rank: 2, cell: ({ stage }) => [stage.scope.node_label ?? ""] },
];

export function stageList(): List<StageItem> {
  const wordsOf = (item: StageItem): string =>
    [item.stage.id, item.stage.kind, item.stage.scope.node_label, statusCell(item)[0]].join(" ");
  return new List(COLUMNS, ({ stage }) => stage.id, wordsOf);
}

export function stagesOf(run: OpenRun): StageItem[] {
  const state = run.state();
  if (!state) return [];
  return shownStages(state).map((stage) => ({ stage, state, run }));
}

function peekHeading(item: StageItem, width: number): Row[] {
  const { stage, state, run } = item;
  const facts = [
    timeOf(item.stage, item.state),
    ...spentIn(state, stage.id),
    ...(state.billing.byStage.get(stage.id)?.relatedIds ?? []),
  ];
  const heading: Row = [[`${stage.id} `, "bold"], statusCell(item), [` · ${facts.join(" · ")}`, "dim"]];
  if (!state.activeStages.has(stage)) return [heading];
  const throughput = run.throughput.get(stage.id) ?? new Throughput();
  const { bars, perSecond } = throughput.sparkline(Math.min(SPARKLINE_SECONDS, width - 20), Date.now());
  return [
    heading,
    [
      [bars, "cyan"],
      [` ${formatTokens(perSecond)} characters/s`, "dim"],
    ],
  ];
}

/** One stage's latest rows, scrolled up by `back` rows. Also returns `back`, clamped to what exists. */
export function peek(item: StageItem, { width, height }: Size, back: number): { rows: Row[]; back: number } {
  const { stage, state, run } = item;
  const heading = peekHeading(item, width);
  const room = Math.max(0, height - heading.length);
  let rows = activityRows(run.activity.get(stage.id), state, { width, height: room });
  for (const entry of run.entries.get(stage.id)?.toReversed() ?? [])
    if (rows.length < room + back) rows = [...entry(width), ...rows];
  const start = Math.max(0, rows.length - room - back);
  return { rows: [...heading, ...rows.slice(start, start + room)], back: Math.max(0, rows.length - room - start) };
}
