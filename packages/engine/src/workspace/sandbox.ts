import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { sandboxPathsOf } from "@fabro/git";
import { Bubblewrap, bubblewrapProblem, LOCAL, type Sandbox } from "@fabro/sandbox";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import { workspaceOf } from "./open-workspace.ts";

const made = new WeakMap<RunContext["spec"], Map<string, Sandbox>>();

/** A continuation inherits what is kept there. */
function besideWorkspace({ spec, runDirectory }: RunContext, name: string): string {
  return join(spec.workspace ? dirname(spec.workspace.directory) : runDirectory, name);
}

export const outputDirectoryOf = (run: RunContext): string => besideWorkspace(run, ".tool-output");

/** The sandbox around the workspace. An isolated branch at `directory` sees only its own files. */
export function sandboxAt(run: RunContext, directory = run.spec.workspace?.directory): Sandbox {
  const { spec, env, runDirectory, state } = run;
  const bounds = spec.settings.sandbox;
  if (!bounds || state.isDryRun) return LOCAL;
  const workspace = directory ?? spec.source_directory;
  const known = made.get(spec) ?? new Map<string, Sandbox>();
  const fabroHome = dirname(dirname(runDirectory));
  const files = { ownFiles: besideWorkspace(run, ".sandbox-files"), outputs: outputDirectoryOf(run) };
  const make = (): Sandbox => {
    const own = workspaceOf(run, directory);
    return new Bubblewrap({ env, bounds, fabroHome, ...files, workspace, repositoryPaths: own && sandboxPathsOf(own) });
  };
  const sandbox = known.get(workspace) ?? make();
  made.set(spec, known.set(workspace, sandbox));
  return sandbox;
}

/** Fails the run if this machine lacks its directories or sandbox. It may have been submitted from another. */
export async function checkMachine({ spec, env, runDirectory, state }: RunContext): Promise<void> {
  const { launcher, sandbox } = spec.settings;
  const missing = [spec.source_directory, ...(launcher ? [dirname(runDirectory)] : [])].find(
    (path) => !existsSync(path),
  );
  if (missing && (launcher || !state.hasWorkspace)) {
    const cause = launcher
      ? `The launcher "${launcher.name}" has to reach a machine that shares it, at the same path.`
      : "";
    throw new RunFailure(
      `${missing} is not there on ${hostname()}, where the worker runs. ${cause}`.trim(),
      "bootstrap_failed",
    );
  }
  const problem = sandbox && !state.isDryRun && (await bubblewrapProblem(env));
  if (problem) throw new RunFailure(problem, "sandbox_init_failed");
}
