// ACP has no way to ask a person, or to add to an agent's instructions. An MCP server on loopback provides both.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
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

export interface OwnMcpServer {
  /** For `session/new` and `session/load`. */
  address: AcpServer;
  /** Closes the open questions, once the agent has stopped waiting for them. */
  abandonQuestions(): void;
}

/** Serves until the session ends. */
export async function serveMcp({ session, transcript: { calls } }: Host): Promise<OwnMcpServer> {
  const authorization = `Bearer ${randomUUID()}`;
  const asking = new Set<string>();

  async function ask(question: string, labels: readonly string[]): Promise<string> {
    const id = randomUUID();
    const questions = [{ question, options: labels.map((label) => ({ label })) }];
    asking.add(id);
    calls.note({ id, name: ASK_USER, arguments: { questions }, effect: "agents" });
    const { output } = await calls.ask(id);
    asking.delete(id);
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
      const text = await ask(question, options).finally(() => clearInterval(timer));
      return { content: [{ type: "text", text }] };
    });
    if (!session.askUser) tool.disable();
    return server;
  }

  const http = createServer((request, response) => {
    if (request.headers.authorization !== authorization) return void response.writeHead(403).end();
    // The server keeps no session, so it has nothing to send on a stream of its own.
    if (request.method !== "POST") return void response.writeHead(405).end();
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    createMcpServer()
      .connect(transport)
      .then(() => transport.handleRequest(request, response))
      .catch(() => response.destroy());
  });
  await once(http.listen({ port: 0, host: "127.0.0.1", signal: session.signal }), "listening", {
    signal: session.signal,
  });
  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;
  return {
    address: { type: "http", name: "fabro", url, headers: [{ name: "Authorization", value: authorization }] },
    abandonQuestions() {
      for (const id of asking) calls.end(id, "The agent stopped waiting for the answer.", true);
    },
  };
}
