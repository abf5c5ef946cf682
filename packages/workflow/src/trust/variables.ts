import { providersIn, variableFor } from "@fabro/models";
import { credentialNames, ENV_REFERENCE, type Environment } from "@fabro/protocol";
import { URL_WITH_PASSWORD } from "../settings/secret-references.ts";

/**
 * A run's variables also reach programs that may do more than its commands: the shell that starts the sandbox, the
 * user's hooks and MCP servers, and an agent program with a key. These names control what they load or connect to.
 */
const CONTROLS_PROGRAMS = new RegExp(
  `^(?:${[
    "PATH|HOME|SHELL|ENV|IFS|PS4|CDPATH|SHELLOPTS|ZDOTDIR|TMPDIR|BASH.*|XDG_.*",
    "(?:LD|DYLD|GLIBC|GCONV)_.*|LOCPATH|NLSPATH|HOSTALIASES",
    "NODE_(?!ENV$).*|PYTHON(?!UNBUFFERED$|DONTWRITEBYTECODE$).*|PERL.*|RUBY.*|.*JAVA.*_OPTIONS|CLASSPATH",
    "(?:BUN|DENO|NPM_CONFIG|PIP|UV|GEM|RIPGREP|GIT|GH|SSH|DOCKER)_.*",
    ".*_PROXY|(?:SSL|OPENSSL|CURL)_.*|SSLKEYLOGFILE|.*_CA_BUNDLE|AWS_(?:ENDPOINT|CONFIG|PROFILE|SHARED).*",
    "(?:FABRO|ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|OPENCODE|OTEL)_.*",
    "(?:AWS_CONTAINER|CLOUD_ML|VERTEX)_.*",
    ".*\\W.*",
  ].join("|")})$`,
  "is",
);

export function controlsPrograms(name: string, env: Environment): boolean {
  // The region is part of the address to which Claude Code sends its credentials.
  if (/^AWS_(?:DEFAULT_)?REGION$/.test(name)) return providersIn(env).get("anthropic")?.cloud === "bedrock";
  return (
    CONTROLS_PROGRAMS.test(name) || [...providersIn(env).keys()].some((id) => variableFor(id, "BASE_URL") === name)
  );
}

/** Every string in a TOML value. */
export function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** The variables that a value names as `{{ env.NAME }}`. */
export function referencesIn(value: unknown): string[] {
  return stringsIn(value).flatMap((text) => [...text.matchAll(ENV_REFERENCE)].map(([, name = ""]) => name));
}

/** The `names` that are credentials. Unset ones count too, since a resumed run gets a new environment. */
export function credentialsAmong(names: readonly string[], env: Environment): string[] {
  if (names.length === 0) return [];
  const unset = Object.fromEntries(names.map((name) => [name, "a-value-that-is-set-later"]));
  const keys = [...providersIn(env).values()].flatMap(({ keyVariables }) => keyVariables);
  const credentials = new Set([...credentialNames(env), ...credentialNames(unset), ...keys]);
  return [...new Set(names)].filter(
    (name) => credentials.has(name) || name.startsWith("FABRO_") || URL_WITH_PASSWORD.test(env[name] ?? ""),
  );
}
