import { matchesFilter } from "@fabro/format";
import type { Span } from "../../output.ts";
import { around, clip, clustersOf, oneLine, type Row, rowWidth, widthOf } from "../../views/cells.ts";
import type { Key } from "../terminal/keys.ts";
import type { Size } from "../terminal/terminal.ts";

export interface Column<Item> {
  title: string;
  cell(item: Item): Span;
  max: number;
  /** When the window is too narrow, the column with the lowest rank is dropped first. */
  rank: number;
  alignsRight?: boolean;
}

/** The last column takes what room is left, and is not worth showing in less than this. */
const MIN_LAST_COLUMN = 12;
const GAP = "  ";

export function stepOf({ name }: Key, page: number): number | undefined {
  const all = Number.MAX_SAFE_INTEGER;
  return { up: -1, down: 1, pageup: -page, pagedown: page, home: -all, end: all }[name];
}

/** A table with a filter and a selection. The selection stays on its item when the order changes. */
export class List<Item> {
  filter = "";
  readonly #columns: readonly Column<Item>[];
  readonly #idOf: (item: Item) => string;
  readonly #wordsOf: (item: Item) => string;
  #all: readonly Item[] = [];
  #shown: readonly Item[] = [];
  #selectedId: string | undefined;
  #page = 10;

  constructor(columns: readonly Column<Item>[], idOf: (item: Item) => string, wordsOf: (item: Item) => string) {
    this.#columns = columns;
    this.#idOf = idOf;
    this.#wordsOf = wordsOf;
  }

  get selected(): Item | undefined {
    return this.#shown.find((item) => this.#idOf(item) === this.#selectedId);
  }

  /** `preferred` is selected if nothing is. */
  set(items: readonly Item[], preferred?: Item): void {
    this.#all = items;
    this.#shown = items.filter((item) => this.filter === "" || matchesFilter(this.#wordsOf(item), this.filter));
    if (!this.selected) this.#select(preferred && this.#shown.includes(preferred) ? preferred : this.#shown[0]);
  }

  press(key: Key): void {
    const step = stepOf(key, this.#page);
    if (step !== undefined)
      return this.#select(this.#shown[Math.max(0, Math.min(this.#at() + step, this.#shown.length - 1))]);
    if (key.name === "backspace") this.filter = clustersOf(this.filter).slice(0, -1).join("");
    else if (key.name === "escape" || key.name === "ctrl+u") this.filter = "";
    // Ignore a leading slash, which users type from habit to start a filter.
    else this.filter = (this.filter + oneLine(key.text)).replace(/^[/ ]+/, "").slice(0, 200);
    this.set(this.#all);
  }

  /** The filter and the place in the list. */
  position(): Row {
    const place: Span = [`${this.#at() + 1} of ${this.#shown.length}`, "dim"];
    return this.filter === "" ? [place] : [["filter: ", "dim"], [this.filter, "bold"], [" ", "inverse"], [" "], place];
  }

  rows({ width, height }: Size, ifEmpty: string): Row[] {
    if (this.#shown.length === 0)
      return [[], [[`  ${this.#all.length > 0 ? "Nothing matches. Esc clears the filter." : ifEmpty}`, "dim"]]];
    this.#page = Math.max(1, height - 1);
    const items = around(this.#shown, this.#at(), this.#page);
    const laidOut = this.#columns.map((column) => {
      const cells = [[column.title, "dim"] satisfies Span, ...items.map(column.cell)].map(
        ([text, style]): Span => [oneLine(text), style],
      );
      return { column, cells, width: Math.min(column.max, Math.max(...cells.map(([text]) => widthOf(text)))) };
    });
    const last = laidOut.at(-1);
    const widthOfAll = (): number => laidOut.reduce((sum, each) => sum + each.width + GAP.length, 0);
    if (last) last.width = Math.min(last.width, MIN_LAST_COLUMN);
    for (const each of laidOut.toSorted((a, b) => a.column.rank - b.column.rank).slice(0, -2))
      if (widthOfAll() > width) laidOut.splice(laidOut.indexOf(each), 1);
    if (last) last.width += width - widthOfAll();

    return [undefined, ...items].map((item, index): Row => {
      const isSelected = item !== undefined && this.#idOf(item) === this.#selectedId;
      const spans = laidOut.flatMap(({ column, cells, width: room }, place): Row => {
        const cell = clip([cells[index] ?? [""]], room);
        const space: Span = [" ".repeat(Math.max(0, room - rowWidth(cell)))];
        return [
          [place > 0 ? GAP : isSelected ? "❯ " : "  "],
          ...(column.alignsRight ? [space, ...cell] : [...cell, space]),
        ];
      });
      return isSelected ? [[spans.map(([text]) => text).join(""), "inverse"]] : spans;
    });
  }

  #at(): number {
    return this.#shown.findIndex((item) => this.#idOf(item) === this.#selectedId);
  }

  #select(item: Item | undefined): void {
    if (item) this.#selectedId = this.#idOf(item);
  }
}
