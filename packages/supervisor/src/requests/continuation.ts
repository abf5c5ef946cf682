import type { Actor, ContinueRequest, Environment, EventDraft, JournalEvent, Steer } from "@fabro/protocol";
import {
  enclosingPaths,
  FabroError,
  fanOutIdOf,
  isFinished,
  pathOf,
  shortId,
  textForComments,
  textForImages,
  withoutBytes,
} from "@fabro/protocol";
import { ulid } from "ulid";
import { redactorFor } from "../runs/redact-spec.ts";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { readInherited } from "../storage/inherited-files.ts";
import { inheritedEvents, type LaterEvents } from "./forks.ts";
import { checkNodeSees, prepareImages } from "./images.ts";
import { checkWorkspaceIsFree, untilWorkerExits } from "./lifecycle.ts";
import { laterSnapshots } from "./step-forks.ts";

const ADDS_TO_CONVERSATION = new Set([
  "agent.input",
  "agent.message",
  "agent.tool.completed",
  "agent.steering.injected",
]);
/** A continuation reuses the workspace, so it inherits these events and skips creating and preparing it. */
const SETUP_EVENTS = /^(?:workspace|prepare)\./;

/** The last event of the last agent stage's conversation. */
async function lastConversationEvent({ id, journal, state }: Run): Promise<JournalEvent> {
  let last: JournalEvent | undefined;
  const isolated = new Set<string | undefined>();
  for await (const line of journal.linesFrom(2)) {
    const event: JournalEvent = JSON.parse(line);
    if (event.event === "parallel.branch.started" && event.properties.directory) isolated.add(event.parallel_branch_id);
    if (
      ADDS_TO_CONVERSATION.has(event.event) &&
      !event.parent_session_id &&
      state.stages.get(event.stage_id ?? "")?.kind === "agent"
    )
      last = event;
  }
  const refuse = (cause: string): FabroError =>
    new FabroError("no_such_stage", `Run ${shortId(id)} ${cause}. Try: fabro fork ${shortId(id)} --list`);
  if (!last) throw refuse("had no agent stage, so there is no conversation to continue");
  if (enclosingPaths(state.fanOuts, pathOf(last)).some((path) => isolated.has(path)))
    throw refuse("had its last agent in an isolated branch, whose worktree is gone");
  return last;
}

/** Matches the events of sibling branches, which a continuation inherits so that they do not run again. */
function inSibling({ state }: Run, branch: string | undefined): (event: EventDraft) => boolean {
  const lineOf = (path = ""): string[] => enclosingPaths(state.fanOuts, path).filter(Boolean);
  const own = lineOf(branch);
  const fanOuts = own.map(fanOutIdOf);
  return ({ parallel_branch_id }) =>
    lineOf(parallel_branch_id).some((other) => !own.includes(other) && fanOuts.includes(fanOutIdOf(other)));
}

/** The comments must be quoted and masked already. */
export type Continuation = Omit<ContinueRequest, "comments"> &
  Pick<Steer, "comments"> & { env: Environment; max_cost_usd?: number };

export function canBeContinued(run: Run): Promise<boolean> {
  return lastConversationEvent(run).then(
    () => true,
    () => false,
  );
}

/** Starts a run in the same workspace that continues the last agent's conversation, with the text as a steer. */
export async function continueRun(store: RunStore, run: Run, request: Continuation, actor: Actor): Promise<Run> {
  const { env, new_run_id: runId = ulid(), comments, max_cost_usd } = request;
  if (store.has(runId)) return store.get(runId);
  const images = await prepareImages(run, request.images ?? [], store.jobs);
  await untilWorkerExits(run);
  // Under the source run's lock, so that two continuations cannot both find the workspace free.
  return run.exclusively(async () => {
    if (store.has(runId)) return store.get(runId);
    if (!isFinished(run.state.phase)) {
      throw new FabroError(
        "wrong_run_state",
        `Run ${shortId(run.id)} has not ended. Use: fabro steer ${shortId(run.id)} "text" --follow-up`,
      );
    }
    checkWorkspaceIsFree(store, run.summary());
    const { seq, stage_id, node_id = "", parallel_branch_id } = await lastConversationEvent(run);
    if (images.length > 0) checkNodeSees(run.state, node_id);
    const redactor = redactorFor(run.state.spec, env);
    const steer = {
      steer_id: runId,
      text: redactor.text(request.text ?? (comments ? textForComments(comments) : textForImages(images.length))),
      comments,
      attachment: request.attachment ? redactor.text(request.attachment) : undefined,
      kind: "append",
      stage: parallel_branch_id && stage_id,
    } as const;
    const own: EventDraft[] = [
      { event: "run.submitted", properties: {} },
      {
        event: "run.steer",
        actor,
        properties: { ...steer, images: images.length > 0 ? images.map(withoutBytes) : undefined },
      },
      { event: "run.queued", properties: { unattended: request.unattended } },
    ];
    const { settings, fork_source_ref: source } = run.state.spec;
    const usual = { max_cost_usd: (source?.usual_cap ?? settings).max_cost_usd };
    const spec = {
      ...run.state.spec,
      settings: { ...settings, max_cost_usd: max_cost_usd ?? usual.max_cost_usd },
      fork_source_ref: {
        source_run_id: run.id,
        seq,
        kind: "continue",
        usual_cap: max_cost_usd ? usual : undefined,
      } as const,
    };
    const [isInSibling, snapshotIn] = [inSibling(run, parallel_branch_id), laterSnapshots(run, seq, stage_id)];
    const later: LaterEvents = (event) => snapshotIn(event) ?? (isInSibling(event) ? event : undefined);
    return store.create({
      runId,
      spec,
      env,
      images: images.filter((image) => "base64" in image),
      ...readInherited(run.files),
      actor,
      following: inheritedEvents(run, seq, own, { names: SETUP_EVENTS, later }),
    });
  });
}
