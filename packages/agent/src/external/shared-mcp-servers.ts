// fabro runs its MCP servers itself and relays an external agent's calls, so the agent never holds their credentials.
import { type McpServer, messageOf, VERSION } from "@fabro/protocol";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema, type CallToolResult, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { connectMcp } from "../mcp/connect.ts";
import type { ServerLink } from "../mcp/server-link.ts";
import type { ExternalSession, SharedServer } from "./external-agent.ts";
import { serveOnLoopback, withProgress } from "./loopback-mcp.ts";

function relayTo(link: ServerLink, { toolEnvironment: { redactor } }: ExternalSession): Server {
  const options = {
    capabilities: { tools: { listChanged: true } },
    instructions: redactor.text(link.instructions) || undefined,
  };
  const server = new Server({ name: link.server.name, version: VERSION }, options);
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: link.tools }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, request) => {
    const before = link.tools;
    const result = await withProgress(request, link.call(params.name, params.arguments, request.signal)).catch(
      (error: unknown): CallToolResult => ({ content: [{ type: "text", text: messageOf(error) }], isError: true }),
    );
    if (link.tools !== before) await request.sendNotification({ method: "notifications/tools/list_changed" });
    const content = result.content.map((block) => (block.type === "image" ? block : redactor.value(block)));
    return { ...result, content, structuredContent: redactor.value(result.structuredContent) };
  });
  return server;
}

/** Serves until the session ends. */
export async function shareMcpServers(
  servers: readonly McpServer[],
  session: ExternalSession,
): Promise<SharedServer[]> {
  const { links, close } = await connectMcp(servers, session.runEnv, session);
  if (session.signal.aborted) await close();
  session.signal.addEventListener("abort", () => void close());
  return Promise.all(
    links.map(async (link) => ({
      ...(await serveOnLoopback(
        link.server.name.replace(/[^\w-]/g, "_"),
        () => relayTo(link, session),
        session.signal,
      )),
      timeoutMs: link.server.tool_timeout_ms,
    })),
  );
}
