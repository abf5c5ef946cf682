import assert from "node:assert/strict";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { Outbox } from "./outbox.ts";

const delta = (text) => ({ event: "command.output.delta", properties: { stream: "stdout", delta: text } });

/** An outbox whose pipe is read only by `deltasOf`, which ends it. */
function unreadOutbox() {
  const pipe = new PassThrough({ encoding: "utf8" });
  return { pipe, outbox: new Outbox(pipe, new AbortController().signal) };
}

async function deltasOf(pipe) {
  const lines = (await pipe.end().toArray()).join("").trim().split("\n");
  return lines.flatMap((line) => JSON.parse(line).event?.properties.delta ?? []);
}

test("a command's log or an artifact that fills the pipe costs no live event", async () => {
  const { pipe, outbox } = unreadOutbox();
  assert.ok(outbox.log("loud@1", "x".repeat(1_000_000)), "the command has to wait");
  outbox.live(delta("the last line\n"));
  outbox.artifact("large", new Uint8Array(1_000_000));
  outbox.live(delta("more"));
  assert.deepEqual(await deltasOf(pipe), ["the last line\n", "more"]);
});

test("live events are dropped while too many of them are unread, and sent again once those are read", async () => {
  const { pipe, outbox } = unreadOutbox();
  for (let count = 0; count < 100; count++) outbox.live(delta("x".repeat(100_000)));
  assert.ok(pipe.writableLength < 400_000, `${pipe.writableLength} bytes wait`);
  await once(pipe.resume(), "drain");
  await new Promise(setImmediate);
  pipe.pause();
  outbox.live(delta("again"));
  assert.deepEqual(await deltasOf(pipe), ["again"]);
});
