import type { ToolEnvironment } from "@fabro/agent";
import { pushGuardOf, relocateEnvironment, type Workspace, withoutRepositoryVariables } from "@fabro/git";
import type { CommandResult, Environment, ProcessId, Reporter } from "@fabro/protocol";
import { HeadTailBuffer, workingDirectoryOf } from "@fabro/protocol";
import {
  Container,
  containerEnvironment,
  LOCAL,
  processEnvironment,
  StageProcesses,
  type StreamName,
  WatchedOutput,
} from "@fabro/sandbox";
import { createFetch } from "@fabro/system";
import type { RunContext, StageContext } from "../run-context.ts";
import { workspaceOf } from "../workspace/open-workspace.ts";
import { outputDirectoryOf, sandboxAt } from "../workspace/sandbox.ts";
import { hasLoadedSecrets, secretsReady } from "../workspace/secrets.ts";

const KILL_GRACE_MS = 2000;
const MAX_OUTPUT_BYTES = 256 * 1024;

/** Where a stage, hook or prepare step runs its processes, and the name under which it reports. */
export interface ProcessSite {
  cwd: string;
  /** Set inside an isolated branch. */
  worktree?: string;
  /** For a hook that runs outside the sandbox. */
  isOnHost?: boolean;
  /** Extra paths that the sandbox may read. */
  shown?: string[];
  name: string;
  reporter: Reporter;
}

export function processSiteOf({ run, lane, progress, reporter }: StageContext): ProcessSite {
  return { cwd: workingDirectoryOf(run.spec, lane.directory), worktree: lane.directory, name: progress.id, reporter };
}

export function checkoutOf(run: RunContext, worktree: string | undefined): ToolEnvironment["checkout"] {
  const workspace = workspaceOf(run, worktree);
  return (
    workspace && { root: workspace.checkout.directory, workspace: workspace.directory, runDirectory: workspace.root }
  );
}

/** Rewrites variables that point into the user's checkout so that they point into the workspace. A container has its own. */
function environmentIn(workspace: Workspace, env: Environment, isContainer: boolean): Environment {
  // If the run deletes its .git, git must not search upward and find a repository that contains fabro's home.
  const ceilings = [workspace.root, env.GIT_CEILING_DIRECTORIES].filter(Boolean).join(":");
  return {
    ...(isContainer ? env : relocateEnvironment(workspace.copyPlace(), env)),
    GIT_CEILING_DIRECTORIES: ceilings,
  };
}

/** Runs `work` with a ToolEnvironment, then kills any processes that it left running. */
export async function withToolEnvironment<Result>(
  run: RunContext,
  { cwd, name, worktree, isOnHost, shown = [] }: ProcessSite,
  work: (toolEnvironment: ToolEnvironment) => Promise<Result>,
): Promise<Result> {
  const { runId, redactor, spec } = run;
  const workspace = workspaceOf(run, worktree);
  const sandbox = isOnHost ? LOCAL : sandboxAt(run, worktree);
  const isContainer = sandbox instanceof Container;
  const { env } = processEnvironment(runId, workspace ? withoutRepositoryVariables(run.env) : run.env, spec.settings);
  const given = isContainer ? containerEnvironment(env, spec.settings) : env;
  const relocated = workspace ? environmentIn(workspace, given, isContainer) : given;
  // The guard wraps this machine's git, which a container does not have.
  const guard = workspace && hasLoadedSecrets(run) && !isOnHost && !isContainer ? pushGuardOf(workspace) : undefined;
  const own = guard ? { ...relocated, GIT_EXEC_PATH: guard.execPath } : relocated;
  const ready = async (paths?: readonly string[]): Promise<void> => {
    await secretsReady(run);
    await run.copies.ready(paths);
  };
  const changed = Object.entries(own).filter(([name, value]) => value !== given[name]);
  const processes = new StageProcesses({
    sandbox,
    cwd,
    env: given,
    // What runs outside the run's sandbox must not find its programs and libraries in the workspace.
    envInside: isOnHost && spec.settings.sandbox ? {} : Object.fromEntries(changed),
    alsoReadable: [...shown, ...(guard?.files ?? [])],
    redactor,
    runId,
    stageId: name,
    ready,
  });
  try {
    return await work({
      cwd,
      home: given.HOME,
      processes,
      sandbox,
      redactor,
      fetch: createFetch(run.env),
      outputDirectory: outputDirectoryOf(run),
      denyRules: spec.settings.deny_rules,
      checkout: checkoutOf(run, worktree),
      copied: ready,
    });
  } finally {
    await processes.close();
  }
}

/** Runs a script once the events that `announce` emits are synced, streaming its output to watchers and to its log. */
export async function runScript(
  run: RunContext,
  site: ProcessSite,
  request: { script: string; timeoutMs: number; signal: AbortSignal },
  announce: (process: ProcessId) => Promise<void> | void,
): Promise<CommandResult> {
  const { reporter, name } = site;
  const output = new HeadTailBuffer(MAX_OUTPUT_BYTES);
  const stderr = new HeadTailBuffer(MAX_OUTPUT_BYTES);
  const watch = (stream: StreamName): WatchedOutput =>
    new WatchedOutput((delta) => reporter.live({ event: "command.output.delta", properties: { stream, delta } }));
  const watched = { stdout: watch("stdout"), stderr: watch("stderr") };
  const began = performance.now();
  const ending = await withToolEnvironment(run, site, ({ processes }) =>
    processes.run({
      ...request,
      killGraceMs: KILL_GRACE_MS,
      async announce(process) {
        await announce(process);
        return reporter.synced();
      },
      onOutput(stream, delta) {
        output.add(delta);
        if (stream === "stderr") stderr.add(delta);
        watched[stream].add(delta);
        return reporter.log(name, delta);
      },
    }),
  );
  for (const held of Object.values(watched)) held.flush();
  return {
    termination: ending.termination,
    exit_code: ending.termination === "exited" ? ending.exitCode : undefined,
    duration_ms: Math.round(performance.now() - began),
    output: output.toString(),
    stderr: stderr.toString(),
    output_bytes: output.bytes,
    stdout_bytes: output.bytes - stderr.bytes,
    stderr_bytes: stderr.bytes,
  };
}
