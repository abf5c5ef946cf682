import type { ContinueRequest } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import type { EventDraft, JournalEvent } from "@fabro/protocol/events";
import { shortId } from "@fabro/protocol/ids";
import type { Actor } from "@fabro/protocol/shapes";
import { isFinished } from "@fabro/protocol/status";
import { ulid } from "ulid";
import { redactorFor } from "../redact-spec.ts";
import type { Run } from "../run.ts";
import type { RunStore } from "../run-store.ts";
import { readHeirlooms } from "../storage/run-files.ts";
import { inheritedEvents } from "./forks.ts";
import { atRest, checkWorkspaceIsFree } from "./lifecycle.ts";

const ADDS_TO_CONVERSATION = new Set([
  "agent.input",
  "agent.message",
  "agent.tool.completed",
  "agent.steering.injected",
]);
/** The files are the same, so they need not be made or prepared again. */
const STILL_TRUE = /^(?:workspace|prepare)\./;

/** The last event of the last agent stage's conversation. */
async function lastWord({ id, journal, state }: Run): Promise<JournalEvent> {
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
  for (let branch = last.parallel_branch_id; branch; branch = state.steers.parents.get(branch)) {
    if (isolated.has(branch)) throw refuse("had its last agent in an isolated branch, whose worktree is gone");
  }
  return last;
}

/** Tells the events of the branches that ran beside this one. What those did and were answered stays so. */
function isBeside({ state }: Run, branch: string | undefined): (event: EventDraft) => boolean {
  const lineOf = (id: string | undefined): string[] => (id ? [id, ...lineOf(state.steers.parents.get(id))] : []);
  const fanOutOf = (id: string): string => id.slice(0, id.lastIndexOf(":"));
  const own = lineOf(branch);
  const fanOuts = own.map(fanOutOf);
  return ({ parallel_branch_id }) =>
    lineOf(parallel_branch_id).some((other) => !own.includes(other) && fanOuts.includes(fanOutOf(other)));
}

/** Starts a run that stands, on the same files, at the end of the last agent's conversation, with the text as a steer. */
export async function continueRun(store: RunStore, run: Run, request: ContinueRequest, actor: Actor): Promise<Run> {
  const { env, new_run_id: runId = ulid() } = request;
  if (store.has(runId)) return store.get(runId);
  await atRest(run);
  // In the source's turn, so that two cannot both find its files free.
  return run.exclusively(async () => {
    if (!isFinished(run.state.phase)) {
      throw new FabroError(
        "wrong_run_state",
        `Run ${shortId(run.id)} has not ended. Use: fabro steer ${shortId(run.id)} "text" --follow-up`,
      );
    }
    checkWorkspaceIsFree(store, run.summary());
    const { seq, stage_id, parallel_branch_id } = await lastWord(run);
    const text = redactorFor(run.state.spec, env).text(request.text);
    const steer = { steer_id: ulid(), text, kind: "append", stage: parallel_branch_id && stage_id } as const;
    const own: EventDraft[] = [
      { event: "run.submitted", properties: {} },
      { event: "run.steer", actor, properties: steer },
      { event: "run.queued", properties: {} },
    ];
    const spec = { ...run.state.spec, fork_source_ref: { source_run_id: run.id, seq, kind: "continue" } as const };
    return store.create({
      runId,
      spec,
      env,
      ...readHeirlooms(run.files),
      actor,
      following: inheritedEvents(run, seq, own, { names: STILL_TRUE, later: isBeside(run, parallel_branch_id) }),
    });
  });
}
