import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { startAgent } from "../support/agent.ts";
import { answerMcp } from "../support/mcp-server.js";
import { isAlive } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { MCP_SERVER, ONE_AGENT, onEveryFormat, scenario } from "../support/world.ts";

const LOCAL = `[run.agent.mcps.local]\ncommand = ${MCP_SERVER}\n`;

scenario("servers on stdio and HTTP work in a run, and one that cannot start is reported", async (world) => {
  const tokens = new Set();
  const url = await serve(world, async (request, response) => {
    tokens.add(request.headers.authorization);
    await answerMcp(request, response);
  });
  world.settings(`${LOCAL}env.COLOUR = "blue"
    env.TRACKER_PAT = "dummy-mcp-pat"
    [run.agent.mcps.far-away]
    url = "${url}/mcp?key=dummy-mcp-query"
    headers.Authorization = "Bearer dummy-mcp-token"
    [run.agent.mcps.broken]
    command = "sh"
    args = ["-c", 'echo "$0" >&2; exit 1', "no such {{ env.WHAT }}"]`);
  world.env.WHAT = "package 'x'";
  const { run, call, finish } = await startAgent(world);
  assert.equal(await call("mcp__local__add", { a: 2, b: 3 }), "5");
  assert.equal(await call("mcp__far_away__add", { a: 4, b: 5 }), "9");
  assert.equal(await call("mcp__local__echo", { said: "a\u2028b\u2029c" }), "a\u2028b\u2029c");
  assert.match(await call("mcp__local__add", { a: "two" }), /^ERROR .*number/s);
  const { COLOUR, ANTHROPIC_API_KEY, pid } = JSON.parse(await call("mcp__local__env", {}));
  await finish();
  assert.deepEqual(
    [COLOUR, ANTHROPIC_API_KEY, isAlive(pid), [...tokens]],
    ["blue", undefined, false, ["Bearer dummy-mcp-token"]],
  );
  assert.match(run.named("agent.mcp.failed")[0].properties.error, /no such package 'x'/);
  assert.doesNotMatch(world.read(run.journalPath), /dummy-mcp/);
});

scenario("an interrupt cuts a call that hangs, and the server still serves", async (world) => {
  world.settings(LOCAL);
  const { run, call, finish } = await startAgent(world);
  const hanging = call("mcp__local__hang", {});
  await run.event("agent.tool.started");
  await run.steer("leave it", { interrupt: true });
  assert.match(await hanging, /^ERROR .*interrupted/);
  assert.equal(await call("mcp__local__add", { a: 1, b: 1 }), "2");
  await finish();
});

scenario("an interrupt does not wait for a server that hangs at its start", async (world) => {
  world.settings('[run.agent.mcps.slow]\nscript = "sleep 600"\nstartup_timeout = "10m"');
  const run = await world.start(ONE_AGENT);
  await run.event("agent.mcp.started");
  await run.steer("do without it", { interrupt: true });
  const request = await world.model.next();
  assert.deepEqual(request.steers, ["do without it"]);
  request.say("Done.");
  await run.succeeded();
});

/** A server that writes JSON-RPC itself, since the SDK would not send what some real servers do. */
async function serveUnusualTools(world) {
  const server = { sessions: 0, calls: [], isForgotten: false };
  const tools = [
    {
      name: "either",
      inputSchema: { anyOf: [{ properties: { id: { type: "string" } } }, { properties: { ids: { type: "array" } } }] },
    },
    {
      name: "linked",
      inputSchema: { type: "object", properties: { a: { type: "object" }, b: { $ref: "#/properties/a" } } },
    },
    {
      name: "broken",
      inputSchema: { type: "object", properties: { a: { $ref: "#/$defs/Missing" } } },
      outputSchema: {},
    },
  ];
  const url = await serve(world, async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    if (method === "initialize") Object.assign(server, { sessions: server.sessions + 1, isForgotten: false });
    if (server.isForgotten || id === undefined) return response.writeHead(server.isForgotten ? 404 : 202).end();
    response.writeHead(200, { "content-type": "text/event-stream", "mcp-session-id": `s${server.sessions}` });
    const send = (message) => response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
    if (method === "tools/call" && server.calls.push(params.name) === 1) {
      tools.push({ name: "unlocked", inputSchema: { type: "object" } });
      send({ method: "notifications/tools/list_changed" });
    }
    const hello = { capabilities: { tools: { listChanged: true } }, serverInfo: { name: "odd", version: "1" } };
    const results = {
      initialize: { ...hello, protocolVersion: params?.protocolVersion, instructions: "Search before you create." },
      "tools/list": { tools },
      "tools/call": { content: [{ type: "text", text: "Found 1." }], structuredContent: { found: [7] } },
    };
    send({ id, result: results[method] });
    response.end();
  });
  world.settings(`[run.agent.mcps.odd]\nurl = "${url}"`);
  return server;
}

onEveryFormat(
  "unusual schemas are adapted or named, and a server's instructions, changes and restart are followed",
  async (world) => {
    const server = await serveUnusualTools(world);
    const run = await world.start(ONE_AGENT);
    const offeredIn = ({ toolNames }) => toolNames.flatMap((name) => name.split("mcp__odd__").slice(1));
    const first = await world.model.next();
    assert.deepEqual(offeredIn(first), ["either", "linked"]);
    assert.match(first.system, /Search before you create\./);
    first.tool("mcp__odd__either", { id: "a" }).finish();
    const second = await world.model.next();
    assert.deepEqual(offeredIn(second), ["either", "linked", "unlocked"]);
    server.isForgotten = true;
    second.tool("mcp__odd__unlocked", {}).finish();
    const third = await world.model.next();
    assert.deepEqual(
      third.toolResults.map(({ content }) => content),
      Array(2).fill('Found 1.\n{"found":[7]}'),
    );
    third.say("Done.");
    await run.succeeded();
    assert.deepEqual([server.sessions, server.calls], [2, ["either", "unlocked"]]);
    assert.match(
      run
        .named("agent.warning")
        .map(({ properties }) => properties.message)
        .join(),
      /^The tool broken [^,]*, which is not in it\.$/,
    );
  },
);
