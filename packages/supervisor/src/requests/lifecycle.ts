import { existsSync } from "node:fs";
import type { Actor, Environment, EventDraft, RunSummary, StartRequest } from "@fabro/protocol";
import { FabroError, hasOwnDisk, isFinished, shortId } from "@fabro/protocol";
import PQueue from "p-queue";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { control, wrongState } from "./controls.ts";

const WORKER_EXIT_MS = 15_000;
/** One at a time, so that two forks cannot both find their directory free. */
const startsInPlace = new PQueue({ concurrency: 1 });

/** For a caller that sends no environment. A run never inherits the supervisor's, apart from PATH and HOME. */
export function bareEnvironment(): Environment {
  return { PATH: process.env.PATH ?? "/usr/bin:/bin", HOME: process.env.HOME ?? "/" };
}

/** The runs, other than this one, that work in its workspace. */
function runsSharingWorkspace(store: RunStore, { run_id, workspace }: RunSummary): RunSummary[] {
  return workspace
    ? store.summaries().filter((other) => other.run_id !== run_id && other.workspace?.directory === workspace.directory)
    : [];
}

/** The run that has the work now: this one, or the newest that continues it. */
export function latestInWorkspace(store: RunStore, runId: string): Promise<Run> {
  const run = store.summary(runId);
  const later = runsSharingWorkspace(store, run).find(({ created_at }) => created_at > run.created_at);
  return store.get((later ?? run).run_id);
}

/** A run in place, its forks and its continuations all work in the user's own directory. */
function relativesInPlace(store: RunStore, run: RunSummary): RunSummary[] {
  if (!run.in_place || run.dry_run) return [];
  const originOf = ({ run_id, forked_from }: RunSummary): string => {
    const source = forked_from === null ? undefined : store.findSummary(forked_from);
    return source ? originOf(source) : (forked_from ?? run_id);
  };
  const origin = originOf(run);
  return store
    .summaries()
    .filter((other) => other.in_place && other.run_id !== run.run_id && originOf(other) === origin);
}

export function checkWorkspaceIsFree(store: RunStore, run: RunSummary): void {
  const started = relativesInPlace(store, run).filter(({ status }) => status.kind !== "submitted");
  const busy = [...runsSharingWorkspace(store, run), ...started].find(({ status }) => !isFinished(status));
  if (busy)
    throw new FabroError(
      "wrong_run_state",
      `Run ${shortId(busy.run_id)} is still working in the same directory. Wait for it, or cancel it.`,
    );
}

/** A run that just ended may still have a worker, whose last events must be journaled before any new ones. */
export function untilWorkerExits(run: Run): Promise<unknown> {
  return run.waitFor(() => !run.worker || !isFinished(run.state.phase), WORKER_EXIT_MS);
}

/** Queues a run that was only created, or with `resume` one that failed. A repeat changes nothing. */
export async function startRun(
  store: RunStore,
  run: Run,
  { resume, env, launchers, unattended }: StartRequest,
  actor: Actor,
): Promise<void> {
  const { state } = run;
  if (resume && state.paused) return control(run, "unpause", actor);
  await untilWorkerExits(run);
  const queue = (): Promise<void> =>
    run.exclusively(async (append) => {
      const isResumed = resume === true && state.phase.kind === "failed" && !state.archived;
      if (isFinished(state.phase) && !isResumed) throw wrongState(state, resume ? "resume" : "start");
      if (!isResumed && state.phase.kind !== "submitted") return;
      checkWorkspaceIsFree(store, run.summary());
      if (isResumed || !existsSync(run.files.env)) await run.setEnvironment(env ?? bareEnvironment());
      const { settings } = state.spec;
      // A run's files stay where it first had them.
      const launcher = launchers?.find(
        (each) => each.name === settings.launcher?.name && hasOwnDisk({ launcher: each }) === hasOwnDisk(settings),
      );
      const resumed: EventDraft[] = isResumed ? [{ event: "run.resumed", actor, properties: { launcher } }] : [];
      await append([...resumed, { event: "run.queued", actor, properties: { unattended } }]);
    });
  await (state.spec.in_place ? startsInPlace.add(queue) : queue());
}

export async function setArchived(run: Run, archived: boolean, actor: Actor, before: EventDraft[] = []): Promise<void> {
  await run.exclusively((append) => {
    if (!isFinished(run.state.phase)) throw wrongState(run.state, archived ? "archive" : "unarchive");
    const event = archived ? "run.archived" : "run.unarchived";
    return append([...before, ...(run.state.archived === archived ? [] : [{ event, actor, properties: {} } as const])]);
  });
}

/** Deletes an ended run's unchanged copies of ignored files, unless another run is using the workspace. */
export async function freeCopies(store: RunStore, run: Run): Promise<void> {
  await untilWorkerExits(run);
  await run.exclusively(async () => {
    const summary = run.summary();
    if (
      summary.workspace &&
      [summary, ...runsSharingWorkspace(store, summary)].every(({ status }) => isFinished(status))
    )
      await store.jobs.run("freeCopies", summary);
  });
}

/** Without `force`, refuses a run that is active or has unsaved work. With `dryRun`, only checks. */
export async function deleteRun(
  store: RunStore,
  runId: string,
  options: { force: boolean; dryRun: boolean },
  actor: Actor,
): Promise<void> {
  const { force, dryRun } = options;
  const summary = store.summary(runId);
  const isActive = !isFinished(summary.status) && summary.status.kind !== "submitted";
  if (isActive && !force) {
    throw new FabroError(
      "wrong_run_state",
      `Run ${shortId(summary.run_id)} is ${summary.status.kind}. Cancel it first, or use --force.`,
    );
  }
  const others = runsSharingWorkspace(store, summary);
  const ownsWorkspace = others.length === 0;
  // When runs share a workspace, users think of the work as the newest run's, so only that run is checked.
  const isNewest = others.every(({ created_at }) => created_at < summary.created_at);
  const checks = isNewest && !force && Boolean(summary.workspace);
  // Deleting a workspace checks it too, but a run that was never started is cancelled before that.
  const checksFirst = dryRun || !ownsWorkspace || !isFinished(summary.status);
  if (checks && checksFirst) await store.jobs.run("checkWorkIsSaved", summary);
  if (dryRun) return;

  // A damaged run cannot be opened, but can still be deleted.
  const run = await store.get(runId).catch(() => undefined);
  const hasMovedOn = (seq: number): boolean => !force && run !== undefined && run.state.lastSeq !== seq;
  if (run && hasMovedOn(summary.last_seq)) throw wrongState(run.state, "delete");
  if (run && !isFinished(run.state.phase)) await control(run, "cancel", actor);
  await run?.waitFor(() => isFinished(run.state.phase) && !run.worker, WORKER_EXIT_MS);
  const remove = async (): Promise<void> => {
    if (
      run &&
      (!isFinished(run.state.phase) ||
        run.worker ||
        (summary.status.kind !== "submitted" && hasMovedOn(summary.last_seq)))
    )
      throw wrongState(run.state, "delete");
    if (ownsWorkspace && summary.workspace) {
      await store.jobs.run("deleteWorkspace", summary, checks).catch((error: unknown) => {
        if (!force) throw error;
      });
    }
    await store.delete(summary.run_id);
  };
  await (run ? run.exclusively(remove) : remove());
}
