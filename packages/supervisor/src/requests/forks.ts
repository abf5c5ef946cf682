import { dirname, join } from "node:path";
import { workBaseAt } from "@fabro/git";
import type {
  Actor,
  Environment,
  EventDraft,
  ForkRequest,
  ForkResult,
  JournalEvent,
  RunSpec,
  TimelineEntry,
} from "@fabro/protocol";
import { excerpt, FabroError, isFinished, notice, parseStageSelector, shortId } from "@fabro/protocol";
import { ulid } from "ulid";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readInherited } from "../storage/inherited-files.ts";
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

/** Picks events from after the point that a new run starts from. It is given each, in order. */
export type LaterEvents = (event: JournalEvent) => EventDraft | undefined;

/** Yields the events up to `lastSeq` that a new run starts from, then `own`. Steers not delivered by then are left out. */
export async function* inheritedEvents(
  run: Run,
  lastSeq: number,
  own: readonly EventDraft[],
  also: { names?: RegExp; later?: LaterEvents; steersUpTo?: number } = {},
): AsyncGenerator<EventDraft> {
  const { names, later, steersUpTo = Number.POSITIVE_INFINITY } = also;
  const isDelivered = (id: string): boolean => (run.state.steers.all.get(id)?.deliveredSeq ?? Number.NaN) <= steersUpTo;
  for await (const line of run.journal.linesFrom(2)) {
    const stored: JournalEvent = JSON.parse(line);
    if (stored.seq > lastSeq && !later) break;
    const event = stored.seq > lastSeq ? later?.(stored) : stored;
    if (!event) continue;
    const { seq: _seq, run_id: _run, id: _id, ...draft } = event as JournalEvent;
    const { steer_id } = draft.properties as { steer_id?: string };
    const isLeftBehind = draft.event === "agent.steer.dropped" || (steer_id !== undefined && !isDelivered(steer_id));
    if (!isLeftBehind && (!NOT_INHERITED.test(draft.event) || names?.test(draft.event))) yield draft as EventDraft;
  }
  yield* own;
}

/** Points the paths in inherited events at the fork's own workspace, or its agent would go on in the source's. */
async function* relocated(events: AsyncIterable<EventDraft>, run: Run, runId: string): AsyncGenerator<EventDraft> {
  const root = run.state.spec.workspace && dirname(run.state.spec.workspace.directory);
  const move = (value: unknown): unknown => {
    if (typeof value === "string") return root ? value.replaceAll(root, () => join(dirname(root), runId)) : value;
    // A provider checks reasoning against its signature.
    if (typeof value !== "object" || value === null || ("type" in value && value.type === "reasoning")) return value;
    return Array.isArray(value)
      ? value.map(move)
      : Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, move(inner)]));
  };
  // An external agent's session stays the source's.
  for await (const event of events) yield event.event === "agent.session.linked" ? event : (move(event) as EventDraft);
}

export interface Fork {
  runId: string;
  /** The last event to inherit. */
  seq: number;
  /** The commit that its branch starts at. By default, the run's base. */
  startSha: string | undefined;
  actor: Actor;
  env?: Environment;
  settings?: RunSpec["settings"];
  /** What follows `run.submitted` in the new run. */
  own?: readonly EventDraft[];
  later?: LaterEvents;
  /** It takes its source's place in a group of attempts. */
  replacesSource?: boolean;
  /** For a linked run. */
  link?: Pick<NonNullable<RunSpec["fork_source_ref"]>, "left_behind" | "inherited">;
}

/** The new run is not started. A repeat returns the same run. */
export async function createFork(store: RunStore, run: Run, fork: Fork): Promise<Run> {
  const { runId, seq, startSha, actor, env, own = [], later, settings = run.state.spec.settings } = fork;
  const { name: _name, workspace: _workspace, git, ...spec } = run.state.spec;
  const start = startSha && { start_sha: startSha, start_base_sha: workBaseAt(run.summary(), startSha, process.env) };
  const fromBase = { start_sha: undefined, start_base_sha: undefined };
  const events = inheritedEvents(run, seq, [{ event: "run.submitted", properties: {} }, ...own], {
    later,
    steersUpTo: later && seq,
  });
  const created = await store.create({
    runId,
    spec: {
      ...spec,
      settings,
      group: fork.link || fork.replacesSource ? spec.group : undefined,
      fork_source_ref: { source_run_id: run.id, seq, kind: "fork", ...fork.link },
      git: git && { ...git, ...(start || fromBase) },
    },
    env,
    ...readInherited(run.files),
    actor,
    following: relocated(events, run, runId),
  });
  await shareSnapshots(store, run, created);
  return created;
}

/** Safe to repeat. */
export async function shareSnapshots(store: RunStore, source: Run, fork: Run): Promise<void> {
  const { all, snapshots } = fork.state.steps;
  if (all.size + snapshots.size > 0) await store.jobs.run("inheritSnapshots", source.summary(), fork.summary());
}

/** Creates a run from one of `run`'s checkpoints. The new run is not started. */
export async function forkRun(
  store: RunStore,
  run: Run,
  request: ForkRequest & Pick<Fork, "replacesSource">,
  actor: Actor,
): Promise<ForkResult & { checkpoint: TimelineEntry }> {
  const checkpoint = checkpointAt(run, request.target);
  const { checkpoint_seq: seq, run_commit_sha, ordinal } = checkpoint;
  const missing_files = await ignoredFilesIn(store, run);
  const warning = `Checkpoints leave out ignored files, so this run starts without the source run's ${excerpt(missing_files.join(", "), 400)}.`;
  const own = missing_files.length > 0 ? [notice("warn", "ignored_not_restored", warning)] : [];
  const runId = request.new_run_id ?? ulid();
  const fork = await createFork(store, run, {
    runId,
    seq,
    startSha: run_commit_sha ?? undefined,
    actor,
    own,
    replacesSource: request.replacesSource,
  });
  return { source_run_id: run.id, new_run_id: fork.id, target: `@${ordinal}`, missing_files, checkpoint };
}

/** The ignored files that the run made or changed. This is advice, so a workspace that cannot be read has none. */
export function ignoredFilesIn(store: RunStore, run: Run): Promise<string[]> {
  return store.jobs.run("ignoredFiles", run.summary()).catch(() => []);
}

/** A fork that takes the place of its source. */
export async function rewindRun(
  store: RunStore,
  run: Run,
  request: ForkRequest,
  actor: Actor,
): Promise<ForkResult & { archived: boolean; archive_error?: string }> {
  if (!isFinished(run.state.phase)) throw wrongState(run.state, "rewind");
  const { checkpoint, ...result } = await forkRun(store, run, { ...request, replacesSource: true }, actor);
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
