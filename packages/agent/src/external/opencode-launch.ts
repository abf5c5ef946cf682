import { readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import { ModelError } from "@fabro/models/client";
import type { Environment } from "@fabro/protocol";
import { PRINTERS } from "../tools/shell-commands.ts";
import { type Host, mustAskFirst } from "./external-agent.ts";
import type { Program } from "./program.ts";
import { isSecretFile, SECRET_FILES, TEMPLATE_ENDINGS } from "./secret-files.ts";

/** By tool, and then by pattern. The last rule that matches wins. */
type Permissions = Record<string, string | Record<string, string>>;

interface Config {
  default_agent?: string;
  permission?: Permissions;
  agent?: Record<string, { permission?: Permissions }>;
}

const all = (patterns: string[], action: string): Record<string, string> =>
  Object.fromEntries(patterns.map((pattern) => [pattern, action]));

/** opencode merges by key and keeps a key's first position. Extra stars make an equivalent key that comes last. */
function asking(permissions: Permissions = {}, stars: string): Permissions {
  const entries = Object.entries(permissions).map(([tool, rules]) => [tool + stars, rules]);
  return JSON.parse(JSON.stringify(Object.fromEntries(entries)).replaceAll(':"allow"', ':"ask"'));
}

/** Denies reading secret files, for an unguarded stage, where opencode does not ask fabro. */
function secretDenials(cwd: string): Permissions {
  const names = [...new Set([".env", ...readdirSync(cwd).filter(isSecretFile)])];
  const commands = PRINTERS.flatMap((program) => names.map((name) => `${program} *${name} *`));
  const secrets = SECRET_FILES.flatMap((glob) => [glob, `*/${glob}`]);
  const templates = TEMPLATE_ENDINGS.map((ending) => `*.env*${ending}`);
  return { "read*": { ...all(secrets, "deny"), ...all(templates, "allow") }, "bash*": all(commands, "deny") };
}

/** opencode's merged settings from every source, including the repository. */
async function configOf({ launch }: Host, opencode: string): Promise<Config> {
  const program = await launch(`${opencode} debug config`);
  program.shell.stdin?.end();
  const printed = await text(program.shell.stdout);
  try {
    return JSON.parse(printed);
  } catch {
    throw await program.fault("did not print its settings, which fabro needs to make it ask before its calls");
  }
}

/** Makes opencode ask about whatever its settings allow, and still deny what they deny. */
function guardedEnvironment({ default_agent = "build", permission, agent }: Config, env: Environment): Environment {
  const own = agent?.[default_agent]?.permission ?? {};
  const rules = {
    "******": "ask",
    ...asking(permission, "*"),
    ...asking(own, "**"),
    "todo***": "allow",
    // Nobody is there for a question, and a sub-agent's requests for permission never reach an ACP client.
    ...all(["question***", "plan_enter***", "plan_exit***", "task***"], "deny"),
  };
  if (Object.keys(own).length === 0) return { OPENCODE_PERMISSION: JSON.stringify(rules) };
  // An agent's own rules outrank the general ones.
  const inline: Config = inlineSetting(env, "OPENCODE_CONFIG_CONTENT");
  const agents = { ...inline.agent, [default_agent]: { ...inline.agent?.[default_agent], permission: rules } };
  return { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...inline, agent: agents }) };
}

function inlineSetting(env: Environment, name: string): object {
  try {
    return JSON.parse(env[name] || "{}");
  } catch {
    throw new ModelError(`${name} must be plain JSON, so that fabro can add its rules to it.`, "refused");
  }
}

/** opencode asks about nothing by default. `opencode` is the part of `command` that starts the program. */
export async function launchOpencode(host: Host, command: string, opencode: string): Promise<Program> {
  const { env, toolEnvironment } = host.session;
  if (!mustAskFirst(host.session)) {
    const rules = { ...inlineSetting(env, "OPENCODE_PERMISSION"), ...secretDenials(toolEnvironment.cwd) };
    return host.launch(command, { OPENCODE_PERMISSION: JSON.stringify(rules) });
  }
  const variables = guardedEnvironment(await configOf(host, opencode), env);
  const replaced = Object.keys(variables).find((name) => command.includes(name));
  if (replaced === undefined) return host.launch(command, variables);
  const message = `The agent's command sets ${replaced}, which fabro needs to make opencode ask before its calls. Set it under [run.sandbox.env] instead.`;
  throw new ModelError(message, "refused");
}
