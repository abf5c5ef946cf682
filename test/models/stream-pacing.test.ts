// With many workers, each reads its model's stream less often. That must change no reply.
import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import { test } from "node:test";
import { Catalog } from "@fabro/models";
import { sdkModel } from "@fabro/models/client";
import fc from "fast-check";
import { joinDeltas } from "../../packages/models/src/wire/join-deltas.ts";
import { spawnByCommand } from "../../packages/supervisor/src/workers/spawn-worker.ts";
import { StreamPacer } from "../../packages/supervisor/src/workers/stream-pacer.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { Exchange, WIRES } from "../support/model-server.ts";
import { newIssued } from "../support/wire/common.ts";
import { BIN, ONE_AGENT, onEveryFormat } from "../support/world.ts";

const CLIENTS = [
  ["anthropic", "anthropic", "/v1/messages"],
  ["openai", "openai", "/v1/responses"],
  ["gemini", "gemini", "/v1beta/models/any:streamGenerateContent?alt=sse"],
  ["deepseek", "chat", "/v1/chat/completions"],
];

/** The text that the model server sends when `play` answers a request to `url`. */
function streamOf(url, play) {
  const response = Object.assign(new EventEmitter(), { text: "", flushHeaders() {}, end() {} });
  response.writeHead = () => Object.assign(response, { headersSent: true });
  response.write = (text) => (response.text += text);
  const wire = WIRES.find(({ path }) => path.test(url));
  const raw = JSON.stringify({ model: "any", messages: [], input: [], contents: [] });
  play(new Exchange({ wire, issued: newIssued(), request: { url }, raw, response }));
  return response.text;
}

async function replyFrom(provider, module, reads) {
  const { adapter } = await import(`../../packages/models/src/wire/${module}.ts`);
  const target = {
    choice: { provider, model: "any" },
    modelId: "any",
    provider: new Catalog({}).providers.get(provider),
    env: {},
  };
  const send = async () => new Response(Readable.toWeb(Readable.from(reads.map((text) => Buffer.from(text)))));
  const shown = { text: "", reasoning: "" };
  const reply = await sdkModel(adapter, target, send).reply({
    system: "",
    turns: [{ role: "user", kind: "input", text: "Go" }],
    tools: [],
    signal: new AbortController().signal,
    onDelta: (type, text) => (shown[type] += text),
    onResponse() {},
  });
  // Gemini's client makes up the ids of calls.
  return { ...reply, parts: reply.parts.map((part) => (provider === "gemini" ? { ...part, id: "" } : part)), shown };
}

const piece = fc.oneof(
  fc.string({ unit: "grapheme", minLength: 1 }),
  fc.constantFrom('"', "\\", "\n\n", '"text":"', "$1", "$&", "data: {}\n\n", '"created": 1', "\u2028"),
);
const step = fc.oneof(
  { weight: 6, arbitrary: piece.map((text) => ["delta", text]) },
  { weight: 1, arbitrary: piece.map((text) => ["think", text]) },
  { weight: 2, arbitrary: piece.map((command) => ["tool", "shell", { command }]) },
);

for (const [provider, module, url] of CLIENTS) {
  test(`${provider}: joining deltas changes no reply, wherever the reads are cut`, async () => {
    const property = fc.asyncProperty(fc.array(step), fc.array(fc.nat(), { maxLength: 4 }), async (steps, places) => {
      const text = streamOf(url, (exchange) => {
        for (const [method, ...args] of steps) exchange[method](...args);
        exchange.finish();
      });
      const characters = [...text];
      const cuts = [0, ...places.map((place) => place % characters.length).sort((a, b) => a - b)];
      const reads = cuts.map((from, index) => joinDeltas(characters.slice(from, cuts[index + 1]).join("")));
      assert.deepEqual(await replyFrom(provider, module, reads), await replyFrom(provider, module, [text]));
    });
    await fc.assert(property, { seed: 10, numRuns: 60 });
  });

  test(`${provider}: a hundred deltas in one read become a few events`, () => {
    const text = streamOf(url, (exchange) => {
      for (let count = 0; count < 100; count++) exchange.delta(`${count} `);
    });
    assert.ok(joinDeltas(text).split("\n\n").length < 10);
  });
}

test("a streamed call's arguments are joined, but not those of two calls", () => {
  const event = (index, text) =>
    `data: {"choices":[{"delta":{"tool_calls":[{"index":${index},"function":{"arguments":"${text}"}}]}}]}\n\n`;
  assert.equal(joinDeltas(event(0, "a") + event(0, "b") + event(1, "c")), event(0, "ab") + event(1, "c"));
});

test("text and reasoning keep their order when every event holds both fields", () => {
  const event = (text, thought) =>
    `data: {"choices":[{"delta":{"content":"${text}","reasoning_content":"${thought}"}}]}\n\n`;
  assert.equal(
    joinDeltas(event("a", "") + event("b", "") + event("", "c") + event("d", "")),
    event("ab", "") + event("", "c") + event("d", ""),
  );
});

test("streams pause 100 ms for every ten workers a core, and less again as workers end", async () => {
  const pacer = new StreamPacer(2);
  const links = Array.from({ length: 40 }, () => {
    const link = { setStreamPause: (restMs) => (link.restMs = restMs) };
    link.ended = new Promise((resolve) => (link.end = resolve));
    return link;
  });
  const rests = links.map((link) => {
    pacer.add(link);
    return links[0].restMs;
  });
  assert.deepEqual([rests[18], rests[19], rests[38], rests[39]], [0, 100, 100, 200]);
  for (const link of links.slice(19)) link.end();
  await links.at(-1).ended;
  assert.equal(links[0].restMs, 0);
});

/** A real worker that is told to rest for an hour, so that only the limit of a quarter of a reply's age wakes it. */
const RESTING = spawnByCommand([
  "bash",
  "-c",
  `exec "$0" "$1" worker < <(echo '{"v":1,"type":"worker.pace","rest_ms":3600000}'; exec cat)`,
  process.execPath,
  BIN,
]);

onEveryFormat(
  "a worker whose streams pause loses no text, takes an interrupt, and keeps its connection",
  async (world) => {
    await superviseInProcess(world, { spawnWorker: RESTING });
    const run = await world.start(ONE_AGENT);
    (await world.model.next()).delta("Half a");
    await run.event("agent.text.delta");
    await run.steer("Stop that.", { interrupt: true });

    const second = await world.model.next();
    assert.deepEqual(second.steers, ["Stop that."]);
    second.delta("Counting: ");
    await run.event("agent.text.delta", ({ properties }) => properties.delta.includes("Counting"));
    const numbers = Array.from({ length: 3000 }, (_, index) => `${index} é `);
    for (const number of numbers) second.delta(number);
    second.shell("true");

    const third = await world.model.next();
    assert.equal(third.assistantTexts.at(-1), `Counting: ${numbers.join("")}`);
    assert.equal(third.clientPort, second.clientPort);
    third.say("Done.");
    await run.succeeded();
    assert.deepEqual(run.notices("bad_control_line"), []);
  },
);
