// Reads what fabro acts on in Claude Code's settings files and in `.mcp.json`.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type DenyRule, type Environment, FabroError, type McpServer, messageOf, shellQuote } from "@fabro/protocol";
import { homesIn } from "@fabro/system";
import * as z from "zod";
import { readSource } from "../source.ts";
import { projectDirectories } from "../trust/agent-files.ts";
import { requestOf, type TrustRequest } from "../trust/requests.ts";
import { statOf } from "../trust/scripts.ts";
import { credentialsAmong } from "../trust/variables.ts";
import { SecretReferences } from "./secret-references.ts";

const MANAGED_SETTINGS = process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";
/** Servers are often started with npx, which may have to download them first. */
const STARTUP_TIMEOUT_MS = 30_000;
const TOOL_TIMEOUT_MS = 600_000;

const Texts = z.array(z.string());
const Variables = z.record(z.string(), z.coerce.string());
const Settings = z.looseObject({
  permissions: z.looseObject({ deny: Texts.optional() }).optional(),
  disabledMcpjsonServers: Texts.optional(),
});
const Server = z
  .object({
    type: z.string(),
    command: z.string(),
    args: z.array(z.coerce.string()),
    env: Variables,
    url: z.string(),
    headers: Variables,
  })
  .partial();
const McpFile = z.object({ mcpServers: z.record(z.string(), Server).default({}) });

export interface ClaudeSettings {
  file: string;
  /** Where a rule's `/path` starts. */
  base: string;
  content: z.infer<typeof Settings>;
}

function problemIn(error: unknown): string {
  return error instanceof z.ZodError ? z.prettifyError(error).replace(/\s+/g, " ") : messageOf(error);
}

/** The company's, the user's and the project's. Throws for one that has deny rules which cannot be read. */
export function readClaudeSettings(directory: string, env: Environment): ClaudeSettings[] {
  const { claudeHome } = homesIn(env);
  const projects = projectDirectories(directory).flatMap((base) =>
    ["settings.json", "settings.local.json"].map((name) => ({ file: join(base, ".claude", name), base })),
  );
  const files = [
    { file: join(MANAGED_SETTINGS, "managed-settings.json"), base: MANAGED_SETTINGS },
    { file: join(claudeHome, "settings.json"), base: claudeHome },
    ...projects,
  ];
  return files
    .filter(({ file }) => existsSync(file))
    .flatMap(({ file, base }) => {
      const { text } = readSource(file);
      try {
        return { file, base, content: Settings.parse(JSON.parse(text)) };
      } catch (error) {
        if (!text.includes('"deny"')) return [];
        throw new FabroError(
          "invalid_workflow",
          `The deny rules in ${file} cannot be read, so no agent may start. It must be plain JSON, with no comments. ${problemIn(error)}`,
        );
      }
    });
}

export function denyRulesIn(settings: readonly ClaudeSettings[]): DenyRule[] {
  return settings.flatMap(({ file, base, content }) =>
    (content.permissions?.deny ?? []).map((rule) => ({ rule: rule.trim().replace(/\s/g, " "), file, base })),
  );
}

/** What each `.mcp.json` would start or call, and the variables that it names. Nearest first. */
export function mcpRequestsFor(directory: string, env: Environment): TrustRequest[] {
  return mcpFilesFor(directory).map((file) => {
    const text = statOf(file)?.isFile() ? readFileSync(file, "utf8") : "";
    const names = [...text.matchAll(/\$\{(\w+)|\{\{\s*\w+\.(\w+)/g)].map(([, plain, ours]) => plain ?? ours ?? "");
    // Each variable stands for itself, so that the request is the same in every shell and shows no value.
    const own = Object.fromEntries(names.map((name) => [name, name]));
    const { servers } = mcpServersInFile(file, own, new SecretReferences());
    const value = Object.fromEntries(servers.map(({ name, script }) => [name, script ?? "an HTTP server"]));
    const asked = { value: { ...value, ...(names.length > 0 && { $variables: Object.keys(own) }) }, powers: [] };
    return requestOf(file, "mcpServers", { ...asked, credentials: credentialsAmong(Object.keys(own), env) });
  });
}

function mcpFilesFor(directory: string): string[] {
  return projectDirectories(directory)
    .map((base) => join(base, ".mcp.json"))
    .filter((file) => existsSync(file));
}

function serverOf(
  name: string,
  written: z.infer<typeof Server>,
  env: Environment,
  references: SecretReferences,
): McpServer {
  // The worker fills in a reference, so that the variable's value is never journaled.
  const filled = (text: string): string =>
    text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, variable, otherwise) => {
      if (otherwise === undefined && !(variable in env)) throw new Error(`${variable} is not set`);
      return env[variable] ? `{{ env.${variable} }}` : (otherwise ?? "");
    });
  const allFilled = (values: Environment = {}): Environment =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, filled(value)]));
  const { command, args = [], url, type = url ? "http" : "stdio" } = written;
  const timeouts = {
    startup_timeout_ms: Number(env.MCP_TIMEOUT) || STARTUP_TIMEOUT_MS,
    tool_timeout_ms: Number(env.MCP_TOOL_TIMEOUT) || TOOL_TIMEOUT_MS,
  };
  const common = { name, env: {}, headers: {}, ...timeouts, is_from_claude: true };
  if (/http$/.test(type) && url)
    return { ...common, url: references.url(filled(url)), headers: references.headers(allFilled(written.headers)) };
  if (type !== "stdio") throw new Error(url ? `fabro does not speak ${type}` : "it has no url");
  if (!command) throw new Error("it has no command");
  const words = references.arguments([command, ...args].map(filled));
  return { ...common, script: words.map(shellQuote).join(" "), env: references.variables(allFilled(written.env)) };
}

/** `problems` says what was left out, and why. */
export function mcpServersInFile(
  file: string,
  env: Environment,
  references: SecretReferences,
): { servers: McpServer[]; problems: string[] } {
  const found = { servers: [] as McpServer[], problems: [] as string[] };
  const attempt = (what: string, read: () => void): void => {
    try {
      read();
    } catch (error) {
      found.problems.push(`${what} is left out: ${problemIn(error).replace(/\.$/, "")}.`);
    }
  };
  attempt(file, () => {
    for (const [name, written] of Object.entries(McpFile.parse(JSON.parse(readSource(file).text)).mcpServers))
      attempt(`The MCP server "${name}" of ${file}`, () =>
        found.servers.push(serverOf(name, written, env, references)),
      );
  });
  return found;
}
