import assert from "node:assert/strict";
import { PassThrough, Readable } from "node:stream";
import { test } from "node:test";
import { ControlMessage } from "@fabro/protocol/events";
import fc from "fast-check";
import { readMessages, writeMessage } from "./pipe.ts";

async function read(input) {
  const received = [];
  await readMessages(input, ControlMessage, (item) => received.push(item.message?.text ?? item.kind));
  return received;
}

const line = (text) => `${JSON.stringify({ v: 1, type: "run.replay", text })}\n`;

test("a bad line or a null is skipped, and what follows is still read", async () => {
  const input = Readable.from([Buffer.from(`${line("a")}{oops\nnull\n42\r\n${line("b")}{"v":1,"type":"run.rep`)]);
  assert.deepEqual(await read(input), ["a", "skipped", "skipped", "skipped", "b"]);
});

test("messages come through whole wherever the bytes are cut", async () => {
  const property = fc.asyncProperty(
    fc.array(fc.string({ unit: "binary" })),
    fc.integer({ min: 1, max: 9 }),
    async (texts, size) => {
      const bytes = Buffer.from(texts.map(line).join(""));
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
        bytes.subarray(index * size, (index + 1) * size),
      );
      assert.deepEqual(await read(Readable.from(chunks)), texts);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a message too long for a line goes in pieces, even through the middle of a character", async () => {
  const pipe = new PassThrough();
  const text = `x${"😀".repeat(2_200_000)}`;
  const reading = read(pipe);
  writeMessage(pipe, { type: "run.replay", text });
  pipe.end();
  assert.ok((await reading)[0] === text);
});
