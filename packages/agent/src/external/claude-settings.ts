import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "@fabro/protocol";
import { homesIn } from "@fabro/system";
import { credentialRemover } from "./credential-remover.ts";
import type { Host } from "./external-agent.ts";
import { SECRET_FILES, TEMPLATE_ENDINGS } from "./secret-files.ts";

/** Where a login is sent. Without this, a repository's `.claude/settings.json` could name any address. */
function loginAddress(env: Environment): string {
  const path = join(homesIn(env).claudeHome, "settings.json");
  const [, own] = /"ANTHROPIC_BASE_URL"\s*:\s*"([^"]+)"/.exec(existsSync(path) ? readFileSync(path, "utf8") : "") ?? [];
  return own || env.ANTHROPIC_BASE_URL || "https://api.anthropic.com";
}

/** For `--settings`, which outranks the user's and the repository's. */
export function claudeSettings({ session: { toolEnvironment, isGuarded, env }, paidBy }: Host): object {
  const unreadable = [...SECRET_FILES, ...TEMPLATE_ENDINGS.map((ending) => `!*${ending}`)];
  return {
    bashOutputMaxChars: toolEnvironment.maxOutputBytes,
    // A skill's inline commands run without asking.
    disableSkillShellExecution: isGuarded || undefined,
    // These also keep the files out of a search of their directory, and of an @ mention.
    permissions: { deny: unreadable.map((glob) => `Read(${glob})`) },
    env: paidBy === "login" ? { ANTHROPIC_BASE_URL: loginAddress(env) } : undefined,
  };
}

export function claudeEnvironment({ session, credential, baseUrl }: Host): Environment {
  const { maxOutputBytes } = session.toolEnvironment;
  return {
    // Claude Code refuses to start inside another Claude Code, from which the run may have been submitted.
    CLAUDECODE: "",
    // A task in the background would outlast the turn, and so the stage.
    CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
    // Cleared, because a credential that the settings pass to commands could override the one chosen to pay.
    ANTHROPIC_API_KEY: "",
    ANTHROPIC_AUTH_TOKEN: "",
    CLAUDE_CODE_OAUTH_TOKEN: "",
    ...credential,
    ...credentialRemover("CLAUDE_ENV_FILE", "ANTHROPIC_API_KEY", session, credential),
    ...(baseUrl && { ANTHROPIC_BASE_URL: baseUrl }),
    ...(maxOutputBytes && { BASH_MAX_OUTPUT_LENGTH: String(maxOutputBytes) }),
  };
}

export function claudeMcpServers({ mcpServers }: Host): object {
  const entries = mcpServers.map(({ name, url, authorization, timeoutMs }) => [
    name,
    { type: "http", url, headers: { authorization }, timeout: timeoutMs },
  ]);
  return Object.fromEntries(entries);
}
