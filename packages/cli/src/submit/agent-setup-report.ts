// What `fabro doctor` says of the setup that fabro's own agent would take over in the current directory.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Environment, excerpt, messageOf, plural } from "@fabro/protocol";
import { homesIn, rootAbove } from "@fabro/system";
import { readClaudeSettings } from "@fabro/workflow";
import { shown } from "@fabro/workflow/find";
import type { Check } from "../views/report.ts";
import { findAgentSetup } from "./agent-setup.ts";

const ACTED_ON = ["$schema", "disabledMcpjsonServers", "permissions", "permissions.deny"];
const OTHER_FOLDERS = ["agents", "output-styles", "plugins"];

function notActedOn(env: Environment, root: string): string[] {
  const inSettings = readClaudeSettings(".", env).flatMap(({ file, content }) => {
    const keys = [
      ...Object.keys(content),
      ...Object.keys(content.permissions ?? {}).map((key) => `permissions.${key}`),
    ];
    const others = keys.filter((key) => !ACTED_ON.includes(key));
    return others.length > 0 ? `${others.join(", ")} in ${shown(file)}` : [];
  });
  const folders = [homesIn(env).claudeHome, join(root, ".claude")].flatMap((base) =>
    OTHER_FOLDERS.map((name) => join(base, name)),
  );
  return [...inSettings, ...folders.filter((path) => existsSync(path)).map(shown)];
}

export function agentSetupChecks(env: Environment): Check[] {
  const cwd = process.cwd();
  const root = rootAbove(cwd);
  const found = (name: string, items: readonly string[], separator = ", "): Check[] =>
    items.length > 0 ? [{ name, status: "pass", summary: excerpt([...new Set(items)].join(separator), 1000) }] : [];
  try {
    const { instructions, skills, denyRules, mcpServers, leftOut } = findAgentSetup(cwd, env);
    const rulesIn = (file: string): number => denyRules.filter((rule) => rule.file === file).length;
    return [
      ...found(
        "Instructions",
        instructions.map(({ path }) => shown(path)),
      ),
      ...found("Skills and commands", skills),
      ...found(
        "Deny rules",
        denyRules.map(({ file }) => `${plural(rulesIn(file), "rule")} in ${shown(file)}`),
      ),
      ...found(
        "MCP servers in .mcp.json",
        mcpServers.map(({ name }) => name),
      ),
      ...[...leftOut.imports, ...leftOut.servers].map(
        (summary): Check => ({ name: "Left out", status: "warning", summary }),
      ),
      ...found("Not acted on by fabro's own agent", notActedOn(env, root), "; "),
    ];
  } catch (error) {
    return [
      { name: "Claude Code settings", status: "error", summary: messageOf(error), remediation: "Correct the file." },
    ];
  }
}
