import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { AGENT_PROGRAMS, type AgentProgram, type Environment, withoutCredentials } from "@fabro/protocol";
import { type Cloud, keyOf, providersIn } from "./providers.ts";

const TIMEOUT_MS = 10_000;

/** Variables that hold a login, a gateway's key, and the address that the program sends either to. */
const TOKENS: Record<AgentProgram, { login?: string; key?: string; address?: string }> = {
  claude: { login: "CLAUDE_CODE_OAUTH_TOKEN", key: "ANTHROPIC_AUTH_TOKEN", address: "ANTHROPIC_BASE_URL" },
  codex: { address: "OPENAI_BASE_URL" },
  gemini: {},
};

/** What Claude Code may need to reach each cloud, or a gateway in front of it. */
const CLOUD_CREDENTIALS: Partial<Record<Cloud, string[]>> = {
  bedrock: [
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "ANTHROPIC_AUTH_TOKEN",
  ],
  vertex: ["ANTHROPIC_AUTH_TOKEN"],
};

/** The variables that a program may sign in with, besides its provider's key. */
export function credentialsOfProgram(program: AgentProgram | undefined): string[] {
  const { login, key } = program ? TOKENS[program] : {};
  return [login, key].filter((name) => name !== undefined);
}

export function findOnPath(name: string, env: Environment): string | undefined {
  const directories = (env.PATH ?? "").split(delimiter).filter(Boolean);
  return directories
    .map((directory) => resolve(directory, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

/** stdout and stderr, or "" on failure. Runs outside the repository, whose settings may not be trusted. */
export function outputOf(program: string, args: readonly string[], env: Environment): Promise<string> {
  const options = { cwd: "/", env: withoutCredentials(env, {}), timeout: TIMEOUT_MS, killSignal: "SIGKILL" } as const;
  return new Promise((done) => {
    execFile(program, args, options, (error, stdout, stderr) => done(error ? "" : stdout + stderr)).stdin?.end();
  });
}

/** Asks the program with no API key set, so that only a login counts. */
export async function isLoggedIn(program: AgentProgram, env: Environment): Promise<boolean> {
  if (env[TOKENS[program].login ?? ""]) return true;
  if (program === "claude") return /"loggedIn":\s*true/.test(await outputOf(program, ["auth", "status"], env));
  // Codex's output varies with the kind of login, but the command fails if there is none.
  if (program === "codex") return (await outputOf(program, ["login", "status"], env)) !== "";
  const settings = join(env.GEMINI_CLI_HOME ?? env.HOME ?? "/", ".gemini", "settings.json");
  // The file may have comments, so it is not parsed.
  return existsSync(settings) && /"selectedType"\s*:\s*"oauth/.test(readFileSync(settings, "utf8"));
}

export interface Payer {
  /** With `none`, the program may still have a provider in its own settings. */
  kind: "login" | "key" | "none";
  /** The only credentials that the program is given. */
  credential: Environment;
  /** Why the program must not be started. */
  problem?: string;
}

/** The host that the environment sends the program to, if it is not the provider's. */
function gatewayOf(program: AgentProgram, env: Environment): string | undefined {
  const address = env[TOKENS[program].address ?? ""]?.trim();
  const own = providersIn({}).get(AGENT_PROGRAMS[program].provider)?.baseUrl;
  if (!address || !URL.canParse(address)) return address || undefined;
  const { origin, hostname } = new URL(address);
  return origin === own ? undefined : hostname;
}

/** The login pays if there is one, unless the key is preferred or a gateway would get the login. */
export async function payerOf(
  program: AgentProgram,
  env: Environment,
  preferred: "login" | "key" = "login",
): Promise<Payer> {
  const provider = providersIn(env).get(AGENT_PROGRAMS[program].provider);
  const variable = (name = ""): Environment | undefined => (env[name] ? { [name]: env[name] } : undefined);
  const all = (names: readonly string[]): Environment => Object.assign({}, ...names.map((name) => variable(name)));
  const headers = program === "claude" ? variable("ANTHROPIC_CUSTOM_HEADERS") : {};
  if (provider?.cloud)
    return { kind: "key", credential: { ...all(CLOUD_CREDENTIALS[provider.cloud] ?? []), ...headers } };
  const value = provider && !provider.isBearer && keyOf(provider, env);
  const gateway = gatewayOf(program, env);
  const token = variable(TOKENS[program].key);
  const apiKey = value ? { [`${AGENT_PROGRAMS[program].provider.toUpperCase()}_API_KEY`]: value } : undefined;
  const key = gateway === undefined ? (apiKey ?? token) : (token ?? apiKey);
  // Gemini CLI goes by its own settings, whatever it is given.
  const prefersKey = key && (preferred === "key" || gateway !== undefined) && program !== "gemini";
  if (prefersKey || !(await isLoggedIn(program, env)))
    return { kind: key ? "key" : "none", credential: { ...key, ...headers } };
  // Codex is started without the address.
  if (gateway === undefined || program !== "claude")
    return { kind: "login", credential: { ...variable(TOKENS[program].login), ...headers } };
  const problem = `ANTHROPIC_BASE_URL would send your Claude Code login to ${gateway}. Set ANTHROPIC_AUTH_TOKEN to that gateway's key, or unset ANTHROPIC_BASE_URL.`;
  return { kind: "none", credential: {}, problem };
}
