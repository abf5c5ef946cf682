import stringWidth from "string-width";
import { plain, type Span } from "../output.ts";

export type Row = Span[];

const ONE_COLUMN_EACH = /^[ -~…]*$/;
/** A character with its marks, modifiers and joined parts. Intl.Segmenter is exact, but too slow for every frame. */
const CLUSTER = /\p{RI}{2}|.(?:\p{M}|\p{Emoji_Modifier}|[\u{e0020}-\u{e007f}]|\u200d\S)*/gsu;
const MAX_CACHED_WIDTHS = 10_000;
const MAX_TAIL_LENGTH = 16_384;
const widths = new Map<string, number>();

export function clustersOf(text: string): string[] {
  return text.match(CLUSTER) ?? [];
}

function clusterWidth(cluster: string): number {
  // A tab is left only in the editor, which shows it as a space.
  if (cluster.length === 1 && cluster < "\x7f") return 1;
  const width = widths.get(cluster) ?? stringWidth(cluster);
  if (widths.size < MAX_CACHED_WIDTHS) widths.set(cluster, width);
  return width;
}

/** In terminal columns. */
export function widthOf(text: string): number {
  return ONE_COLUMN_EACH.test(text)
    ? text.length
    : clustersOf(text).reduce((sum, cluster) => sum + clusterWidth(cluster), 0);
}

/** The longest prefix of `text` that fits in `width` columns. */
export function fitting(text: string, width: number): string {
  if (ONE_COLUMN_EACH.test(text.slice(0, width + 1))) return text.slice(0, Math.max(0, width));
  let left = width;
  for (const { 0: cluster, index } of text.matchAll(CLUSTER)) {
    left -= clusterWidth(cluster);
    if (left < 0) return text.slice(0, index);
  }
  return text;
}

export function oneLine(text: string): string {
  return ONE_COLUMN_EACH.test(text) ? text : plain(text).replace(/[\t\n]/g, " ");
}

/** Breaks one line at spaces where it can. The pieces, joined, are the line. */
export function piecesOf(line: string, width: number): string[] {
  const pieces: string[] = [];
  let rest = line;
  do {
    const fits = fitting(rest, Math.max(2, width)) || rest;
    const end = fits.length === rest.length ? fits.length : fits.lastIndexOf(" ") + 1;
    pieces.push(end > fits.length / 2 ? fits.slice(0, end) : fits);
    rest = rest.slice(pieces.at(-1)?.length);
  } while (rest !== "");
  return pieces;
}

export function linesOf(text: string): string[] {
  return plain(text).replaceAll("\t", "    ").trimEnd().split("\n");
}

/** Wrapped text, with `margin` before every row. */
export function paragraph(margin: Span, [text, style]: Span, width: number): Row[] {
  const room = width - widthOf(margin[0]);
  return linesOf(text).flatMap((line) => piecesOf(line, room).map((piece): Row => [margin, [piece.trimEnd(), style]]));
}

/** The last `count` wrapped rows of a text. Only the end is wrapped, so a long text costs no more. */
export function lastRows(margin: Span, [text, style]: Span, { width, count }: { width: number; count: number }): Row[] {
  let rows: Row[] = [];
  const lines = text.trim() === "" ? [] : linesOf(text.slice(-MAX_TAIL_LENGTH));
  for (const line of lines.toReversed())
    if (rows.length < count) rows = [...paragraph(margin, [line, style], width), ...rows];
  return rows.slice(Math.max(0, rows.length - count));
}

export function rowWidth(row: Row): number {
  return row.reduce((sum, [text]) => sum + widthOf(text), 0);
}

/** Cuts a row to `width` columns, and removes control codes and line breaks. */
export function clip(row: Row, width: number): Row {
  const clean = row.map(([text, style]): Span => [oneLine(text), style]);
  if (rowWidth(clean) <= width) return clean;
  const kept: Row = [];
  let left = width - 1;
  for (const [text, style] of clean) {
    const fits = fitting(text, left);
    left -= widthOf(fits);
    kept.push([fits.length < text.length ? `${fits}…` : fits, style]);
    if (fits.length < text.length) break;
  }
  return kept;
}

/** Up to `count` rows. If some are left out, the last says how many. */
export function firstRows(rows: readonly Row[], count: number, margin: Span): Row[] {
  if (rows.length <= count) return [...rows];
  const shown = rows.slice(0, Math.max(0, count - 1));
  return [...shown, [margin, [`… ${rows.length - shown.length} more lines`, "dim"]]];
}

/** The `count` items around the one at `index`. */
export function around<Item>(items: readonly Item[], index: number, count: number): Item[] {
  const start = Math.max(0, Math.min(index - Math.floor(count / 2), items.length - count));
  return items.slice(start, start + Math.max(0, count));
}

/** A hanging indent: `lead` goes before the first row, and spaces of the same width before the others. */
export function hanging(lead: Row, rows: readonly Row[]): Row[] {
  return rows.map((row, index): Row => (index === 0 ? [...lead, ...row] : [[" ".repeat(rowWidth(lead))], ...row]));
}
