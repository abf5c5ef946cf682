import { createInterface } from "node:readline";

/** Asks a yes-or-no question on the terminal. Anything but yes is no. */
export function confirm(question: string): Promise<boolean> {
  // The terminal's own line editing is enough, and leaves its modes as they are.
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write(question);
  return new Promise((done) => {
    lines.once("close", () => done(false));
    lines.once("line", (line) => {
      done(/^y(es)?$/i.test(line.trim()));
      lines.close();
    });
  });
}
