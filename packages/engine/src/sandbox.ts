import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { Sandbox } from "@fabro/agent/sandbox/sandbox";
import { guardedPaths } from "@fabro/git/guard";
import { bubblewrapProblem } from "@fabro/protocol/node/bubblewrap";
import { RunFailure } from "./results.ts";
import type { RunContext } from "./run-context.ts";

const made = new WeakMap<RunContext["spec"], Map<string, Sandbox>>();

/** The sandbox around a worktree, if the run has one. An isolated branch sees only its own worktree. */
export function sandboxAt(
  { spec, env, runDirectory, position }: RunContext,
  worktree = spec.workspace?.directory,
): Sandbox | undefined {
  const bounds = spec.settings.sandbox;
  if (!bounds || position.isDryRun) return undefined;
  const workspace = worktree ?? spec.source_directory;
  const known = made.get(spec) ?? new Map<string, Sandbox>();
  const gitPaths = (): string[] => (worktree ? [join(worktree, ".git"), ...guardedPaths(worktree)] : []);
  const fabroHome = dirname(dirname(runDirectory));
  // They stay with the worktree, which a continuation takes over as it was prepared.
  const ownFiles = join(spec.workspace ? dirname(spec.workspace.directory) : runDirectory, ".sandbox-files");
  const sandbox =
    known.get(workspace) ?? new Sandbox({ env, bounds, fabroHome, ownFiles, workspace, gitPaths: gitPaths() });
  made.set(spec, known.set(workspace, sandbox));
  return sandbox;
}

/** Fails the run unless this machine has what it needs. The command that submitted it may have been on another. */
export async function checkMachine({ spec, env, runDirectory, position }: RunContext): Promise<void> {
  const { launcher, sandbox } = spec.settings;
  const missing = [spec.source_directory, ...(launcher ? [dirname(runDirectory)] : [])].find(
    (path) => !existsSync(path),
  );
  if (missing && (launcher || !position.hasWorkspace)) {
    const cause = launcher
      ? `The launcher "${launcher.name}" has to reach a machine that shares it, at the same path.`
      : "";
    throw new RunFailure(
      `${missing} is not there on ${hostname()}, where the worker runs. ${cause}`.trim(),
      "bootstrap_failed",
    );
  }
  const problem = sandbox && !position.isDryRun && (await bubblewrapProblem(env));
  if (problem) throw new RunFailure(problem, "sandbox_init_failed");
}
