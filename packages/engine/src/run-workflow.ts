import { hostname } from "node:os";
import {
  describeSandbox,
  hasOwnDisk,
  machineNameOf,
  messageOf,
  msSince,
  notice,
  workingDirectoryOf,
} from "@fabro/protocol";
import { processEnvironment } from "@fabro/sandbox";
import { untilAborted, withChildController } from "@fabro/system";
import { atRunEnd, fireOrFail } from "./hooks/lifecycle-hooks.ts";
import type { SupervisorPort } from "./ports.ts";
import { RunFailure, runFailureFor } from "./results.ts";
import type { RunContext } from "./run-context.ts";
import { billLostRequests } from "./state/lost-requests.ts";
import { closeRecorders, saveRemotely } from "./undo/recorders.ts";
import { finishStartedUndos } from "./undo/undo-steps.ts";
import { stopLane } from "./walk/stop-lane.ts";
import { walk } from "./walk/walk.ts";
import { watchForStalls } from "./walk/watchdog.ts";
import { collectArtifacts } from "./workspace/artifacts.ts";
import { BackgroundCopies } from "./workspace/background-copies.ts";
import { lastCheckpoint } from "./workspace/checkpoints.ts";
import { leaveMachine } from "./workspace/leave-machine.ts";
import { helperEnvironment, openWorkspace, workspaceOf, workspaceOptionsOf } from "./workspace/open-workspace.ts";
import { prepare } from "./workspace/prepare.ts";
import { RemoteDisk } from "./workspace/remote-disk.ts";
import { checkMachine, closeContainers, startContainer } from "./workspace/sandbox.ts";
import { loadSecrets } from "./workspace/secrets.ts";

/**
 * Continues a run from its EngineState and emits its terminal event. To cancel, abort `cancel` with a RunFailure.
 * On `stop` or an internal error it rejects without a terminal event, so that a relaunch can continue the run.
 */
export async function runWorkflow(
  {
    supervisor,
    ...dependencies
  }: Omit<RunContext, "walk" | "copies" | "recorders" | "remote"> & { supervisor?: SupervisorPort },
  stop: AbortSignal,
  cancel: AbortSignal,
): Promise<void> {
  const run: RunContext = {
    ...dependencies,
    copies: new BackgroundCopies(dependencies.spec),
    recorders: new Map(),
    walk: (lane, signal) => walk(run, lane, signal),
  };
  const workspace = workspaceOf(run);
  if (supervisor && workspace) run.remote = new RemoteDisk(run, workspace, supervisor);
  try {
    await runToEnd(run, stop, cancel);
  } finally {
    await Promise.all([run.copies.stop(), closeRecorders(run)]);
  }
}

async function runToEnd(run: RunContext, stop: AbortSignal, cancel: AbortSignal): Promise<void> {
  const { reporter, state } = run;
  if (state.startedAt === undefined) announce(run);
  reporter.emit({ event: "run.running", properties: {} });
  await billLostRequests(run);

  const asFailure = (error: unknown): RunFailure | Promise<never> =>
    error instanceof RunFailure ? error : Promise.reject(error);
  const signals = [stop, cancel, ...(run.remote ? [run.remote.failure] : [])];
  let outcome = await withChildController(signals, (controller) => work(run, controller, stop)).catch(asFailure);
  if (outcome instanceof RunFailure) stopLane(run, state.trunk, outcome.message);
  await closeRecorders(run);
  const uncommitted = await lastCheckpoint(run).catch(asFailure);
  if (uncommitted && !(outcome instanceof RunFailure)) outcome = uncommitted;

  await atRunEnd(run, outcome instanceof RunFailure ? outcome.message : undefined, stop);

  await closeContainers(run);
  await run.copies.stop();
  const artifact_count = collectArtifacts(run);
  const unsaved = await leaveMachine(run).catch(asFailure);
  if (unsaved && !(outcome instanceof RunFailure)) outcome = unsaved;
  const duration_ms = msSince(state.startedAt ?? "");
  const sha = run.spec.workspace && state.headSha;
  if (outcome instanceof RunFailure) {
    return reporter.emit({
      event: "run.failed",
      properties: { error: outcome.message, reason: outcome.reason, duration_ms, git_commit_sha: sha },
    });
  }
  for (const gate of outcome)
    reporter.emit(
      notice("warn", "goal_gate_not_run", `The goal gate "${gate}" never ran, so the run only partly succeeded.`),
    );
  const result =
    outcome.length > 0
      ? ({ status: "partially_succeeded", reason: "partial_success" } as const)
      : ({ status: "succeeded", reason: "completed" } as const);
  reporter.emit({
    event: "run.completed",
    properties: { ...result, duration_ms, artifact_count, final_git_commit_sha: sha },
  });
}

/** Resolves with the goal gates that never ran. */
async function work(run: RunContext, controller: AbortController, stop: AbortSignal): Promise<readonly string[]> {
  const { signal } = controller;
  const watchdog = watchForStalls({ ...run }, controller);
  run.reporter = watchdog.reporter;
  try {
    await checkMachine(run);
    // A worker that is launched only to cancel the run still has to bring back the files that are here.
    await run.remote?.open(
      { ...workspaceOptionsOf(run), clean: run.spec.git?.clean },
      run.remote.hasFiles ? stop : signal,
    );
    await openWorkspace(run, { duringCheckout: () => loadSecrets(run), onMade: () => saveRemotely(run) });
    await finishStartedUndos(run);
    loadSecrets(run);
    const workspace = workspaceOf(run);
    if (workspace) run.copies.copierFor(workspace, helperEnvironment(run)).start();
    await startContainer(run, signal);
    await fireOrFail(run, { event: "sandbox_ready" }, signal);
    await prepare(run, signal);
    await fireOrFail(run, { event: "run_start" }, signal);
    const ending = await run.walk(run.state.trunk, signal);
    // Finish copying ignored files, since the user may want to try the result in the workspace.
    await untilAborted(run.copies.ready(), signal).catch((error: unknown) => {
      signal.throwIfAborted();
      run.reporter.emit(notice("warn", "copy_failed", messageOf(error)));
    });
    if (ending.at === "failure") throw runFailureFor(ending.failure);
    return ending.skippedGates ?? [];
  } catch (error) {
    // An error raised while stopping is a side effect of the abort, so report the abort's reason.
    throw signal.aborted ? signal.reason : error;
  } finally {
    watchdog.stop();
  }
}

function announce({ runId, spec, env, reporter, state }: RunContext): void {
  const { graph, goal, git, workspace } = spec;
  const where = {
    base_branch: git?.base_branch,
    base_sha: git?.base_sha,
    run_branch: workspace?.branch,
    worktree_dir: workspace?.directory,
  };
  reporter.emit({ event: "run.started", properties: { name: graph.name, goal: goal || undefined, ...where } });
  for (const message of spec.settings.bound_notices ?? []) reporter.emit(notice("warn", "stricter_bound", message));
  if (state.isDryRun)
    return reporter.emit(notice("info", "dry_run", "Dry run: no model is called, and no command is run."));
  const { sandbox } = spec.settings;
  const unsandboxed = hasOwnDisk(spec.settings)
    ? `on ${machineNameOf(spec.settings, hostname())}`
    : "unsandboxed, with your permissions";
  const how = sandbox ? `in ${describeSandbox(sandbox)}` : unsandboxed;
  reporter.emit(
    notice("info", sandbox ? "sandboxed" : "unsandboxed", `Running ${how}, in ${workingDirectoryOf(spec)}`),
  );
  const { permissions = "full" } = spec.settings;
  if (permissions !== "full")
    reporter.emit(notice("info", "permissions", `Agents are ${permissions}: other tool calls need your approval.`));
  const { withheld } = processEnvironment(runId, env, spec.settings);
  if (withheld.length > 0)
    reporter.emit(notice("info", "env_withheld", `Withheld from commands and tools: ${withheld.join(", ")}`));
}
