// The structure of a run's branches. A "path" is the trunk (the main line of the run), or one branch of a fan-out.
import type { BranchResult, EventDraft, Scope } from "../events/events.ts";
import { branchId, fanOutIdOf } from "../ids.ts";

export interface BranchState {
  startedAt?: string;
  /** Its own working tree, if it is isolated. */
  directory?: string;
  /** With an `error`, the branch is halted until the run is resumed. */
  result?: BranchResult;
}

interface FanOut {
  id: string;
  /** The path that it splits. */
  path: string;
  limit: number;
  firstSuccessWins: boolean;
  branches: BranchState[];
  completed: boolean;
}

/** By the id of their stage. */
export type FanOuts = Map<string, FanOut>;

const TRUNK = "";

/** A child workflow stays on its parent's path. */
export function pathOf({ parallel_branch_id }: Scope): string {
  return parallel_branch_id ?? TRUNK;
}

/** Applies an event to the branches of its fan-out. The engine uses this for its own branch records too. */
export function applyToBranches(branches: readonly BranchState[], event: EventDraft & { ts: string }): void {
  if (event.event === "parallel.branch.started" || event.event === "parallel.branch.completed") {
    const branch = branches[event.properties.index];
    if (!branch) return;
    if (event.event === "parallel.branch.completed") branch.result = event.properties;
    else Object.assign(branch, { startedAt: event.ts, directory: event.properties.directory });
  } else if (event.event === "run.resumed" || event.event === "run.submitted") {
    // Before `run.submitted` come the events that a fork or a continuation inherits.
    for (const branch of branches) if (branch.result?.error) branch.result = undefined;
  }
}

export function applyToFanOuts(fanOuts: FanOuts, event: EventDraft & { ts: string }): void {
  const id = event.stage_id ?? "";
  if (event.event === "parallel.started") {
    const { branch_count: length, max_parallel: limit, join_policy } = event.properties;
    const branches = Array.from({ length }, () => ({}));
    const firstSuccessWins = join_policy === "first_success";
    fanOuts.set(id, { id, path: pathOf(event), limit, firstSuccessWins, branches, completed: false });
  } else if (event.event === "parallel.completed") {
    const fanOut = fanOuts.get(id);
    if (fanOut) fanOut.completed = true;
  } else if (event.event === "run.resumed" || event.event === "run.submitted") {
    for (const { branches } of fanOuts.values()) applyToBranches(branches, event);
  } else applyToBranches(fanOuts.get(event.parallel_group_id ?? "")?.branches ?? [], event);
}

/** `path`, then the path that it branched from, and so on to the trunk. */
export function enclosingPaths(fanOuts: FanOuts, path: string): string[] {
  const parent = path === TRUNK ? undefined : fanOuts.get(fanOutIdOf(path))?.path;
  return parent === undefined ? [path] : [path, ...enclosingPaths(fanOuts, parent)];
}

/** The working tree of the innermost isolated branch around `scope`, if there is one. */
export function branchDirectoryOf(fanOuts: FanOuts, scope: Scope): string | undefined {
  const directories = enclosingPaths(fanOuts, pathOf(scope)).map(
    (path) => fanOuts.get(fanOutIdOf(path))?.branches[Number(path.split(":").at(-1))]?.directory,
  );
  return directories.find(Boolean);
}

/** The name of that directory, or "" for the run's own workspace. */
export function workingTreeOf(fanOuts: FanOuts, scope: Scope): string {
  return branchDirectoryOf(fanOuts, scope)?.split("/").at(-1) ?? "";
}

function fanOutOn(fanOuts: FanOuts, path: string): FanOut | undefined {
  return [...fanOuts.values()].findLast((fanOut) => fanOut.path === path && !fanOut.completed);
}

/** The paths within `path` that are running or yet to start: itself, or the unfinished branches of its fan-out. */
export function openPaths(fanOuts: FanOuts, path = TRUNK): string[] {
  const fanOut = fanOutOn(fanOuts, path);
  if (!fanOut) return [path];
  return fanOut.branches.flatMap(({ result }, index) =>
    result && !result.error ? [] : openPaths(fanOuts, branchId(fanOut.id, index)),
  );
}

/** Whether every path that is under way is among `waiting`, with no branch about to start or be cancelled. */
export function everyPathIsIn(fanOuts: FanOuts, waiting: ReadonlySet<string>, path = TRUNK): boolean {
  if (waiting.has(path)) return true;
  const fanOut = fanOutOn(fanOuts, path);
  if (!fanOut) return false;
  const { id, branches, limit, firstSuccessWins } = fanOut;
  if (firstSuccessWins && branches.some(({ result }) => result?.status === "succeeded")) return false;
  const running = branches.flatMap(({ startedAt, result }, index) => (startedAt && !result ? branchId(id, index) : []));
  const isAboutToStart = running.length < limit && branches.some(({ startedAt, result }) => !startedAt && !result);
  return running.length > 0 && !isAboutToStart && running.every((branch) => everyPathIsIn(fanOuts, waiting, branch));
}
