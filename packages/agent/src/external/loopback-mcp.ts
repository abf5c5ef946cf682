import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { RequestHandlerExtra } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { ServerNotification, ServerRequest } from "@modelcontextprotocol/sdk/types.js";
import type { SharedServer } from "./external-agent.ts";

/** Agents give up on an MCP call after a minute, unless it reports progress. */
const PROGRESS_EVERY_MS = 15_000;

export function withProgress<Result>(
  request: RequestHandlerExtra<ServerRequest, ServerNotification>,
  work: Promise<Result>,
): Promise<Result> {
  const progressToken = request._meta?.progressToken;
  let progress = 0;
  const report = (): void => {
    if (progressToken === undefined) return;
    const params = { progressToken, progress: ++progress };
    request.sendNotification({ method: "notifications/progress", params }).catch(() => {});
  };
  const timer = setInterval(report, PROGRESS_EVERY_MS).unref();
  return work.finally(() => clearInterval(timer));
}

/** Serves MCP on loopback until `signal` aborts. Each client gets a server of its own. */
export async function serveOnLoopback(
  name: string,
  createMcpServer: () => { connect(transport: Transport): Promise<void> },
  signal: AbortSignal,
): Promise<SharedServer> {
  const authorization = `Bearer ${randomUUID()}`;
  const transports = new Map<unknown, StreamableHTTPServerTransport>();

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
  await once(http.listen({ port: 0, host: "127.0.0.1", signal }), "listening", { signal });
  return { name, url: `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`, authorization };
}
