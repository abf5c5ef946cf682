import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Environment } from "@fabro/protocol";
import { homesIn } from "@fabro/system";
import type { ExternalSession } from "./external-agent.ts";

/** Gemini CLI sets GEMINI_CLI for its commands, which distinguishes them from a wrapper script that starts it. */
const SCRIPT = `if [ -n "\${FABRO_OWN_ENV_FILE-}" ]; then . "$FABRO_OWN_ENV_FILE"; fi
unset ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN
eval "unset -v FABRO_WITHHELD \${FABRO_WITHHELD-}"
if [ -n "\${GEMINI_CLI-}" ]; then unset GEMINI_API_KEY; fi
if [ -n "\${FABRO_PASSED_SECRET-}" ]; then export "$FABRO_PASSED_SECRET"; fi
`;

/**
 * Keeps a program's key from its commands, unless the settings pass it to them.
 * `variable` names the script that runs before each command. fabro's script sources the user's own first.
 */
export function credentialRemover(
  variable: "CLAUDE_ENV_FILE" | "BASH_ENV",
  keyName: string,
  { env, passedNames }: ExternalSession,
  credential: Environment = {},
): Environment {
  const path = resolve(homesIn(env).fabroHome, "agent-env.sh");
  if (!existsSync(path) || readFileSync(path, "utf8") !== SCRIPT) {
    // Write and rename, so that another worker never reads a partial file.
    const draft = `${path}.${randomUUID()}`;
    writeFileSync(draft, SCRIPT);
    renameSync(draft, path);
  }
  const own = env[variable] === path ? env.FABRO_OWN_ENV_FILE : env[variable];
  const passed = passedNames.includes(keyName) && env[keyName] ? `${keyName}=${env[keyName]}` : "";
  const withheld = Object.keys(credential).filter((name) => !passedNames.includes(name));
  return {
    [variable]: path,
    FABRO_WITHHELD: withheld.join(" "),
    FABRO_PASSED_SECRET: passed,
    FABRO_OWN_ENV_FILE: own ?? "",
    GEMINI_CLI: "",
  };
}
