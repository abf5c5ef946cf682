// `devcontainer = true`. Its CLI only builds the image. `devcontainer up` would mount the user's checkout, and let the
// repository's `runArgs` and `mounts` open the sandbox.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import {
  type ContainerSettings,
  type Environment,
  excerpt,
  FabroError,
  lastLines,
  Redactor,
  shellQuote,
  withoutCredentials,
} from "@fabro/protocol";
import { Engine } from "@fabro/sandbox";
import { onLines } from "@fabro/system";
import { DEVCONTAINER_FILES, type LoadedWorkflow, repositoryRootOf } from "@fabro/workflow";
import { execa } from "execa";

type Command = string | string[] | Record<string, string | string[]>;
interface Configuration extends Record<string, unknown> {
  containerEnv?: Environment;
  remoteEnv?: Record<string, string | null>;
}

const LIFECYCLE = ["onCreateCommands", "updateContentCommands", "postCreateCommands", "postStartCommands"];
const NOT_USED = [
  "initializeCommand",
  "runArgs",
  "mounts",
  "privileged",
  "capAdd",
  "securityOpt",
  "forwardPorts",
  "appPort",
];
const COMMAND_TIMEOUT_MS = 30 * 60_000;

export interface Progress {
  onProgress(line: string): void;
  onWarning(message: string): void;
}

function scriptsOf(command: Command): string[] {
  if (typeof command === "string") return [command];
  return Array.isArray(command) ? [command.map(shellQuote).join(" ")] : Object.values(command).flatMap(scriptsOf);
}

/** Also leaves out a variable with a password inside it, such as a database's URL. */
function withoutSecrets(env: Environment): Environment {
  const redactor = new Redactor(env);
  return Object.fromEntries(
    Object.entries(withoutCredentials(env, {})).filter(([, value]) => redactor.text(value) === value),
  );
}

const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

/** Builds the devcontainer of the user's checkout, and gives the run its image, its variables and its commands. */
export async function withDevcontainer(
  loaded: LoadedWorkflow,
  container: ContainerSettings,
  progress: Progress,
): Promise<LoadedWorkflow> {
  const root = repositoryRootOf(loaded.workingDirectory ?? ".");
  if (!DEVCONTAINER_FILES.some((name) => existsSync(join(root, name))))
    throw new FabroError("unsupported", `run.sandbox.devcontainer is on, but ${root} has no ${DEVCONTAINER_FILES[0]}.`);
  const script = createRequire(import.meta.url).resolve("@devcontainers/cli/devcontainer.js");
  const place = ["--workspace-folder", root, "--docker-path", new Engine(container.engine, loaded.env).program];
  const call = async (args: readonly string[], onLine?: Progress["onProgress"]): Promise<string> => {
    // The file can put any variable into the image, as ${localEnv:NAME}.
    const options = {
      env: withoutSecrets(loaded.env),
      extendEnv: false,
      stdin: "ignore",
      reject: false,
    } as const;
    const child = execa(process.execPath, [script, ...args, ...place], options);
    if (onLine) onLines(child.stderr, onLine);
    const { failed, stdout, stderr } = await child;
    if (!failed) return stdout;
    const cause = /"message":"(.*?)","/.exec(stdout)?.[1] ?? lastLines(stderr.replace(/^\s+at .*\n?/gm, ""), 2);
    throw new FabroError("unsupported", `The devcontainer cannot be built: ${excerpt(cause, 400)}`);
  };

  const written: Configuration = JSON.parse(await call(["read-configuration"])).configuration;
  if (written.dockerComposeFile)
    throw new FabroError("unsupported", "The devcontainer uses Docker Compose, and fabro runs a single container.");
  const name = `localhost/fabro-devcontainer:${createHash("sha256").update(root).digest("hex").slice(0, 12)}`;
  await call(["build", "--image-name", name], progress.onProgress);
  // With what its features and its image add.
  const { mergedConfiguration, workspace } = JSON.parse(
    await call(["read-configuration", "--include-merged-configuration"]),
  );
  const merged: Configuration = mergedConfiguration;
  const folder: string = workspace.workspaceFolder;

  const variables = Object.entries({ ...written.containerEnv, ...merged.remoteEnv }).filter(
    ([, value]) => value !== null,
  );
  const isPlain = (value: string | null): boolean => !value?.includes("${") && !value?.includes(folder);
  const unused = [
    ...NOT_USED.filter((key) => isSet(merged[key])),
    ...variables.flatMap(([key, value]) => (isPlain(value) ? [] : key)),
  ];
  if (unused.length > 0) progress.onWarning(`fabro does not use the devcontainer's ${unused.join(", ")}.`);
  const commands = LIFECYCLE.flatMap((key) => (merged[key] as Command[] | undefined) ?? []).flatMap(scriptsOf);
  const steps = commands.map((command) => ({
    script: command.replaceAll(folder, "."),
    timeout_ms: COMMAND_TIMEOUT_MS,
  }));
  const env = Object.fromEntries(variables.filter(([, value]) => isPlain(value))) as Environment;
  const sandbox = { ...loaded.bounds, container: { ...container, image: name, dockerfile: undefined, env } };
  return {
    ...loaded,
    bounds: sandbox,
    settings: { ...loaded.settings, sandbox, prepare: [...steps, ...(loaded.settings.prepare ?? [])] },
  };
}
