import { tmpdir } from "node:os";
import { type Conflict, excerpt, FabroError, messageOf, type RunSummary, shortId } from "@fabro/protocol";
import { checkNoMarkersLeft } from "../conflicts.ts";
import { isRepository, withScratch } from "../files.ts";
import { keepSubmoduleCommits } from "../run-commits.ts";
import type { TreeChange } from "../trees.ts";
import { hasChanged, type Work } from "../work.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { blobName, contentsFor } from "./contents.ts";
import { FileSwap } from "./file-swap.ts";
import { type ApplyOptions, checkoutOf, isAmong, isFileChange, type Plan, plan } from "./plan.ts";
import { type FileOutcome, saveForUndo } from "./undo.ts";

/** Leaves out work in submodules that the user has not checked out. */
export function applicable(run: RunSummary, works: readonly Work[]): Work[] {
  return works.filter((work) => work.prefix === "" || isRepository(checkoutOf(run, work).directory));
}

/** Applies a run's work to the checkout that it started from, as uncommitted changes. All or nothing. */
export function applyWork(
  run: RunSummary,
  workspace: Workspace,
  all: readonly Work[],
  options: ApplyOptions = {},
): Promise<{ changes: FileOutcome[]; conflicts: Conflict[]; superseded: string[] }> {
  return withScratch(tmpdir(), async (scratch) => {
    const works = applicable(run, all);
    await checkPaths(works, options.paths ?? []);
    const [top] = works;
    if (top && !options.threeWay)
      await checkNoMarkersLeft(run, top, (path) => !options.paths || isAmong(options.paths, path));
    const plans: Plan[] = [];
    for (const work of works)
      if ((await hasChanged(work)) || work.workspace?.readApplied())
        plans.push(await plan(run, work, scratch, options));
    const conflicts = plans.flatMap(({ work, conflicts }) => conflicts.map((path) => work.prefix + path));
    const byHand = `git merge ${workspace.branch}`;
    if (conflicts.length > 0) {
      const cause = `Your checkout and the run changed the same lines or files, so nothing was applied. Conflicts: ${conflicts.join(", ")}`;
      const id = shortId(run.run_id);
      const steps =
        plans.some(({ unresolved }) => unresolved.length > 0) && !options.threeWay
          ? [
              `If your side is committed, have the agent resolve them: fabro update ${id}`,
              `Or resolve them yourself, with conflict markers: fabro apply ${id} --3way`,
            ]
          : ["Those files of yours are in the way of the run's. Move them, and apply again."];
      throw new FabroError("conflict", [cause, ...steps].join("\n"));
    }
    const outcomes = plans.flatMap(({ work, changes }) =>
      changes.filter(isFileChange).map((change) => outcomeOf(work.prefix, change)),
    );
    const garbled = outcomes.flatMap(({ path, from = path }) => (`${from}${path}`.includes("\uFFFD") ? path : []));
    if (garbled.length > 0) {
      const cause = `These names are not UTF-8, so nothing was applied: ${excerpt(garbled.join(", "), 400)}`;
      throw new FabroError("unsupported", `${cause}\nTake the work with: ${byHand}`);
    }

    for (const work of works) if (work.prefix !== "") await keepSubmoduleCommits(work);
    if (outcomes.length > 0) {
      await writeFiles(workspace, plans).catch((cause: unknown) => {
        if (cause instanceof FabroError && cause.code === "partly_applied") throw cause;
        throw new FabroError(
          "apply_failed",
          `Nothing was applied, and your files are as they were: ${messageOf(cause)}`,
          { cause },
        );
      });
    }
    for (const { work, applied } of plans) work.workspace?.writeApplied({ base: work.base, tree: applied });
    const unresolved = plans.flatMap(({ work, unresolved }) =>
      unresolved.map(({ path, kind }) => ({ path: work.prefix + path, kind })),
    );
    const superseded = plans.flatMap(({ work, superseded }) => superseded.map((path) => work.prefix + path));
    return { changes: outcomes, conflicts: unresolved, superseded };
  });
}

async function checkPaths(works: readonly Work[], paths: readonly string[]): Promise<void> {
  const changed: string[] = [];
  for (const { repo, prefix, base, tree, workspace } of paths.length > 0 ? works : [])
    for (const from of [base, workspace?.readApplied()?.tree ?? base])
      changed.push(...(await repo.changedPaths(from, tree)).map((path) => prefix + path));
  const unknown = paths.filter((wanted) => !changed.some((path) => isAmong([wanted], path)));
  if (unknown.length > 0)
    throw new FabroError(
      "usage",
      `The run has changed nothing at ${excerpt(unknown.map((path) => path || ".").join(", "), 400)}, so nothing was applied.`,
    );
}

function outcomeOf(prefix: string, { from, path, before, after }: TreeChange): FileOutcome {
  if (from !== path) return { path: prefix + path, change: "renamed", from: prefix + from };
  return { path: prefix + path, change: !before ? "added" : after ? "changed" : "deleted" };
}

function writeFiles({ checkout, branch }: Workspace, plans: readonly Plan[]): Promise<void> {
  return FileSwap.within(checkout.directory, async (swap) => {
    const written = new Map<string, string | undefined>();
    for (const plan of plans) {
      for (const change of plan.changes.filter(isFileChange)) {
        const [from, path] = [plan.work.prefix + change.from, plan.work.prefix + change.path];
        if (from !== path && !written.has(from)) {
          swap.stage(from, undefined);
          written.set(from, undefined);
        }
        const contents = change.after && (await contentsFor(plan, change, change.after));
        swap.stage(path, contents);
        written.set(path, contents && blobName(contents.bytes, plan.work.tree));
      }
    }
    const applied = Object.fromEntries(plans.map(({ work }) => [work.prefix, work.workspace?.readApplied() ?? null]));
    const dropSave = await saveForUndo(checkout, branch, written, applied);
    try {
      swap.commit();
    } catch (error) {
      if (!(error instanceof FabroError)) await dropSave();
      throw error;
    }
  });
}
