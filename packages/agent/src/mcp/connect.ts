import { setTimeout as delay } from "node:timers/promises";
import type { Environment, McpServer, ProcessId } from "@fabro/protocol";
import { excerpt, fillAllFrom, fillFrom, formatDuration, lastLines, messageOf, VERSION } from "@fabro/protocol";
import { createFetch, TimedOut, untilAborted, withTimeLimit } from "@fabro/system";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { Tool as Listed } from "@modelcontextprotocol/sdk/types.js";
import type { Session } from "../session.ts";
import type { Tool } from "../tools/tool.ts";
import { mcpTools } from "./mcp-tools.ts";
import { shellTransport } from "./shell-transport.ts";

const PORT_POLL_MS = 100;
const MAX_STDERR_LENGTH = 8192;

type Host = Pick<Session, "toolEnvironment" | "reporter" | "visit" | "signal">;

export interface McpConnections {
  tools: Tool[];
  close(): Promise<unknown>;
}

/** Connects to each server for one stage. A server that fails is reported, and the agent runs without it. */
export async function connectMcp(servers: readonly McpServer[], env: Environment, host: Host): Promise<McpConnections> {
  const clients: Client[] = [];
  const results = await Promise.all(servers.map((server) => listTools(server, env, host, clients)));
  const taken = new Set<string>();
  return {
    tools: results.flatMap((result) => (result ? mcpTools(result.client, result.server, result.listed, taken) : [])),
    close: () => Promise.allSettled(clients.map((client) => client.close())),
  };
}

async function listTools(
  server: McpServer,
  env: Environment,
  host: Host,
  clients: Client[],
): Promise<{ client: Client; server: McpServer; listed: Listed[] } | undefined> {
  const { toolEnvironment, reporter, visit } = host;
  const { name: server_name, script, url, startup_timeout_ms } = server;
  let stderr = "";

  const open = async (transport: Transport, signal: AbortSignal): Promise<Client> => {
    const client = new Client({ name: "fabro", version: VERSION });
    clients.push(client);
    await untilAborted(client.connect(transport, { timeout: startup_timeout_ms * 2 }), signal);
    return client;
  };
  const overHttp = async (address: string, signal: AbortSignal): Promise<Client> => {
    const options = {
      fetch: script ? createFetch({}) : toolEnvironment.fetch,
      requestInit: { headers: fillAllFrom(env, server.headers) },
    };
    try {
      return await open(new StreamableHTTPClientTransport(new URL(fillFrom(env, address)), options), signal);
    } catch (error) {
      // A server that we have only just started may not be listening yet.
      if (!script || signal.aborted) throw error;
      return delay(PORT_POLL_MS, undefined, { signal }).then(() => overHttp(address, signal));
    }
  };
  const connect = async (signal: AbortSignal): Promise<Client> => {
    if (script === undefined) return overHttp(url ?? "", signal);
    const announce = (process: ProcessId): Promise<void> => {
      reporter.emit({ event: "agent.mcp.started", properties: { server_name, visit, ...process } });
      return reporter.synced();
    };
    const shell = await toolEnvironment.processes.serve(script, fillAllFrom(env, server.env), announce, signal);
    shell.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr = toolEnvironment.redactor.text(stderr + text).slice(-MAX_STDERR_LENGTH);
    });
    if (url !== undefined) shell.stdout.resume();
    return url === undefined ? open(shellTransport(shell), signal) : overHttp(url, signal);
  };

  // This wait must not count toward the start-up timeout. If it fails, so does `serve`, and that is reported.
  if (script !== undefined) await toolEnvironment.processes.whenReady(host.signal).catch(() => {});
  return withTimeLimit(startup_timeout_ms, host.signal, async (signal) => {
    try {
      const client = await connect(signal);
      const listed: Listed[] = [];
      for (
        let cursor: string | undefined, more = Boolean(client.getServerCapabilities()?.tools);
        more;
        more = Boolean(cursor)
      ) {
        const page = await untilAborted(client.listTools({ cursor }), signal);
        listed.push(...page.tools);
        cursor = page.nextCursor;
      }
      reporter.emit({ event: "agent.mcp.ready", properties: { server_name, tool_count: listed.length, visit } });
      return { client, server, listed };
    } catch (thrown) {
      const cause =
        signal.reason instanceof TimedOut
          ? `The server did not start in ${formatDuration(startup_timeout_ms)}.`
          : messageOf(thrown);
      const error = excerpt(toolEnvironment.redactor.text(`${cause} ${lastLines(stderr, 3)}`), 600);
      if (!host.signal.aborted) reporter.emit({ event: "agent.mcp.failed", properties: { server_name, error, visit } });
      return undefined;
    }
  });
}
