// What keeps many runs, or one loud one, from taking the machine.
import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import { test } from "node:test";
import { joinDeltas } from "@fabro/agent/models/join-deltas";
import { sdkModel } from "@fabro/agent/models/sdk-model";
import { WatchedOutput } from "@fabro/agent/processes/watched-output";
import { Catalog } from "@fabro/protocol/models";
import { Crowding } from "@fabro/supervisor/workers/crowding";
import { commandLauncher } from "@fabro/supervisor/workers/launcher";
import fc from "fast-check";
import { superviseInProcess } from "./support/in-process.ts";
import { Exchange, WIRES } from "./support/model-server.ts";
import { copyRun } from "./support/stored-runs.ts";
import { newIssued } from "./support/wire/common.ts";
import { BIN, ONE_AGENT, onEveryFormat, scenario, workflow } from "./support/world.ts";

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
  const { adapter } = await import(`@fabro/agent/models/${module}`);
  const target = { choice: { provider, model: "any" }, provider: new Catalog({}).providers.get(provider), env: {} };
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

test("streams rest 100 ms for every ten workers a core, and less again as workers end", async () => {
  const crowding = new Crowding(2);
  const links = Array.from({ length: 40 }, () => {
    const link = { setStreamRest: (restMs) => (link.restMs = restMs) };
    link.ended = new Promise((resolve) => (link.end = resolve));
    return link;
  });
  const rests = links.map((link) => {
    crowding.join(link);
    return links[0].restMs;
  });
  assert.deepEqual([rests[18], rests[19], rests[38], rests[39]], [0, 100, 100, 200]);
  for (const link of links.slice(19)) link.end();
  await links.at(-1).ended;
  assert.equal(links[0].restMs, 0);
});

/** A real worker that is told to rest for an hour, so that only the limit of a quarter of a reply's age wakes it. */
const RESTING = commandLauncher([
  "bash",
  "-c",
  `exec "$0" "$1" worker < <(echo '{"v":1,"type":"worker.pace","rest_ms":3600000}'; exec cat)`,
  process.execPath,
  BIN,
]);

onEveryFormat(
  "a worker whose streams rest loses no text, takes an interrupt, and keeps its connection",
  async (world) => {
    await superviseInProcess(world, { launcher: RESTING });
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

test("a gap in a flood is marked and ends at a line, and a burst after the flood is whole", (t) => {
  let now = 1;
  t.mock.method(performance, "now", () => now);
  const shown = [];
  const watched = new WatchedOutput((text) => shown.push(text));
  const burst = "a line of ten\n".repeat(5000);
  for (let count = 0; count < 300; count++, now += 10) watched.add(burst);
  now += 1000;
  watched.add(burst);
  watched.flush();
  assert.match(shown.at(-2), /^\n\[output skipped\]\n(a line of ten\n){1170}$/);
  assert.deepEqual(shown.toSpliced(-2, 1), Array(15).fill(burst));
});

const FLOOD = "head -c 30000000 /dev/zero | tr '\\0' x; echo; echo the last line";

function assertThinned(run, name) {
  const shown = run.seen.flatMap(({ event, properties }) => (event === name ? properties.delta : [])).join("");
  assert.match(shown.slice(-100), /the last line\n$/);
  assert.match(shown, /^\[output skipped\]$/m);
  assert.ok(shown.length < 15_000_000, `${shown.length} characters were shown`);
}

scenario("watchers get a part of what a tool or a command floods them with, and its end", async (world) => {
  const run = await world.start(
    workflow(`work [prompt="Work"]; loud [script="sh flood"]; start -> work -> loud -> exit`),
  );
  world.write("flood", FLOOD);
  (await world.model.next()).shell("sh flood");
  (await world.model.next()).say("Done.");
  await run.succeeded();
  assertThinned(run, "agent.tool.output.delta");
  assertThinned(run, "command.output.delta");
});

scenario("a listing that is written in pieces holds every run once, whatever its length", async (world) => {
  const run = await world.finish("start -> exit");
  await world.ok(["server", "stop"]);
  const ids = [run.id, ...Array.from({ length: 200 }, () => copyRun(world, run))];
  await world.ok(["server", "start"]);
  const listed = JSON.parse(await world.ok(["ps", "-a", "--json"])).map(({ run_id }) => run_id);
  assert.deepEqual(listed.toSorted(), ids.toSorted());
  for (const limit of [1, 100, 101, 200, 201]) {
    const { data, meta } = (await world.api("GET", `/api/v1/runs?page[limit]=${limit}`)).body;
    assert.deepEqual([data.map(({ run_id }) => run_id), meta.has_more], [listed.slice(0, limit), limit < 201]);
  }
});
