// The official MCP client, connected to `fabro mcp start`.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { BIN } from "./world.ts";

/** `onElicit` plays the person. `root` is the URL of the project, as an editor gives it. */
export async function connectMcp(world, { onElicit, root, cwd = world.project, env = {} } = {}) {
  const capabilities = { ...(onElicit && { elicitation: {} }), ...(root && { roots: {} }) };
  const client = new Client({ name: "test-agent", version: "1" }, { capabilities });
  if (onElicit) client.setRequestHandler(ElicitRequestSchema, ({ params }) => onElicit(params));
  if (root) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: root }] }));
  const command = { command: process.execPath, args: [BIN, "mcp", "start"], cwd, env: { ...world.env, ...env } };
  await client.connect(new StdioClientTransport(command));
  world.cleanups.push(() => client.close());
  const call = async (name, args, isError) => {
    const result = await client.callTool({ name: `fabro_run_${name}`, arguments: args });
    assert.equal(result.isError ?? false, isError, result.content[0].text);
    return result.content[0].text;
  };
  const mcp = {
    client,
    text: (name, args) => call(name, args, false),
    json: async (name, args) => JSON.parse(await call(name, args, false)),
    refusal: (name, args) => call(name, args, true),
    act: (run, action, more) => mcp.json("interact", { run_id: run.id, action, ...more }),
    start: async (run) => world.handle((await mcp.json("create", { runs: [run] })).runs[0].run_id),
  };
  return mcp;
}
