// Adds fabro to the settings of an MCP client. Those files hold much else, so only fabro's entry is written.
import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Environment, FabroError, messageOf } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import { applyEdits, format, modify, type ParseError, parse as parseJson } from "jsonc-parser";
import { parse as parseToml, stringify } from "smol-toml";

export type McpClient = "claude" | "codex" | "cursor" | "windsurf";

export interface ServerEntry {
  command: string;
  args: string[];
  env?: Environment;
  /** Codex passes on only the variables that are named here. */
  env_vars?: string[];
}

const BOM = "\uFEFF";
const isTable = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function settingsFileOf(client: McpClient, env: Environment): string {
  const home = env.HOME || homedir();
  return {
    claude: join(env.CLAUDE_CONFIG_DIR || home, ".claude.json"),
    codex: join(env.CODEX_HOME || join(home, ".codex"), "config.toml"),
    cursor: join(home, ".cursor", "mcp.json"),
    windsurf: join(home, ".codeium", "windsurf", "mcp_config.json"),
  }[client];
}

/** What the user has added to fabro's entry stays. */
function withJsonEntry(written: string, { command, args, env = {} }: ServerEntry): string {
  const errors: ParseError[] = [];
  const settings = parseJson(written, errors, { allowTrailingComma: true, allowEmptyContent: true }) ?? {};
  const servers = settings.mcpServers ?? {};
  if (errors[0])
    throw new Error(`it is not valid JSON, at line ${written.slice(0, errors[0].offset).split("\n").length}`);
  if (!isTable(settings) || !isTable(servers)) throw new Error("its mcpServers is not an object");
  const had = isTable(servers.fabro) ? servers.fabro : {};
  const variables = { ...(had.env as Environment), ...env };
  const entry = { ...had, command, args, ...(Object.keys(variables).length > 0 && { env: variables }) };
  if (JSON.stringify(entry) === JSON.stringify(had)) return written;
  const indent = /^[ \t]+(?=")/m.exec(written)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: indent[0] === " ", tabSize: indent.length };
  const [path, value] =
    settings.mcpServers === null ? [["mcpServers"], { fabro: entry }] : [["mcpServers", "fabro"], entry];
  const edits = modify(written, path, value, {});
  const text = applyEdits(written, edits);
  // The library would lay out the whole of each line that it touches, with the user's entries on it.
  const { offset = 0, content = "" } = edits[0] ?? {};
  const layout = format(text, { offset, length: content.length }, formattingOptions);
  return applyEdits(
    text,
    layout.filter((edit) => edit.offset >= offset && edit.offset <= offset + content.length),
  );
}

/** No TOML library keeps comments, so the table is appended as text, and one that is there is left alone. */
function withTomlEntry(written: string, entry: ServerEntry): string {
  const serversIn = (text: string): Record<string, unknown> =>
    parseToml(text, { integersAsBigInt: "asNeeded" }).mcp_servers as Record<string, unknown>;
  const had = serversIn(written)?.fabro;
  if (isTable(had) && had.command === entry.command && isDeepStrictEqual(had.args, entry.args)) return written;
  if (had) throw new Error("it has another server named fabro. Delete that table first");
  const table = `${written.trim() && "\n\n"}${stringify({ mcp_servers: { fabro: entry } }).trim()}\n`;
  const text = written.trimEnd() + (written.includes("\r\n") ? table.replaceAll("\n", "\r\n") : table);
  serversIn(text);
  return text;
}

/** Returns the settings file, and whether it had to change. */
export function addToClient(client: McpClient, entry: ServerEntry, env: Environment): { file: string; isNew: boolean } {
  const file = settingsFileOf(client, env);
  // A file that links into a repository of dotfiles stays a link.
  const target = realPathOf(file);
  const whole = existsSync(target) ? readFileSync(target, "utf8") : "";
  const mark = whole.startsWith(BOM) ? BOM : "";
  let text: string;
  try {
    if (whole.includes("\uFFFD") && !readFileSync(target).equals(Buffer.from(whole)))
      throw new Error("it is not UTF-8");
    text = mark + (client === "codex" ? withTomlEntry : withJsonEntry)(whole.slice(mark.length), entry);
  } catch (error) {
    const cause = messageOf(error).split("\n")[0];
    throw new FabroError(
      "unsupported",
      `${file} was not changed: ${cause}. To add fabro by hand, see: fabro mcp config`,
    );
  }
  if (text === whole) return { file, isNew: false };
  mkdirSync(dirname(target), { recursive: true });
  const draft = `${target}.${process.pid}`;
  writeFileSync(draft, text, { mode: statSync(target, { throwIfNoEntry: false })?.mode ?? 0o600, flush: true });
  renameSync(draft, target);
  return { file, isNew: true };
}
