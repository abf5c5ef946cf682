// ACP has no way to ask a person, or to add to an agent's instructions. An MCP server on loopback provides both.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { McpServer as AcpServer } from "@agentclientprotocol/sdk/unstable";
import { VERSION } from "@fabro/protocol";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { describeRules } from "../prompt/rules.ts";
import { ASK_USER, ASK_USER_DESCRIPTION, AskUserArguments } from "../tools/ask-user.ts";
import type { Host } from "./external-agent.ts";

/** Under ACP, Gemini CLI hides every tool that is named ask_user. */
const TOOL_NAME = "ask_operator";
/** Agents give up on an MCP call after a minute, unless it reports progress. */
const PROGRESS_EVERY_MS = 15_000;

/** Serves until the session ends. Resolves with the entry for `session/new` and `session/load`. */
export async function serveMcp({ session, transcript: { calls } }: Host): Promise<AcpServer> {
  const authorization = `Bearer ${randomUUID()}`;
  const transports = new Map<unknown, StreamableHTTPServerTransport>();

  async function ask(question: string, labels: readonly string[], cancelled: AbortSignal): Promise<string> {
    const id = randomUUID();
    const questions = [{ question, options: labels.map((label) => ({ label })) }];
    calls.note({ id, name: ASK_USER, arguments: { questions }, effect: "agents" });
    // This closes the question, so that nobody gives an answer which the agent would never read.
    cancelled.addEventListener("abort", () => calls.end(id, "The agent stopped waiting for the answer.", true));
    const { output } = await calls.ask(id);
    calls.end(id, output, false);
    return output;
  }

  function createMcpServer(): McpServer {
    const instructions = describeRules(session.conversation.rules) || undefined;
    const server = new McpServer({ name: "fabro", version: VERSION }, { instructions });
    const definition = { description: ASK_USER_DESCRIPTION, inputSchema: AskUserArguments.shape };
    const tool = server.registerTool(TOOL_NAME, definition, async ({ question, options = [] }, request) => {
      const progressToken = request._meta?.progressToken;
      let progress = 0;
      const report = (): void => {
        if (progressToken === undefined) return;
        const params = { progressToken, progress: ++progress };
        request.sendNotification({ method: "notifications/progress", params }).catch(() => {});
      };
      const timer = setInterval(report, PROGRESS_EVERY_MS).unref();
      const text = await ask(question, options, request.signal).finally(() => clearInterval(timer));
      return { content: [{ type: "text", text }] };
    });
    if (!session.askUser) tool.disable();
    return server;
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.headers.authorization !== authorization) return void response.writeHead(403).end();
    // The server sends nothing unasked, so it offers no stream of its own.
    if (request.method === "GET") return void response.writeHead(405).end();
    const known = transports.get(request.headers["mcp-session-id"]);
    const transport: StreamableHTTPServerTransport =
      known ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => void transports.set(id, transport),
      });
    if (!known) await createMcpServer().connect(transport);
    await transport.handleRequest(request, response);
  }

  const http = createServer((request, response) => void answer(request, response).catch(() => response.destroy()));
  await once(http.listen({ port: 0, host: "127.0.0.1", signal: session.signal }), "listening", {
    signal: session.signal,
  });
  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;
  return { type: "http", name: "fabro", url, headers: [{ name: "Authorization", value: authorization }] };
}
