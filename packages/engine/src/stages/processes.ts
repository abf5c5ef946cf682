import { createFetch } from "@fabro/agent/http-fetch";
import { processEnvironment } from "@fabro/agent/processes/environment";
import { StageProcesses, type StreamName } from "@fabro/agent/processes/stage-processes";
import { WatchedOutput } from "@fabro/agent/processes/watched-output";
import type { Workplace } from "@fabro/agent/tools/tool";
import { relocateEnvironment } from "@fabro/git/copies/index";
import { pushGuardOf } from "@fabro/git/push-guard/install";
import { withoutRepositoryVariables } from "@fabro/git/repo";
import type { Workspace } from "@fabro/git/workspace/workspace";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import type { CommandResult, EventDraft } from "@fabro/protocol/events";
import type { Reporter } from "@fabro/protocol/reporter";
import type { Environment } from "@fabro/protocol/secrets";
import type { ProcessId } from "@fabro/protocol/shapes";
import { BothEnds } from "@fabro/protocol/text";
import type { RunContext, StageContext } from "../run-context.ts";
import { sandboxAt } from "../sandbox.ts";
import { secretsReady } from "../secrets.ts";
import { workspaceOf } from "../workspace.ts";

const KILL_GRACE_MS = 2000;
const KEPT_BYTES = 256 * 1024;

/** Where a stage or a prepare step works, and under what name it reports. */
export interface Place {
  cwd: string;
  /** That of an isolated branch. */
  worktree?: string;
  /** For a hook that is not for the sandbox. */
  isOnHost?: boolean;
  /** What a sandbox is shown besides. */
  shown?: string[];
  name: string;
  reporter: Reporter;
}

export function placeOf({ run, lane, progress, reporter }: StageContext): Place {
  return { cwd: workingDirectoryOf(run.spec, lane.directory), worktree: lane.directory, name: progress.id, reporter };
}

/** Variables that lead into the user's checkout lead into the workspace. */
function environmentIn(workspace: Workspace, env: Environment): Environment {
  // If the run deletes its .git, git must not go on to a repository around fabro's home.
  const ceilings = [workspace.root, env.GIT_CEILING_DIRECTORIES].filter(Boolean).join(":");
  return { ...relocateEnvironment(workspace.copyPlace(), env), GIT_CEILING_DIRECTORIES: ceilings };
}

/** Gives `work` a place to run processes in, and ends whatever they leave behind. */
export async function inWorkplace<Result>(
  run: RunContext,
  { cwd, name, worktree, isOnHost, shown = [] }: Place,
  work: (workplace: Workplace) => Promise<Result>,
): Promise<Result> {
  const { runId, redactor, spec } = run;
  const workspace = workspaceOf(run, worktree);
  const { env: given } = processEnvironment(
    runId,
    workspace ? withoutRepositoryVariables(run.env) : run.env,
    spec.settings,
  );
  const relocated = workspace ? environmentIn(workspace, given) : given;
  const guard = workspace && secretsReady(run) && !isOnHost ? pushGuardOf(workspace) : undefined;
  const own = guard ? { ...relocated, GIT_EXEC_PATH: guard.execPath } : relocated;
  const ready = async (paths?: readonly string[]): Promise<void> => {
    await secretsReady(run);
    await run.copies.ready(paths);
  };
  // What starts a sandbox, or runs outside it, must not find its programs and libraries in the workspace.
  const env = spec.settings.sandbox ? given : own;
  const setInside = Object.entries(own).flatMap(([name, value]) =>
    value === env[name] ? [] : ["--setenv", name, value],
  );
  const sandbox = isOnHost ? undefined : sandboxAt(run, worktree);
  const processes = new StageProcesses({
    cwd,
    env,
    redactor,
    runId,
    stageId: name,
    within: sandbox && [...sandbox.command(cwd, [...shown, ...(guard?.files ?? [])]), ...setInside],
    ready,
  });
  const checkout = workspace && { root: workspace.checkout.directory, workspace: workspace.directory };
  try {
    return await work({
      cwd,
      home: env.HOME,
      processes,
      sandbox,
      redactor,
      fetch: createFetch(run.env),
      checkout,
      copied: ready,
    });
  } finally {
    await processes.close();
  }
}

/** Runs a script once the event that `started` makes is synced, streaming its output to watchers and to its log. */
export async function runScript(
  run: RunContext,
  place: Place,
  request: { script: string; timeoutMs: number; signal: AbortSignal },
  started: (process: ProcessId) => EventDraft,
): Promise<CommandResult> {
  const { reporter, name } = place;
  const output = new BothEnds(KEPT_BYTES);
  const stderr = new BothEnds(KEPT_BYTES);
  const watch = (stream: StreamName): WatchedOutput =>
    new WatchedOutput((delta) => reporter.live({ event: "command.output.delta", properties: { stream, delta } }));
  const watched = { stdout: watch("stdout"), stderr: watch("stderr") };
  const began = performance.now();
  const ending = await inWorkplace(run, place, ({ processes }) =>
    processes.run({
      ...request,
      killGraceMs: KILL_GRACE_MS,
      announce(process) {
        reporter.emit(started(process));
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
