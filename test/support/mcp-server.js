// An MCP server on the official SDK. Run as a program, it speaks on stdio.
import { appendFileSync, readFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as z from "zod";

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });

function createMcpServer(callsFile = `${process.env.HOME}/${process.env.FABRO_RUN_ID}.calls`) {
  const server = new McpServer({ name: "test", version: "1.0.0" });
  server.registerTool("add", { inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) => text(a + b));
  server.registerTool("echo", { inputSchema: { said: z.string() } }, ({ said }) => text(said));
  server.registerTool("env", {}, () => text(JSON.stringify({ ...process.env, pid: process.pid })));
  server.registerTool("log", { inputSchema: { command: z.string() } }, ({ command }) => {
    appendFileSync(callsFile, `${command}\n`);
    return text("Logged.");
  });
  server.registerTool("screenshot", { inputSchema: { path: z.string() } }, ({ path }) => ({
    content: [
      ...text("Took it.").content,
      { type: "image", mimeType: "image/png", data: readFileSync(path, "base64") },
    ],
  }));
  server.registerTool("hang", {}, () => new Promise(() => {}));
  return server;
}

/** Answers one HTTP request, with no session. */
export async function answerMcp(request, response, callsFile) {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await createMcpServer(callsFile).connect(transport);
  await transport.handleRequest(request, response);
}

if (process.argv[1] === import.meta.filename) await createMcpServer().connect(new StdioServerTransport());
