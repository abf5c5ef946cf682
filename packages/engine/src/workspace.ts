import { existsSync, mkdirSync } from "node:fs";
import { relative } from "node:path";
import { processEnvironment } from "@fabro/agent/processes/environment";
import { clearStaleLocks } from "@fabro/git/checkpoint";
import { guardWorkspace } from "@fabro/git/guard";
import { isIgnoredDirectory } from "@fabro/git/leftovers";
import { Repo } from "@fabro/git/repo";
import { gitlinksIn } from "@fabro/git/snapshot";
import { createWorktree, DEFAULT_COPY, storesOf } from "@fabro/git/worktree";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import { notice } from "@fabro/protocol/drafts";
import { messageOf } from "@fabro/protocol/errors";
import { shortId } from "@fabro/protocol/ids";
import { PROCESS_MARKER } from "@fabro/protocol/node/processes";
import { excerpt } from "@fabro/protocol/text";
import { RunFailure } from "./results.ts";
import type { RunContext } from "./run-context.ts";

/** Our own git commands carry the run's marker, so that a relaunch finds any that outlived their worker. */
export function repoAt({ runId, env }: RunContext, directory: string): Repo {
  return new Repo(directory, { ...processEnvironment(runId, env, {}).env, [PROCESS_MARKER]: `${runId}/git/` });
}

/** Makes the run's worktree, or after a relaunch makes it fit to use again. */
export async function openWorkspace(run: RunContext): Promise<void> {
  const { spec, position, reporter } = run;
  const { workspace, git, repository_root: root } = spec;
  if (!workspace || !git || root === undefined) return;
  try {
    const checkout = repoAt(run, root);
    if (position.hasWorkspace && existsSync(workspace.directory)) {
      for (const directory of new Set(
        [...position.lanes.values()].map((lane) => lane.directory ?? workspace.directory),
      )) {
        if (existsSync(directory)) await clearStaleLocks(repoAt(run, directory), workspace.branch);
      }
      return;
    }
    if (position.hasWorkspace)
      reporter.emit(
        notice("warn", "workspace_recreated", "The worktree was gone, and is made again from the last checkpoint."),
      );
    await reporter.synced();
    const tip = position.hasWorkspace ? await checkout.resolve(`refs/heads/${workspace.branch}`) : undefined;
    const request = {
      ...workspace,
      commit: tip ?? position.headSha ?? git.base_sha,
      clean: git.clean,
      copy: spec.settings.workspace_copy ?? DEFAULT_COPY,
    };
    if (spec.settings.sandbox) guardWorkspace(workspace.directory, undefined);
    const leftBehind = await createWorktree(checkout, request);
    mkdirSync(workingDirectoryOf(spec), { recursive: true });
    const worktree = repoAt(run, workspace.directory);
    if (spec.settings.sandbox) guardWorkspace(workspace.directory, await storesOf(worktree));
    await warnOfIgnoredStart(run, worktree, relative(root, spec.source_directory));
    if (position.hasWorkspace || git.start_sha) await warnOfSubmodules(run, worktree);
    reporter.emit({ event: "workspace.ready", properties: {} });
    if (leftBehind.length === 0) return;
    const message = `Ignored, and not copied: ${excerpt(leftBehind.join(", "), 400)}. List any that the run needs under [run.workspace] copy.`;
    reporter.emit(notice("info", "ignored_not_copied", message));
  } catch (error) {
    throw new RunFailure(`The workspace could not be made: ${messageOf(error)}`, "bootstrap_failed");
  }
}

async function warnOfIgnoredStart({ reporter }: RunContext, worktree: Repo, start: string): Promise<void> {
  if (start === "" || !(await isIgnoredDirectory(worktree, start))) return;
  const message = `Git ignores ${start}, so what the run writes there is neither committed nor applied. To work on its files, run with --in-place.`;
  reporter.emit(notice("warn", "start_directory_ignored", message));
}

/** For a worktree that is made from a checkpoint. */
async function warnOfSubmodules({ spec, reporter }: RunContext, worktree: Repo): Promise<void> {
  const paths = (await gitlinksIn(worktree, "HEAD")).map(({ path }) => path);
  if (paths.length === 0) return;
  const source = spec.fork_source_ref?.source_run_id;
  const cause = `A checkpoint holds no edits inside a submodule, so these start without any: ${excerpt(paths.join(", "), 400)}.`;
  const step = source ? ` See those of the source run with: fabro diff ${shortId(source)}` : "";
  reporter.emit(notice("warn", "submodules_not_restored", cause + step));
}
