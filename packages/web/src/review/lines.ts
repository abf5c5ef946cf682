// The lines of a file's hunks, by their numbers.
import type { FileDiff, LineComment } from "@fabro/protocol";

export type Side = NonNullable<LineComment["side"]>;

export interface Range {
  side: Side;
  line: number;
  end_line: number;
}

interface Row {
  old?: number;
  new?: number;
  text: string;
}

function rowsOf(hunks: string): Row[] {
  const rows: Row[] = [];
  const next = { old: 0, new: 0 };
  for (const line of hunks.split("\n")) {
    const header = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (header) Object.assign(next, { old: Number(header[1]), new: Number(header[2]) });
    else if (/^[-+ ]/.test(line))
      rows.push({
        old: line[0] === "+" ? undefined : next.old++,
        new: line[0] === "-" ? undefined : next.new++,
        text: line.slice(1).replace(/\r$/, ""),
      });
  }
  return rows;
}

/** Undefined unless the diff shows every line of the range. */
export function quoteOf({ hunks }: FileDiff, { side, line, end_line }: Range): string | undefined {
  const rows = rowsOf(hunks).filter((row) => (row[side] ?? 0) >= line && (row[side] ?? 0) <= end_line);
  return rows.length > 0 && rows.length === end_line - line + 1 ? rows.map(({ text }) => text).join("\n") : undefined;
}

/** A selection can run in either direction, and from removed lines to added ones. Then it means the new lines. */
export function rangeBetween({ hunks }: FileDiff, ...ends: [side: Side, line: number][]): Range {
  const rows = rowsOf(hunks);
  const places = ends.map(([side, line]) => rows.findIndex((row) => row[side] === line));
  const side = ends.every(([each]) => each === "old") ? "old" : "new";
  const lines = rows.slice(Math.min(...places), Math.max(...places) + 1).flatMap((row) => row[side] ?? []);
  return { side, line: lines[0] ?? 1, end_line: lines.at(-1) ?? 1 };
}

/** Where a comment starts out if no line was selected. */
export function firstChangeOf({ hunks }: FileDiff): Range {
  const rows = rowsOf(hunks);
  const added = rows.find((row) => row.old === undefined)?.new;
  const line = added ?? rows.find((row) => row.new === undefined)?.old ?? 1;
  return { side: added === undefined ? "old" : "new", line, end_line: line };
}

export const pathOn = (file: FileDiff, side: Side = "new"): string => (side === "old" ? file.old_path : file.path);
