import { plain } from "../../output.ts";
import { around, clustersOf, fitting, piecesOf, type Row, widthOf } from "../../views/cells.ts";
import type { Key } from "./keys.ts";

/** Eight times what a steer may hold. Laying out more would make every key slow. */
const MAX_DRAFT_LENGTH = 65_536;
/** How much text beside the cursor to segment. Longer than any one character with its combining marks. */
const MAX_CLUSTER = 64;

/** A multi-line text editor with readline's key bindings. */
export class Editor {
  #text = "";
  #cursor = 0;
  #killed = "";
  /** The width at the last draw, which decides the wrapped rows that Up and Down move through. */
  #width = 80;

  get text(): string {
    return this.#text;
  }

  get beforeCursor(): string {
    return this.#text.slice(0, this.#cursor);
  }

  insert(text: string): void {
    this.#replace(this.#cursor, this.#cursor, plain(text));
  }

  take(): string {
    return this.#replace(0, this.#text.length, "");
  }

  /** Puts `text` before whatever has been typed since it was taken. */
  restore(text: string): void {
    this.#replace(0, 0, plain(text) + (this.#text === "" ? "" : "\n"));
    this.#cursor = this.#text.length;
  }

  /** Returns false if the typed text would not fit. */
  press({ name, text }: Key): boolean {
    const isNewline = name === "enter" || name === "meta+return";
    const typed = isNewline ? "\n" : name === "ctrl+y" ? this.#killed : plain(text);
    if (typed !== "" && this.#text.length + typed.length > MAX_DRAFT_LENGTH) return false;
    const erased = this.#placeAfter(ERASES_TO[name] ?? "");
    if (typed !== "") this.#replace(this.#cursor, this.#cursor, typed);
    else if (erased === undefined) this.#cursor = this.#placeAfter(name) ?? this.#cursor;
    else {
      const gone = this.#replace(Math.min(erased, this.#cursor), Math.max(erased, this.#cursor), "");
      if (name !== "backspace" && name !== "delete" && gone !== "") this.#killed = gone;
    }
    return true;
  }

  rows(width: number, maxRows: number, hasCursor: boolean): Row[] {
    this.#width = width;
    const { pieces, at } = this.#layOut();
    return around(pieces, at, maxRows).map((piece): Row => {
      if (!hasCursor || piece !== pieces[at]) return [[piece.text]];
      const offset = this.#cursor - piece.start;
      const [under = " "] = clustersOf(piece.text.slice(offset));
      return [[piece.text.slice(0, offset)], [under, "inverse"], [piece.text.slice(offset + under.length)]];
    });
  }

  #replace(start: number, end: number, text: string): string {
    const gone = this.#text.slice(start, end);
    this.#text = this.#text.slice(0, start) + text + this.#text.slice(end);
    this.#cursor = start + text.length;
    return gone;
  }

  #layOut(): { pieces: { text: string; start: number }[]; at: number } {
    const pieces: { text: string; start: number }[] = [];
    let start = 0;
    for (const line of this.#text.split("\n")) {
      // One column is kept for the cursor.
      for (const text of piecesOf(line, this.#width - 1)) {
        pieces.push({ text, start });
        start += text.length;
      }
      start++;
    }
    return { pieces, at: pieces.findLastIndex((piece) => piece.start <= this.#cursor) };
  }

  /** The cursor's position after a movement key. Undefined for any other key. */
  #placeAfter(name: string): number | undefined {
    const [before, after] = [this.#text.slice(0, this.#cursor), this.#text.slice(this.#cursor)];
    switch (MOVES_LIKE[name] ?? name) {
      case "left":
        return (
          before.length - (before.endsWith("\n") ? 1 : (clustersOf(before.slice(-MAX_CLUSTER)).at(-1)?.length ?? 0))
        );
      case "right":
        return before.length + (clustersOf(after.slice(0, MAX_CLUSTER))[0]?.length ?? 0);
      case "meta+b":
        return Math.max(...[" ", "\t", "\n"].map((space) => before.trimEnd().lastIndexOf(space))) + 1;
      case "meta+f":
        return before.length + (/^\s*\S*/.exec(after)?.[0].length ?? 0);
      case "home":
        return before.lastIndexOf("\n") + 1;
      case "end":
        return before.length + `${after}\n`.indexOf("\n");
      case "up":
      case "down": {
        const { pieces, at } = this.#layOut();
        const to = pieces[at + (name === "up" ? -1 : 1)];
        return to && to.start + fitting(to.text, widthOf(before.slice(pieces[at]?.start))).length;
      }
      default:
        return undefined;
    }
  }
}

const MOVES_LIKE: Record<string, string> = {
  "ctrl+a": "home",
  "ctrl+e": "end",
  "ctrl+b": "left",
  "ctrl+f": "right",
  "ctrl+left": "meta+b",
  "meta+left": "meta+b",
  "ctrl+right": "meta+f",
  "meta+right": "meta+f",
};

const ERASES_TO: Record<string, string> = {
  backspace: "left",
  delete: "right",
  "ctrl+w": "meta+b",
  "meta+backspace": "meta+b",
  "meta+d": "meta+f",
  "ctrl+u": "home",
  "ctrl+k": "end",
};
