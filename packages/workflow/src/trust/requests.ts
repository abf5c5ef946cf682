import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import { limitsPaths } from "../settings/bounds.ts";
import { containerFieldOf } from "../settings/container-keys.ts";
import type { Entry, Layer } from "../settings/layer.ts";
import { isVariable, pathsIn, type Settings } from "../settings/resolve.ts";
import { isInRepository, repositoryRootOf, repositoryRootOfFile } from "./ownership.ts";
import { digestOf, scriptsNamedBy } from "./scripts.ts";
import { controlsPrograms, credentialsAmong, referencesIn, stringsIn } from "./variables.ts";

/** What a setting lets a repository do. Whether that needs trust depends on the run. */
export type Power =
  | "run_commands"
  | "run_on_host"
  | "call_address"
  | "take_credential"
  | "control_programs"
  | "choose_payer"
  | "notify"
  | "mount_paths"
  | "choose_image"
  | "build_online"
  | "build_devcontainer"
  | "widen_container"
  | "use_daytona"
  | "use_network"
  | "copy_ignored"
  | "replace_copies"
  | "work_in_place"
  | "change_directory"
  | "approve_gates"
  | "open_pull_requests"
  | "read_ignored"
  | "read_outside";

/** One thing that a repository's file asks for. */
export interface TrustRequest {
  /** An absolute path, with symlinked directories resolved. */
  file: string;
  key: string;
  value: unknown;
  powers: Power[];
  credentials: string[];
  /** The digests of the files that it names, by their path in the repository. */
  scripts: Record<string, string>;
  /** The digest of the key, the value and the scripts. Consent is recorded against it. */
  digest: string;
}

interface Context {
  users: Settings;
  merged: Settings;
  /** Includes the secrets from the settings. */
  env: Environment;
  /** The run may go to a machine that shares no disk with this one. */
  isSentAway: boolean;
}

interface Asked {
  value: unknown;
  powers: (Power | false)[];
  credentials?: string[];
  /** Text that may name scripts. */
  commands?: unknown;
}

const COPIED_BY_DEFAULT = [".env*", "node_modules", ".venv", "venv"];

/** Keys that grant a power only when set to one particular value. */
const SWITCHES: Record<string, [value: unknown, power: Power]> = {
  "run.sandbox.local.worktree_mode": ["never", "work_in_place"],
  "run.sandbox.bubblewrap.network": [true, "use_network"],
  "run.execution.approval": ["auto", "approve_gates"],
  "run.pull_request.enabled": [true, "open_pull_requests"],
  "run.pull_request.auto_merge": [true, "open_pull_requests"],
};

/** A hook or an MCP server. */
function ofTable(table: Record<string, unknown>, env: Environment): Asked {
  return {
    value: table,
    powers: [
      "run_commands",
      table.sandbox === false && "run_on_host",
      Boolean(table.url ?? table.port) && "call_address",
    ],
    credentials: credentialsAmong(referencesIn(table), env),
    commands: [table.script, table.command, table.args, table.env],
  };
}

function ofVariable({ path, value }: Entry, { merged, env }: Context): Asked[] {
  if (path[0] === "environments" && path[1] !== merged.environmentId()) return [];
  const name = path.at(-1) ?? "";
  // Overriding a credential needs trust too, since it would hide the real value from the redactor.
  const credentials = credentialsAmong([...referencesIn(value), ...(name in env ? [name] : [])], env);
  const isControl = controlsPrograms(name, env);
  return [{ value, powers: [isControl && "control_programs"], credentials, commands: isControl && value }];
}

function ofContainer({ path, value }: Entry, { users, merged }: Context): Asked[] {
  const field = containerFieldOf(path);
  if (!field || merged.container().keyOf(field) !== path.join(".")) return [];
  if (field === "image" || field === "dockerfile")
    return [
      {
        value,
        powers: ["choose_image", field === "dockerfile" && "build_online"],
        commands: typeof value === "object" && value,
      },
    ];
  // No consent widens a sandbox that the user's settings choose.
  const isBound = users.sandboxProvider() !== "local" || users.container().get(field) !== undefined;
  const isWider =
    field === "volumes"
      ? (value as unknown[]).length > 0
      : field === "network_mode" && value !== "none" && value !== "bridge";
  return isWider && !isBound ? [{ value, powers: ["widen_container"] }] : [];
}

function askedBy(entry: Entry, context: Context): Asked[] {
  const { path, value } = entry;
  const { users, env } = context;
  const key = path.join(".");
  if (isVariable(entry)) return ofVariable(entry, context);
  if (key === "run.hooks") return (value as Record<string, unknown>[]).map((hook) => ofTable(hook, env));
  if (path[1] === "agent" && path[2] === "mcps") {
    const server = value as Record<string, unknown>;
    return server.enabled === false ? [] : [ofTable(server, env)];
  }
  if (path[1] === "notifications") {
    const credentials = credentialsAmong(referencesIn(value), env);
    return [{ value, powers: ["notify"], credentials, commands: path.at(-1) === "command" && value }];
  }
  if (key === "run.prepare.steps" || key === "run.agent.acp.command" || key === "run.agent.exec.command")
    return [{ value, powers: ["run_commands"], commands: value }];
  if (isDeepStrictEqual(users.get(key), value)) return [];

  const isOfSandbox =
    path[0] === "environments"
      ? path[1] === context.merged.environmentId()
      : /^run\.(?:sandbox|environment)\./.test(key);
  if (isOfSandbox && context.merged.sandboxProvider() === "daytona")
    return [
      { value, powers: ["use_daytona"], commands: path.at(-1) === "dockerfile" && typeof value === "object" && value },
      ...ofOther(entry, context),
    ];
  return ofOther(entry, context);
}

function ofOther(entry: Entry, context: Context): Asked[] {
  const { path, value } = entry;
  const { users, env } = context;
  const key = path.join(".");
  if (containerFieldOf(path)) return ofContainer(entry, context);

  const beyondUsers = (otherwise: string[]): string[] =>
    (value as string[]).filter((item) => !(users.get<string[]>(key) ?? otherwise).includes(item));
  switch (key) {
    case "run.agent.backend":
      return value === "api" ? [] : [{ value, powers: ["run_commands"] }];
    case "run.agent.auth":
      return [{ value, powers: ["choose_payer"] }];
    case "run.env.pass":
      return [{ value, powers: [], credentials: beyondUsers([]) }];
    case "run.environment.id": {
      const chosen = users.variablesOf(String(value)).map((variable) => variable.value);
      const credentials = value === users.environmentId() ? [] : credentialsAmong(referencesIn(chosen), env);
      return credentials.length > 0 ? [{ value, powers: [], credentials }] : [];
    }
    case "run.workspace.copy":
      if (beyondUsers(COPIED_BY_DEFAULT).length > 0)
        return [{ value, powers: [users.get(key) === undefined ? "copy_ignored" : "replace_copies"] }];
      // Nothing goes to another machine by default.
      return context.isSentAway && beyondUsers([]).length > 0 ? [{ value, powers: ["copy_ignored"] }] : [];
    case "run.working_dir": {
      const isHere = isInRepository(String(value), repositoryRootOf("."));
      return [{ value: isHere ? value : realPathOf(String(value)), powers: ["change_directory"] }];
    }
    case "run.sandbox.bubblewrap.readable":
    case "run.sandbox.bubblewrap.writable": {
      const paths = limitsPaths(users, key) ? [] : pathsIn(entry, env).map(realPathOf);
      return paths.length > 0 ? [{ value: paths, powers: ["mount_paths"] }] : [];
    }
    default: {
      const [granting, power] = SWITCHES[key] ?? [];
      // No consent turns on a network that the user turned off.
      const isBound = power === "use_network" && users.get<boolean>(key) === false;
      return power && value === granting && !isBound ? [{ value, powers: [power] }] : [];
    }
  }
}

export function requestOf(path: string, key: string, asked: Asked, scripts: Record<string, string> = {}): TrustRequest {
  const { value, credentials = [] } = asked;
  const powers = [...asked.powers, credentials.length > 0 && ("take_credential" as const)];
  return {
    file: join(realPathOf(dirname(path)), basename(path)),
    key,
    value,
    powers: powers.filter((power) => power !== false),
    credentials,
    scripts,
    digest: digestOf(JSON.stringify([key, value, scripts])),
  };
}

/** What a repository's settings file asks for. Commands and variables are listed even if they need no trust. */
export function requestsIn({ source, entries }: Layer, context: Context): TrustRequest[] {
  const root = repositoryRootOfFile(source.path);
  const directories = [dirname(source.path), ".", context.merged.get("run.working_dir") ?? "."].map(realPathOf);
  return [...entries].flatMap(([key, entry]) =>
    askedBy(entry, context).map((asked) =>
      requestOf(source.path, key, asked, scriptsNamedBy(stringsIn(asked.commands), root, directories)),
    ),
  );
}

/** A file that was read because a repository's `file` names it, as a prompt, a goal, an import or a child. */
export interface FileRead {
  file: string;
  path: string;
}

export function requestToRead({ file, path }: FileRead, power: Power): TrustRequest {
  return requestOf(file, "file", { value: realPathOf(path), powers: [power] });
}

export function readsOutside(reads: readonly FileRead[]): TrustRequest[] {
  return reads
    .filter(({ file, path }) => !isInRepository(path, repositoryRootOfFile(file)))
    .map((read) => requestToRead(read, "read_outside"));
}
