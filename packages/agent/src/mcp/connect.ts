import { setTimeout as delay } from "node:timers/promises";
import type { Environment, McpServer, ProcessId } from "@fabro/protocol";
import { excerpt, fillAllFrom, fillFrom, formatDuration, lastLines, messageOf } from "@fabro/protocol";
import { createFetch, TimedOut, withTimeLimit } from "@fabro/system";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Session } from "../session.ts";
import { RUN_TOOLS } from "./run-tools.ts";
import { ServerLink } from "./server-link.ts";
import { shellTransport } from "./shell-transport.ts";

export { describeServers, mcpTools } from "./mcp-tools.ts";

const PORT_POLL_MS = 100;
const MAX_STDERR_LENGTH = 8192;

type Host = Pick<Session, "toolEnvironment" | "reporter" | "visit" | "signal">;

export interface McpConnections {
  /** The servers that started. */
  links: ServerLink[];
  close(): Promise<unknown>;
}

/** Connects to each server for one stage. A server that fails is reported, and the agent runs without it. */
export async function connectMcp(
  servers: readonly McpServer[],
  env: Environment,
  host: Host,
  onToolsChanged: (links: readonly ServerLink[]) => void = () => {},
): Promise<McpConnections> {
  const { reporter, visit, signal } = host;
  const links: ServerLink[] = [];
  const watchers = {
    onToolsChanged: () => onToolsChanged(links),
    warn(message: string): void {
      if (!signal.aborted) reporter.emit({ event: "agent.warning", properties: { kind: "mcp_tool", message, visit } });
    },
  };
  const all = servers.map((server) => new ServerLink(server, watchers));
  const started = await Promise.all(all.map((link) => start(link, env, host)));
  links.push(...all.filter((_, index) => started[index]));
  onToolsChanged(links);
  return { links, close: () => Promise.all(all.map((link) => link.close())) };
}

async function start(link: ServerLink, env: Environment, host: Host): Promise<boolean> {
  const { toolEnvironment, reporter, visit } = host;
  const { name: server_name, script, url, headers, env: variables, startup_timeout_ms } = link.server;
  let stderr = "";

  const overHttp = async (address: string, signal: AbortSignal): Promise<void> => {
    // A server says nothing while a tool works, so only `tool_timeout` limits that.
    const options = {
      fetch: createFetch(script ? {} : env, { silenceMs: 0 }),
      requestInit: { headers: fillAllFrom(env, headers) },
    };
    try {
      await link.open(() => new StreamableHTTPClientTransport(new URL(fillFrom(env, address)), options), signal);
    } catch (error) {
      // A server that we have only just started may not be listening yet.
      if (!script || signal.aborted) throw error;
      await delay(PORT_POLL_MS, undefined, { signal }).then(() => overHttp(address, signal));
    }
  };
  const connect = async (signal: AbortSignal): Promise<void> => {
    const own = link.server === RUN_TOOLS && toolEnvironment.openRunTools?.();
    if (own) return link.open(() => shellTransport(own), signal);
    if (script === undefined) return overHttp(url ?? "", signal);
    const announce = (process: ProcessId): Promise<void> => {
      reporter.emit({ event: "agent.mcp.started", properties: { server_name, visit, ...process } });
      return reporter.synced();
    };
    const shell = await toolEnvironment.processes.serve(script, fillAllFrom(env, variables), announce, signal);
    shell.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr = toolEnvironment.redactor.text(stderr + text).slice(-MAX_STDERR_LENGTH);
    });
    if (url !== undefined) shell.stdout.resume();
    return url === undefined ? link.open(() => shellTransport(shell), signal) : overHttp(url, signal);
  };

  // This wait must not count toward the start-up timeout. If it fails, so does `serve`, and that is reported.
  if (script !== undefined) await toolEnvironment.processes.whenReady(host.signal).catch(() => {});
  return withTimeLimit(startup_timeout_ms, host.signal, async (signal) => {
    try {
      await connect(signal);
      reporter.emit({ event: "agent.mcp.ready", properties: { server_name, tool_count: link.tools.length, visit } });
      return true;
    } catch (thrown) {
      const cause =
        signal.reason instanceof TimedOut
          ? `The server did not start in ${formatDuration(startup_timeout_ms)}.`
          : messageOf(thrown);
      const error = excerpt(toolEnvironment.redactor.text(`${cause} ${lastLines(stderr, 3)}`), 600);
      if (!host.signal.aborted) reporter.emit({ event: "agent.mcp.failed", properties: { server_name, error, visit } });
      return false;
    }
  });
}
