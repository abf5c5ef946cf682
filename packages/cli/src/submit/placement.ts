import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  DEFAULT_MAX_CONCURRENT_RUNS,
  excerpt,
  FabroError,
  hasOwnDisk,
  type RunSettings,
  sshCommand,
} from "@fabro/protocol";
import { bubblewrapProblem, engineProblem } from "@fabro/sandbox";
import { isInside, realPathOf } from "@fabro/system";
import type { LoadedWorkflow } from "@fabro/workflow";
import { agentsOf } from "../checks/agent-checks.ts";
import { namedServer, repositoryFor } from "../connection/connect.ts";
import type { SpecOptions } from "./spec-options.ts";
import { consentDirectory } from "./trust/consent.ts";

const SSH_ADDRESS = /^ssh:\/\/(?:\w[\w.-]*@)?(?:\w[\w.-]*|\[[\da-f:]+\])(?::\d+)?\/?$/i;

export function launcherFor(
  { launchers, daytona }: LoadedWorkflow,
  { on: wanted, preserveSandbox }: SpecOptions,
): RunSettings["launcher"] {
  const elsewhere = { max_runs: DEFAULT_MAX_CONCURRENT_RUNS, shared_disk: false };
  if (daytona && wanted !== undefined)
    throw new FabroError(
      "usage",
      "The settings ask for Daytona, and --on for another machine. To use that one, add --sandbox local.",
    );
  if (daytona)
    return {
      name: "Daytona",
      command: ["ssh"],
      ...elsewhere,
      daytona: { ...daytona.settings, ...(preserveSandbox && { preserve: true }) },
    };
  const launcher = launchers.find(({ name }) => name === wanted);
  if (launcher || wanted === undefined) return launcher;
  if (SSH_ADDRESS.test(wanted)) return { name: wanted, command: sshCommand(wanted), ...elsewhere };
  if (wanted.startsWith("ssh:"))
    throw new FabroError("usage", `"${wanted}" is not of the form ssh://[USER@]HOST[:PORT].`);
  const known = launchers.length > 0 ? `There are: ${launchers.map(({ name }) => name).join(", ")}.` : "";
  throw new FabroError(
    "usage",
    `There is no launcher "${wanted}". Give it a command under [launchers.${wanted}] in your own settings.toml, or name a host as ssh://HOST. ${known}`.trim(),
  );
}

/** The sandbox hides fabro's home by path, which does not cover a mount inside it or a link to a parent of it. */
function exposesConsent(path: string): boolean {
  const [real, consent] = [realPathOf(path), realPathOf(consentDirectory())];
  return isInside(real, consent) || (isInside(consent, real) && real !== path && !isInside(consentDirectory(), path));
}

/** Why the run's files cannot go to a machine that shares no disk with this one. */
async function sendingProblem(loaded: LoadedWorkflow, options: SpecOptions): Promise<string | undefined> {
  const root = await repositoryFor(resolve(loaded.workingDirectory ?? "."));
  const where = loaded.settings.launcher?.name;
  if (root === undefined) return `Files go to ${where} through git, so start the run in a git repository.`;
  if (options.inPlace || loaded.inPlace) return `A run on ${where} cannot work in your checkout. Leave out --in-place.`;
  const { filteredFilesIn, Repo } = await import("@fabro/git");
  const filtered = await filteredFilesIn(new Repo(root, process.env));
  return filtered.length > 0
    ? `These files need a git filter, such as Git LFS or git-crypt, which a run on ${where} would not have: ${excerpt(filtered.join(", "), 200)}. Use a launcher with a shared disk.`
    : undefined;
}

/** Why the run cannot have the sandbox that it asks for. A run never silently falls back to no sandbox. */
export async function sandboxProblem(loaded: LoadedWorkflow, options: SpecOptions): Promise<string | undefined> {
  const { sandbox, settings, bounds, env } = loaded;
  const { container } = bounds;
  if (settings.dry_run) return undefined;
  if (loaded.daytona?.problem) return loaded.daytona.problem;
  if (loaded.daytona && !env.DAYTONA_API_KEY)
    return 'The settings ask for the sandbox "daytona". Set DAYTONA_API_KEY, or to run it on this machine unsandboxed, pass --sandbox local.';
  const unsendable = hasOwnDisk(settings) ? await sendingProblem(loaded, options) : undefined;
  if (unsendable || loaded.daytona) return unsendable;
  if (sandbox !== "local" && sandbox !== "bubblewrap" && !container)
    return `The settings ask for the sandbox "${sandbox}", which fabro lacks. Pass --sandbox docker, podman or bubblewrap, or to run it unsandboxed, --sandbox local.`;
  // Whoever passes --sandbox local knows that nothing is enforced.
  if (loaded.unsupportedKeys.length > 0 && options.sandbox !== "local")
    return `The sandbox "${sandbox}" cannot provide ${loaded.unsupportedKeys.join(", ")}. Take that out of the settings, or to run unsandboxed, pass --sandbox local.`;
  if (sandbox === "local") return undefined;
  const directory = resolve(loaded.workingDirectory ?? ".");
  const isInRepository = (await repositoryFor(directory)) !== undefined;
  if (isInRepository && (options.inPlace || loaded.inPlace))
    return "In a git repository a sandboxed run needs its own workspace, or what it writes could make your git run code. Leave out --in-place.";
  if (!isInRepository && isInside(env.HOME ?? "/", directory))
    return `The workspace would be ${directory}, which holds your whole home. Run it from a project's directory.`;
  if (
    !bounds.network &&
    loaded.valid &&
    agentsOf(loaded).some(({ program }) => program && program !== "exec" && program !== "acp")
  )
    return "With the sandbox's network off, an agent program cannot reach its model. Turn it on, or use --backend api.";
  const exposing = bounds.writable.find(exposesConsent);
  if (exposing)
    return `With ${exposing} writable, the run could trust any repository for you. Take it out of [run.sandbox.bubblewrap].`;
  // A worker on another machine makes the remaining checks there.
  if (settings.launcher || namedServer()) return undefined;
  if (container) return engineProblem(container.engine, env);
  const missing = [...bounds.readable, ...bounds.writable].find((path) => !existsSync(path));
  return missing ? `[run.sandbox.bubblewrap] names ${missing}, which does not exist.` : bubblewrapProblem(env);
}
