export type TokenKind =
  "word" | "string" | "->" | "--" | "{" | "}" | "[" | "]" | "=" | ";" | "," | ":" | "+" | "invalid" | "end";

export interface Token {
  kind: TokenKind;
  /** A string's value; for `invalid`, what is wrong. */
  text: string;
  offset: number;
  startsLine: boolean;
  /** For `invalid`: what to do about it. */
  fix?: string;
}

const SPACE_OR_LINE_COMMENT = /\s+|(?:\/\/|#)[^\n]*|\\\n/y;
/** Wider than Graphviz's ID, to take `30s`, `manager.max_cycles` and `gpt-5.2`. A dash that starts an arrow ends it. */
const WORD = /-?(?:[\w.]|[^\0-\x7f\s“”‘’]|-(?![->]))+/y;
const PUNCTUATION = /->|--|[{}[\]=;,:+]/y;
const QUOTE_OR_BACKSLASH = /["\\]/g;
const ESCAPES: Record<string, string> = { '"': '"', "\\": "\\", n: "\n", t: "\t", "\n": "" };

/** Splits DOT text into tokens, one at a time. After the last, every call gives `end`. */
export class Lexer {
  readonly #text: string;
  #offset = 0;

  constructor(text: string) {
    this.#text = text;
  }

  next(): Token {
    const previousEnd = this.#offset;
    this.#skipSpaceAndComments();
    const offset = this.#offset;
    const startsLine = previousEnd === 0 || this.#text.slice(previousEnd, offset).includes("\n");
    return { ...this.#read(), offset, startsLine };
  }

  #match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#offset;
    const found = pattern.exec(this.#text)?.[0];
    this.#offset += found?.length ?? 0;
    return found;
  }

  #skipSpaceAndComments(): void {
    for (;;) {
      if (this.#match(SPACE_OR_LINE_COMMENT)) continue;
      const close = this.#text.startsWith("/*", this.#offset) ? this.#text.indexOf("*/", this.#offset + 2) : -1;
      if (close === -1) return;
      this.#offset = close + 2;
    }
  }

  #read(): Pick<Token, "kind" | "text" | "fix"> {
    const character = this.#text[this.#offset];
    if (character === undefined) return { kind: "end", text: "" };
    if (character === '"') return this.#readString();
    if (character === "<") return this.#readHtml();
    if (this.#text.startsWith("/*", this.#offset)) return this.#unclosed("comment", "*/");
    const punctuation = this.#match(PUNCTUATION);
    if (punctuation) return { kind: punctuation as TokenKind, text: punctuation };
    const word = this.#match(WORD);
    if (word) return { kind: "word", text: word };
    this.#offset++;
    const fix = /['“”‘’]/.test(character)
      ? 'Quote text with straight double quotes: "like this".'
      : "Remove it, or put the value that holds it in double quotes.";
    return { kind: "invalid", text: `Unexpected character ${JSON.stringify(character)}.`, fix };
  }

  #readString(): Pick<Token, "kind" | "text" | "fix"> {
    let value = "";
    let from = this.#offset + 1;
    for (;;) {
      QUOTE_OR_BACKSLASH.lastIndex = from;
      const found = QUOTE_OR_BACKSLASH.exec(this.#text);
      if (!found) return this.#unclosed("string", '"');
      value += this.#text.slice(from, found.index);
      if (found[0] === '"') {
        this.#offset = found.index + 1;
        return { kind: "string", text: value };
      }
      const escaped = this.#text.charAt(found.index + 1);
      value += ESCAPES[escaped] ?? `\\${escaped}`;
      from = found.index + 2;
    }
  }

  #readHtml(): Pick<Token, "kind" | "text" | "fix"> {
    let depth = 0;
    for (let index = this.#offset; index < this.#text.length; index++) {
      if (this.#text[index] === "<") depth++;
      if (this.#text[index] === ">" && --depth === 0) {
        const text = this.#text.slice(this.#offset + 1, index);
        this.#offset = index + 1;
        return { kind: "string", text };
      }
    }
    return this.#unclosed("HTML label", ">");
  }

  #unclosed(what: string, closer: string): Pick<Token, "kind" | "text" | "fix"> {
    this.#offset = this.#text.length;
    return { kind: "invalid", text: `This ${what} is never closed.`, fix: `End it with ${closer}.` };
  }
}
