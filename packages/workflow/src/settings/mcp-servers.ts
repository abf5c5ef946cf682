import { type McpServer, shellQuote } from "@fabro/protocol";
import * as z from "zod";
import type { Diagnostics } from "../diagnostics.ts";
import type { Layer } from "./layer.ts";
import type { SecretReferences } from "./secret-references.ts";
import { readTable, Variables, Words, WrittenDuration } from "./tables.ts";

const Written = z
  .object({
    type: z.enum(["stdio", "http", "sandbox"]),
    enabled: z.boolean(),
    script: z.string(),
    command: Words,
    args: z.array(z.string()),
    env: Variables,
    url: z.string(),
    headers: Variables,
    port: z.int().positive(),
    startup_timeout: WrittenDuration,
    tool_timeout: WrittenDuration,
  })
  .partial();

/** `layers` go from lowest to highest priority. A later server replaces an earlier one of the same name entirely. */
export function mcpServersIn(
  layers: readonly Layer[],
  references: SecretReferences,
  diagnostics: Diagnostics,
): McpServer[] {
  const entries = new Map(
    layers.flatMap(({ entries }) => [...entries]).filter(([key]) => key.startsWith("run.agent.mcps.")),
  );
  return [...entries.values()].flatMap(({ path, value, at }): McpServer[] => {
    const name = path.at(-1) ?? "";
    const written = readTable(Written, value as object, `The MCP server "${name}"`, at, diagnostics);
    if (!written || written.enabled === false) return [];
    const { port, args = [], type = written.url ? "http" : "stdio" } = written;
    const program = type === "http" ? undefined : (written.script ?? written.command);
    const script = program && [program, ...args.map(shellQuote)].join(" ");
    const url =
      {
        stdio: undefined,
        http: written.url && references.url(written.url),
        sandbox: port && `http://localhost:${port}/mcp`,
      }[type] || undefined;
    if ((type !== "http" && !script) || (type !== "stdio" && !url)) {
      const needs = { stdio: "a script or a command", http: "a url", sandbox: "a port, and a script or a command" }[
        type
      ];
      diagnostics.error("settings_value", at, `The MCP server "${name}" cannot be reached.`, `Give it ${needs}.`);
      return [];
    }
    const { startup_timeout: startup_timeout_ms = 10_000, tool_timeout: tool_timeout_ms = 60_000 } = written;
    return [
      {
        name,
        script,
        url,
        env: references.variables(written.env),
        headers: references.headers(written.headers),
        startup_timeout_ms,
        tool_timeout_ms,
      },
    ];
  });
}
