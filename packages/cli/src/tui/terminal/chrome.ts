import { clip, type Row, rowWidth, widthOf } from "../../views/cells.ts";

export type Hint = [key: string, meaning: string];

/** As many rows as it takes to list every key. */
export function footer(hints: readonly Hint[], width: number): Row[] {
  const rows: Row[] = [];
  for (const [key, meaning] of hints) {
    const row = rows.at(-1);
    const spans: Row = [
      [key, "bold"],
      [` ${meaning}`, "dim"],
    ];
    if (row && rowWidth(row) + widthOf(`  ${key} ${meaning}`) <= width) row.push(["  "], ...spans);
    else rows.push(spans);
  }
  return rows;
}

/** A line across the window, with a label at each end. The left label is clipped first. */
export function rule(width: number, left: Row = [], right: Row = []): Row {
  const spaced = (label: Row): Row => (label.length > 0 ? [[" "], ...label, [" "]] : []);
  const end = spaced(clip(right, Math.floor(width / 2)));
  const start = spaced(clip(left, width - rowWidth(end) - 5));
  const line = "─".repeat(Math.max(1, width - rowWidth(start) - rowWidth(end) - 2));
  return [["─", "dim"], ...start, [line, "dim"], ...end, ["─", "dim"]];
}
