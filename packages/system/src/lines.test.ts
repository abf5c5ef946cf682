import assert from "node:assert/strict";
import { once } from "node:events";
import { Readable } from "node:stream";
import { test } from "node:test";
import { onLines } from "./lines.ts";

test("only a newline ends a line, wherever the chunks are cut", async () => {
  const bytes = Buffer.from("a\u2028b\u2029c\rd\r\n\né\nlast");
  for (const chunks of [[bytes], [...bytes].map((byte) => Buffer.of(byte))]) {
    const [input, lines] = [Readable.from(chunks), [] as string[]];
    onLines(input, (line) => lines.push(line));
    await once(input, "end");
    assert.deepEqual(lines, ["a\u2028b\u2029c\rd", "", "é", "last"]);
  }
});
