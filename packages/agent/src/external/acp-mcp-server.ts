// ACP has no way to ask a person, or to add to an agent's instructions. An MCP server on loopback provides both.
import { randomUUID } from "node:crypto";
import { VERSION } from "@fabro/protocol";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { addedInstructions } from "../prompt/rules.ts";
import { ANSWERED, ASK_USER, ASK_USER_DESCRIPTION, AskUserArguments, withQuestion } from "../tools/ask-user.ts";
import type { Host, SharedServer } from "./external-agent.ts";
import { serveOnLoopback, withProgress } from "./loopback-mcp.ts";

/** Under ACP, Gemini CLI hides every tool that is named ask_user. */
const TOOL_NAME = "ask_operator";

/** Serves until the session ends. */
export function serveMcp({ session, transcript: { calls } }: Host): Promise<SharedServer> {
  async function ask(question: string, labels: readonly string[], cancelled: AbortSignal): Promise<string> {
    const id = randomUUID();
    const questions = [{ question, options: labels.map((label) => ({ label })) }];
    calls.note({ id, name: ASK_USER, arguments: { questions }, effect: "agents" });
    // This closes the question, so that nobody gives an answer which the agent would never read.
    cancelled.addEventListener("abort", () => calls.end(id, "The agent stopped waiting for the answer.", true));
    const { output } = await calls.ask(id);
    calls.end(id, output, false);
    return output.startsWith(ANSWERED) ? withQuestion(id, { questions }, output) : output;
  }

  function createMcpServer(): McpServer {
    const server = new McpServer({ name: "fabro", version: VERSION }, { instructions: addedInstructions(session) });
    const definition = { description: ASK_USER_DESCRIPTION, inputSchema: AskUserArguments.shape };
    const tool = server.registerTool(TOOL_NAME, definition, async ({ question, options = [] }, request) => ({
      content: [{ type: "text", text: await withProgress(request, ask(question, options, request.signal)) }],
    }));
    if (!session.askUser) tool.disable();
    return server;
  }

  return serveOnLoopback("fabro", createMcpServer, session.signal);
}
