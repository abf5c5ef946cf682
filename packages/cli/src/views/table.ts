import { oneLine, widthOf } from "./cells.ts";

/** Most cells in a column repeat, so each distinct text is cleaned, measured and padded once. */
function paddedColumn(cells: readonly string[]): string[] {
  const lines = [...new Set(cells)].map((cell) => {
    const text = oneLine(cell);
    return { cell, text, width: widthOf(text) };
  });
  const widest = lines.reduce((most, { width }) => Math.max(most, width), 0);
  const padded = new Map(lines.map(({ cell, text, width }) => [cell, text + " ".repeat(widest - width)]));
  return cells.map((cell) => padded.get(cell) ?? "");
}

export function table(rows: readonly (readonly string[])[]): string {
  const columns = (rows[0] ?? []).map((_, column) => paddedColumn(rows.map((row) => row[column] ?? "")));
  const lineAt = (row: number): string => columns.map((cells) => cells[row]).join("  ");
  return rows.map((_, row) => lineAt(row).trimEnd()).join("\n");
}
