import { plain, type Style, styled } from "../output.ts";

/** stderr, where streamed text and whole lines take turns without ever sharing a line. */
export class Screen {
  /** Whose text the cursor stands after, if it is not at the start of a line. */
  #openLineOf: string | undefined;

  line(text: string, style?: Style): void {
    this.endLine();
    process.stderr.write(`${styled(style, text)}\n`);
  }

  /** Continues the line if `source` wrote last, and starts each new line with `margin`. */
  stream(source: string, margin: string, text: string, style?: Style): void {
    let output = "";
    for (const part of plain(text).match(/[^\n]*\n|[^\n]+/g) ?? []) {
      if (this.#openLineOf !== source)
        output += `${this.#openLineOf === undefined ? "" : "\n"}${styled("dim", margin)}`;
      const endsLine = part.endsWith("\n");
      output += endsLine ? `${styled(style, part.slice(0, -1))}\n` : styled(style, part);
      this.#openLineOf = endsLine ? undefined : source;
    }
    process.stderr.write(output);
  }

  endLine(): void {
    if (this.#openLineOf !== undefined) process.stderr.write("\n");
    this.#openLineOf = undefined;
  }

  prompt(): void {
    this.stream("prompt", "", "> ");
  }

  /** The terminal has echoed the newline. */
  promptAnswered(): void {
    this.#openLineOf = undefined;
  }
}
