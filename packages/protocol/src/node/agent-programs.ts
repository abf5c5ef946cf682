import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { AGENT_PROGRAMS, type AgentProgram } from "../backends.ts";
import { keyOf, providersIn } from "../providers.ts";
import { type Environment, withoutCredentials } from "../secrets.ts";

const PATIENCE_MS = 10_000;

/** Variables that hold a login, or a key by another name. */
const TOKENS: Record<AgentProgram, { login?: string; key?: string }> = {
  claude: { login: "CLAUDE_CODE_OAUTH_TOKEN", key: "ANTHROPIC_AUTH_TOKEN" },
  codex: {},
  gemini: {},
};

export function findOnPath(name: AgentProgram, env: Environment): string | undefined {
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

/** Both streams, or nothing if it fails. */
export function outputOf(program: string, args: readonly string[], env: Environment): Promise<string> {
  const options = { env: withoutCredentials(env, {}), timeout: PATIENCE_MS, killSignal: "SIGKILL" } as const;
  return new Promise((done) => {
    execFile(program, args, options, (error, stdout, stderr) => done(error ? "" : stdout + stderr)).stdin?.end();
  });
}

/** Asked without any key, so that only a login counts. */
export async function isLoggedIn(program: AgentProgram, env: Environment): Promise<boolean> {
  if (env[TOKENS[program].login ?? ""]) return true;
  if (program === "claude") return /"loggedIn":\s*true/.test(await outputOf(program, ["auth", "status"], env));
  // Its words differ with the kind of login, and it fails if there is none.
  if (program === "codex") return (await outputOf(program, ["login", "status"], env)) !== "";
  const settings = join(env.GEMINI_CLI_HOME ?? env.HOME ?? "/", ".gemini", "settings.json");
  // The file may have comments, so it is not parsed.
  return existsSync(settings) && /"selectedType"\s*:\s*"oauth/.test(readFileSync(settings, "utf8"));
}

export interface Payer {
  /** With `none`, the program may still have a provider in its own settings. */
  kind: "login" | "key" | "none";
  /** The only credential that the program is given. */
  credential: Environment;
}

/** The login pays if there is one, unless the key is preferred. */
export async function payerOf(
  program: AgentProgram,
  env: Environment,
  preferred: "login" | "key" = "login",
): Promise<Payer> {
  const provider = providersIn(env).get(AGENT_PROGRAMS[program].provider);
  const variable = (name = ""): Environment | undefined => (env[name] ? { [name]: env[name] } : undefined);
  const value = provider && keyOf(provider, env);
  const key = value
    ? { [`${AGENT_PROGRAMS[program].provider.toUpperCase()}_API_KEY`]: value }
    : variable(TOKENS[program].key);
  // Gemini CLI goes by its own settings, whatever it is given.
  if (!(key && preferred === "key" && program !== "gemini") && (await isLoggedIn(program, env)))
    return { kind: "login", credential: variable(TOKENS[program].login) ?? {} };
  return { kind: key ? "key" : "none", credential: key ?? {} };
}
