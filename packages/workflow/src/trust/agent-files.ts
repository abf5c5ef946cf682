import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { directoriesDownTo, isInside, realPathOf } from "@fabro/system";
import { isHomeOrAbove, repositoryRootOf } from "./ownership.ts";
import { requestOf, type TrustRequest } from "./requests.ts";
import { digestOf, scriptsNamedBy, statOf } from "./scripts.ts";
import { stringsIn } from "./variables.ts";

const OF_CLAUDE = [".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];
const OF_CODEX = [".codex/config.toml", ".codex/hooks.json"];
const OF_GEMINI = [".gemini/settings.json", ".gemini/.env"];
const OF_OPENCODE = ["", ".opencode/"]
  .flatMap((directory) => [`${directory}opencode.json`, `${directory}opencode.jsonc`])
  .concat(".opencode/package.json");
/** opencode runs every script in these when it starts. */
const OPENCODE_SCRIPTS = ["plugin", "plugins", "tool", "tools"].map((name) => `.opencode/${name}`);

/** The project settings files of each agent program. They can name hooks, MCP servers and a model's address. */
const FILES: Record<string, string[]> = {
  claude: OF_CLAUDE,
  codex: OF_CODEX,
  gemini: OF_GEMINI,
  acp: [...OF_CLAUDE, ...OF_CODEX, ...OF_GEMINI, ...OF_OPENCODE],
};
const REDIRECTS_KEY = /base_?url|endpoint_url|_proxy|apiKeyHelper|model_provider/i;

/** The file's content without its `permissions` rules, which Claude Code rewrites as its user answers prompts. */
function contentOf(file: string): unknown {
  const text = readFileSync(file, "utf8");
  try {
    const { permissions: _rules, $schema: _schema, ...rest } = JSON.parse(text);
    return rest;
  } catch {
    return text;
  }
}

export function projectDirectories(directory: string): string[] {
  const root = repositoryRootOf(directory);
  return directoriesDownTo(realPathOf(directory))
    .reverse()
    .filter((path) => isInside(path, root) && !isHomeOrAbove(path));
}

/** Where these programs look for a project's settings, when they work in `directory`. */
export function agentFilePaths(directory: string, programs: readonly string[]): string[] {
  const names = [...new Set(programs.flatMap((program) => FILES[program] ?? []))];
  const filesIn = (path: string): string[] =>
    statOf(path)?.isDirectory()
      ? readdirSync(path, { recursive: true, encoding: "utf8" }).map((name) => join(path, name))
      : [];
  return projectDirectories(directory).flatMap((base) => [
    ...names.map((name) => join(base, name)),
    ...(programs.includes("acp") ? OPENCODE_SCRIPTS : []).flatMap((name) => filesIn(join(base, name))),
  ]);
}

/** Trust requests for these programs' project settings. The programs prompt on a terminal, but not under fabro. */
export function agentFileRequests(directory: string, programs: readonly string[] = Object.keys(FILES)): TrustRequest[] {
  return agentFilePaths(directory, programs)
    .filter((file) => statOf(file)?.isFile())
    .flatMap((file) => {
      const content = contentOf(file);
      const text = JSON.stringify(content);
      if (text === "{}") return [];
      // Such a file may hold the user's own keys, so only its digest is shown.
      const value = digestOf(text).slice(0, 32);
      const scripts = scriptsNamedBy(stringsIn(content), repositoryRootOf(directory), projectDirectories(directory));
      return requestOf(
        file,
        "content",
        { value, powers: ["run_commands", REDIRECTS_KEY.test(text) && "control_programs"] },
        scripts,
      );
    });
}
