import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { checkCloudAccount, isSetUp, keyOf, outputOf, payerOf, providersIn } from "@fabro/models";
import { type Environment, isOlderVersion, messageOf, shellQuote } from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { Diagnostics, environmentWith } from "@fabro/workflow";
import { repositoryFor } from "../connection/connect.ts";
import { serviceFile } from "../connection/service-file.ts";
import type { Check } from "../views/report.ts";

/** The first version whose rev-parse takes --end-of-options. */
const MIN_GIT_VERSION = "2.30.0";
const GET_GIT = `Install git ${MIN_GIT_VERSION} or newer, for instance with: apt install git, or: brew install git`;

/** The results name variables, and never show their values. */
export async function keyChecks(env: Environment): Promise<Check[]> {
  const clouds = await cloudChecks(env);
  const keys = await apiKeyChecks(env);
  return clouds.length > 0 ? [...clouds, ...keys.filter(({ status }) => status !== "warning")] : keys;
}

/** Fetches each cloud's credentials as a run would, and calls no model. */
function cloudChecks(env: Environment): Promise<Check[]> {
  const used = [...providersIn(env).values()].filter((provider) => isSetUp(provider, env));
  const byCloud = new Map(used.flatMap((provider) => (provider.cloud ? [[provider.cloud, provider] as const] : [])));
  return Promise.all(
    [...byCloud].map(async ([cloud, provider]): Promise<Check> => {
      const name = { bedrock: "Amazon Bedrock", vertex: "Google Vertex", azure: "Azure OpenAI" }[cloud];
      const problem = await checkCloudAccount(provider, cloud, env);
      if (problem) return { name, status: "error", summary: problem, remediation: "Then run: fabro model test" };
      return { name, status: "pass", summary: "found its credentials. To try them: fabro model test" };
    }),
  );
}

async function apiKeyChecks(env: Environment): Promise<Check[]> {
  const keyed = [...providersIn(env).values()].filter((provider) => keyOf(provider, env) && !provider.isDisabled);
  const names = keyed.flatMap(({ keyVariables }) => keyVariables.find((name) => env[name]?.trim()) ?? []);
  const mangled = names.filter((name) => /[^!-~]|^['"]|['"]$/.test(env[name]?.trim() ?? ""));
  if (mangled.length > 0)
    return mangled.map((name) => ({
      name: "Keys",
      status: "error",
      summary: `${name} holds a quote, a space or another character that is not valid in a key.`,
      remediation: `Copy the key again, and set it with: export ${name}=KEY`,
    }));
  if (names.length > 0)
    return [{ name: "Keys", status: "pass", summary: `${names.join(", ")}. To try them: fabro model test` }];
  const builtIn = providersIn({});
  const keyless = [...providersIn(env)].filter(([id, own]) => own.isKeyOptional && !own.isDisabled && !builtIn.has(id));
  if (keyless.length > 0)
    return [
      {
        name: "Keys",
        status: "pass",
        summary: `none is set, and ${keyless.map(([id]) => id).join(", ")} may need none`,
      },
    ];
  const payers = await Promise.all((["claude", "codex"] as const).map((program) => payerOf(program, env)));
  if (payers.some(({ kind }) => kind === "login"))
    return [{ name: "Keys", status: "pass", summary: "none is set, so runs use an agent program's login" }];
  const remediation =
    "Set one, such as: export ANTHROPIC_API_KEY=KEY (fabro model list names the others). Or log in to Claude Code or Codex.";
  return [
    {
      name: "Keys",
      status: "warning",
      summary: "No provider has a key, and no agent program is logged in.",
      remediation,
    },
  ];
}

export async function gitCheck(env: Environment): Promise<Check> {
  const name = "Git";
  const [version] = /\d+\.\d+\.\d+/.exec(await outputOf("git", ["--version"], env)) ?? [];
  if (!version) return { name, status: "error", summary: "git is not on the PATH.", remediation: GET_GIT };
  if (isOlderVersion(version, MIN_GIT_VERSION))
    return { name, status: "error", summary: `git ${version} is too old.`, remediation: GET_GIT };
  const root = await repositoryFor(process.cwd());
  if (root === undefined)
    return { name, status: "pass", summary: `${version}. Not in a repository, so a run here works in place` };
  if (/^true$/m.test(await outputOf("git", ["-C", root, "rev-parse", "--is-inside-work-tree"], env)))
    return { name, status: "pass", summary: `${version}. A run here gets its own copy of ${root}` };
  const remediation = `To see why: git -C ${shellQuote(root)} status. Until then, run with --in-place.`;
  return { name, status: "error", summary: `git ${version} cannot read the repository ${root}.`, remediation };
}

export function homeCheck({ root }: Home): Check {
  const name = "Home";
  let existing = root;
  while (!existsSync(existing)) existing = dirname(existing);
  const stats = statSync(existing);
  const elsewhere = "Or set FABRO_HOME to a directory of your own.";
  if (!stats.isDirectory())
    return {
      name,
      status: "error",
      summary: `${existing} is not a directory.`,
      remediation: `Move it away. ${elsewhere}`,
    };
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch (error) {
    return { name, status: "error", summary: messageOf(error), remediation: `Make ${existing} writable. ${elsewhere}` };
  }
  if (existing !== root || (stats.mode & 0o077) === 0) return { name, status: "pass", summary: root };
  const summary = `${root} is open to other users, and it holds the keys of unfinished runs.`;
  return { name, status: "warning", summary, remediation: `chmod 700 ${shellQuote(root)}` };
}

/** The paths of Node and of fabro's script in a service file written by `fabro server install`. */
function programsIn(service: string): string[] {
  const [, ...inUnit] = /^ExecStart="([^"\\]*)" "([^"\\]*)"/m.exec(service) ?? [];
  const [, ...inAgent] = /<array><string>([^<]*)<\/string><string>([^<]*)</.exec(service) ?? [];
  return [
    ...inUnit.map((path) => path.replace(/([%$])\1/g, "$1")),
    ...inAgent.map((path) => path.replaceAll("&lt;", "<").replaceAll("&amp;", "&")),
  ];
}

export function serviceChecks(): Check[] {
  const path = serviceFile();
  const gone = existsSync(path) && programsIn(readFileSync(path, "utf8")).find((program) => !existsSync(program));
  const remediation = "Write it again with: fabro server install";
  return gone
    ? [{ name: "Service", status: "error", summary: `${path} starts ${gone}, which is gone.`, remediation }]
    : [];
}

/** Also returns the environment, extended with the providers that the settings define. */
export function settingsCheck({ settings }: Home, given: Environment): { check: Check; env: Environment } {
  const name = "Settings";
  const diagnostics = new Diagnostics();
  const remediation = `Correct ${settings}, or move it away.`;
  try {
    const env = environmentWith(settings, given, diagnostics);
    const faults = diagnostics.list().map(({ line, message }) => `${line ? `Line ${line}: ` : ""}${message}`);
    const status = diagnostics.errorCount > 0 ? "error" : "warning";
    if (faults.length > 0) return { env, check: { name, status, summary: faults.slice(0, 3).join(" "), remediation } };
    return {
      env,
      check: { name, status: "pass", summary: existsSync(settings) ? settings : `none. Add them in ${settings}` },
    };
  } catch (error) {
    return { env: given, check: { name, status: "error", summary: messageOf(error), remediation } };
  }
}
