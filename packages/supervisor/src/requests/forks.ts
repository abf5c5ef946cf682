import { workBaseAt } from "@fabro/git";
import type { Actor, EventDraft, ForkRequest, ForkResult, JournalEvent, TimelineEntry } from "@fabro/protocol";
import { excerpt, FabroError, isFinished, notice, parseStageSelector, shortId } from "@fabro/protocol";
import { ulid } from "ulid";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readInherited } from "../storage/run-files.ts";
import { wrongState } from "./controls.ts";
import { freeCopies, setArchived } from "./lifecycle.ts";

/** These events describe the source run's lifecycle and workers, not its work. */
const NOT_INHERITED = /^(?:run\.(?!steer$|resumed$)|worker\.|watchdog\.|artifact\.|workspace\.|prepare\.)/;

function checkpointAt({ id, state: { checkpoints } }: Run, target: string | null | undefined): TimelineEntry {
  const { nodeId, visit } = parseStageSelector(target ?? "");
  const isMeant = (entry: TimelineEntry): boolean =>
    !target || target === `@${entry.ordinal}` || (entry.node_name === nodeId && (visit ?? entry.visit) === entry.visit);
  const found = checkpoints.findLast(isMeant);
  if (found) return found;
  const cause = checkpoints.length === 0 ? "has no checkpoint yet" : `has no checkpoint at "${target}"`;
  throw new FabroError(
    "checkpoint_not_found",
    `Run ${shortId(id)} ${cause}. List them with: fabro fork ${shortId(id)} --list`,
  );
}

/** Yields the events up to `lastSeq` that a new run starts from, then `own`. Undelivered steers are left out. */
export async function* inheritedEvents(
  run: Run,
  lastSeq: number,
  own: readonly EventDraft[],
  also: { names?: RegExp; later?(event: EventDraft): boolean } = {},
): AsyncGenerator<EventDraft> {
  const isDelivered = (id: string): boolean => (run.state.steers.all.get(id)?.givenTo.length ?? 0) > 0;
  for await (const line of run.journal.linesFrom(2)) {
    const { seq, run_id: _run, id: _id, ...draft }: JournalEvent = JSON.parse(line);
    if (seq > lastSeq && !also.later) break;
    if (seq > lastSeq && !also.later?.(draft as EventDraft)) continue;
    const { steer_id } = draft.properties as { steer_id?: string };
    const isLeftBehind = draft.event === "agent.steer.dropped" || (steer_id !== undefined && !isDelivered(steer_id));
    if (!isLeftBehind && (!NOT_INHERITED.test(draft.event) || also.names?.test(draft.event))) yield draft as EventDraft;
  }
  yield* own;
}

/** Creates a run from one of `run`'s checkpoints. The new run is not started. */
export async function forkRun(
  store: RunStore,
  run: Run,
  request: ForkRequest,
  actor: Actor,
): Promise<ForkResult & { checkpoint: TimelineEntry }> {
  const checkpoint = checkpointAt(run, request.target);
  const { name: _name, workspace: _workspace, git, ...spec } = run.state.spec;
  const fork_source_ref = { source_run_id: run.id, seq: checkpoint.checkpoint_seq, kind: "fork" } as const;
  // The list is advice, so a workspace that cannot be read does not stop the fork.
  const ignored = await store.jobs.run("ignoredFiles", run.summary()).catch(() => []);
  const missing_files = [...(run.state.secretFilesAt.get(checkpoint.checkpoint_seq) ?? []), ...ignored];
  const warning = `Checkpoints leave out ignored files and files with secrets, so this run starts without the source run's ${excerpt(missing_files.join(", "), 400)}.`;
  const notices = missing_files.length > 0 ? [notice("warn", "ignored_not_restored", warning)] : [];
  const start_sha = checkpoint.run_commit_sha ?? undefined;
  const start_base_sha = start_sha && workBaseAt(run.summary(), start_sha, process.env);
  const fork = await store.create({
    runId: request.new_run_id ?? ulid(),
    spec: { ...spec, fork_source_ref, git: git && { ...git, start_sha, start_base_sha } },
    ...readInherited(run.files),
    actor,
    following: inheritedEvents(run, checkpoint.checkpoint_seq, [
      { event: "run.submitted", properties: {} },
      ...notices,
    ]),
  });
  return { source_run_id: run.id, new_run_id: fork.id, target: `@${checkpoint.ordinal}`, missing_files, checkpoint };
}

/** A fork that takes the place of its source. */
export async function rewindRun(
  store: RunStore,
  run: Run,
  request: ForkRequest,
  actor: Actor,
): Promise<ForkResult & { archived: boolean; archive_error?: string }> {
  if (!isFinished(run.state.phase)) throw wrongState(run.state, "rewind");
  const { checkpoint, ...result } = await forkRun(store, run, request, actor);
  const { ordinal: target_checkpoint_ordinal, node_name: target_node_id, visit: target_visit } = checkpoint;
  const properties = { new_run_id: result.new_run_id, target_checkpoint_ordinal, target_node_id, target_visit };
  const superseded: EventDraft[] =
    run.state.supersededBy === result.new_run_id ? [] : [{ event: "run.superseded_by", actor, properties }];
  return setArchived(run, true, actor, superseded).then(
    async () => {
      await freeCopies(store, run).catch(() => {});
      return { ...result, archived: true };
    },
    (error: Error) => ({ ...result, archived: false, archive_error: error.message }),
  );
}
