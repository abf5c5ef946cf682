import { oneLine, padding, widthOf } from "./cells.ts";

export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(oneLine));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, widthOf(row[column] ?? "")), 0),
  );
  const lineOf = (row: readonly string[]): string =>
    row.map((cell, column) => cell + padding(cell, widths[column] ?? 0)).join("  ");
  return cells.map((row) => lineOf(row).trimEnd()).join("\n");
}
