// `fabro update`: holds a run, merges newer commits into its workspace, and tells its agent.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { describeConflicts } from "@fabro/format";
import { Repo, type UpdateOutcome } from "@fabro/git";
import type { Actor, Environment, RunState, UpdateResult, UpdateRunRequest } from "@fabro/protocol";
import {
  codeOf,
  excerpt,
  FabroError,
  hasOwnDisk,
  isFinished,
  messageOf,
  plural,
  shortId,
  steeringStatusOf,
} from "@fabro/protocol";
import type { Home } from "@fabro/system";
import { idsIn, readJson, writeJson } from "@fabro/system";
import { ulid } from "ulid";
import type { Append, Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";
import { Turns } from "../turns.ts";
import { canBeContinued, continueRun } from "./continuation.ts";
import { control } from "./controls.ts";
import { bareEnvironment, checkWorkspaceIsFree, latestInWorkspace } from "./lifecycle.ts";

/** A command stage may take this long to let the run pause. */
const MAX_WAIT_MS = 3_600_000;
const MAX_CONFLICTS_NAMED = 40;

/** Stored until the update is over, so that a new supervisor finishes it and leaves no run paused. */
interface Update {
  id: string;
  runId: string;
  onto: string;
  label: string;
  env: Environment;
  unattended?: boolean;
  actor: Actor;
  /** The run was not paused before. */
  unpauses: boolean;
}

/** What to tell an agent whose files have changed under it. */
export function updateNote(label: string, { files, conflicts }: UpdateOutcome): string {
  const more = conflicts.length > MAX_CONFLICTS_NAMED ? "\nThere are more: search for conflict markers." : "";
  return [
    `${label} has been merged into your working directory.`,
    files.length > 0 &&
      `That changed ${plural(files.length, "file")}, so read any of them again before you rely on it: ${excerpt(files.join(", "), 1500)}`,
    conflicts.length > 0 &&
      `These conflict with your work:\n${describeConflicts(conflicts.slice(0, MAX_CONFLICTS_NAMED)).slice(0, 3000)}${more}`,
    conflicts.length > 0 &&
      "Edit them so that what both sides meant is kept and no marker is left. Git has no merge in progress, so there is nothing to continue or abort.",
  ]
    .filter(Boolean)
    .join("\n");
}

const hasAgent = ({ steers, stages }: RunState): boolean =>
  [...steers.attached].some((id) => stages.get(id)?.kind === "agent");
const hasAgentAhead = (state: RunState): boolean =>
  hasAgent(state) || steeringStatusOf(state).ahead.some(({ handler_type }) => handler_type === "agent");

/** Paused, with the snapshot of its last step taken, so that no step is credited with the update's changes. */
function isStill({ state, worker }: Run): boolean {
  if (isFinished(state.phase)) return !worker;
  return state.paused && (!worker || !state.steps.snapshots.get("")?.openSteps?.length);
}

const canTakeConflicts = (state: RunState): boolean => hasAgent(state) || state.openQuestions.size > 0;

async function until(run: Run, holds: () => boolean): Promise<void> {
  if (await run.waitFor(() => holds() || isStill(run), MAX_WAIT_MS)) return;
  throw new FabroError("timed_out", `Run ${shortId(run.id)} did not come to a stop in an hour, so it was not updated.`);
}

function checkHasOneWorkingTree({ runId, activeStages, fanOuts, hasWorkspace }: RunState): void {
  const id = shortId(runId);
  if (!hasWorkspace)
    throw new FabroError("no_workspace", `Run ${id} has no workspace yet. Update it once it has started.`);
  const isSplit = [...activeStages].some(
    (stage) => stage.kind === "parallel.fan_in" || fanOuts.get(stage.id)?.branches.some(({ directory }) => directory),
  );
  if (isSplit)
    throw new FabroError("wrong_run_state", `Run ${id} has parallel branches. Update it after they have joined.`);
}

export class Updates {
  readonly #home: Home;
  readonly #store: RunStore;
  readonly #stopping: AbortSignal;
  /** By the workspace's directory. Its updates are made one at a time. */
  readonly #turns = new Turns();
  readonly #underWay = new Map<string, Promise<UpdateResult>>();

  constructor(home: Home, store: RunStore, stopping: AbortSignal) {
    this.#home = home;
    this.#store = store;
    this.#stopping = stopping;
  }

  /** Goes on with the updates that the last supervisor left unfinished. */
  catchUp(log: (message: string) => void): void {
    for (const id of idsIn(this.#home.updatesDue)) {
      const update = readJson<Update>(join(this.#home.updatesDue, id));
      if (update) this.#begin(update).catch((error: unknown) => log(`Run ${update.runId}: ${messageOf(error)}`));
    }
  }

  async update(runId: string, request: UpdateRunRequest, actor: Actor): Promise<UpdateResult> {
    const { id = ulid(), env = bareEnvironment(), unattended } = request;
    const { workspace, repository_root: root, status, run_id } = this.#store.summary(runId);
    if (!workspace || root === null || status.kind === "submitted")
      throw new FabroError("no_workspace", `Run ${shortId(run_id)} has no workspace of its own to update.`);
    const checkout = new Repo(root, env);
    const onto = await checkout.resolve(`${request.onto ?? "HEAD"}^{commit}`);
    if (!onto)
      throw new FabroError("invalid_request", `"${excerpt(request.onto ?? "HEAD", 100)}" names no commit in ${root}.`);
    const label = `${request.onto ?? (await checkout.branch()) ?? "HEAD"} (${onto.slice(0, 8)})`;
    return (
      this.#underWay.get(id) ?? this.#begin({ id, runId: run_id, onto, label, env, unattended, actor, unpauses: false })
    );
  }

  #begin(update: Update): Promise<UpdateResult> {
    const { id, runId } = update;
    const key = this.#store.has(runId) ? (this.#store.summary(runId).workspace?.directory ?? "") : "";
    const updating = this.#turns.inTurn(key, () =>
      this.#carryOut(update).finally(() => {
        this.#underWay.delete(id);
        if (!this.#stopping.aborted) rmSync(join(this.#home.updatesDue, id), { force: true });
      }),
    );
    this.#underWay.set(id, updating);
    return updating;
  }

  async #carryOut(update: Update): Promise<UpdateResult> {
    const { id, onto, label, env, unattended, actor } = update;
    const store = this.#store;
    const run = await latestInWorkspace(store, update.runId);
    const { state } = run;
    const advice = `It has no agent to resolve that, so use: fabro apply ${shortId(run.id)} --3way`;
    const merge = (hasAgentToResolve: boolean): Promise<UpdateOutcome> =>
      store.jobs.run("updateWorkspace", run.summary(), env, {
        id,
        onto,
        label,
        ifConflicts: hasAgentToResolve ? undefined : advice,
      });
    // A repeat, after the conflicts went to a new run.
    if (run.id === id) return { run_id: id, onto, ...(await merge(true)) };

    if (hasOwnDisk(state.spec.settings) && !isFinished(state.phase))
      throw new FabroError(
        "wrong_run_state",
        `The files of run ${shortId(run.id)} are on another machine. Update it once it has ended.`,
      );
    const unpauses = update.unpauses || !(state.pauseRequested || state.paused);
    writeJson(join(this.#home.updatesDue, id), { ...update, unpauses });
    /** Undefined if it has conflicts, and the run must first reach an agent or its end. */
    const mergeAndTell = async (append: Append): Promise<UpdateOutcome | undefined> => {
      if (!isStill(run))
        throw new FabroError("wrong_run_state", `Run ${shortId(run.id)} did not stay paused, so it was not updated.`);
      checkHasOneWorkingTree(state);
      checkWorkspaceIsFree(store, run.summary());
      if (isFinished(state.phase)) return merge(await canBeContinued(run));
      // An agent further on may never be reached, so it counts only if the run would not go on by itself.
      const merged =
        unpauses && !canTakeConflicts(state)
          ? await merge(false).catch((error: unknown) =>
              codeOf(error) === "conflict" ? undefined : Promise.reject(error),
            )
          : await merge(hasAgentAhead(state));
      const isNews = merged && (merged.conflicts.length > 0 || (merged.files.length > 0 && hasAgent(state)));
      if (isNews && !state.steers.all.has(id))
        await append([
          { event: "run.steer", actor, properties: { steer_id: id, text: updateNote(label, merged), kind: "append" } },
        ]);
      return merged;
    };
    try {
      await until(run, () => state.hasWorkspace);
      for (;;) {
        await control(run, "pause", actor).catch((error: unknown) => isFinished(state.phase) || Promise.reject(error));
        await until(run, () => !state.pauseRequested && !isFinished(state.phase));
        const outcome = await run.exclusively(mergeAndTell);
        if (outcome && (outcome.conflicts.length === 0 || state.steers.all.has(id)))
          return { run_id: run.id, onto, ...outcome };
        if (outcome) {
          await continueRun(store, run, { text: updateNote(label, outcome), env, unattended, new_run_id: id }, actor);
          return { run_id: id, onto, ...outcome };
        }
        await control(run, "unpause", actor);
        await until(run, () => canTakeConflicts(state));
      }
    } finally {
      // A run that has reached its cap meanwhile stays paused for that.
      if (unpauses && !this.#stopping.aborted) await control(run, "unpause", actor).catch(() => {});
    }
  }
}
