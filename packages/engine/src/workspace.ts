import { existsSync, mkdirSync } from "node:fs";
import { processEnvironment } from "@fabro/agent/processes/environment";
import { clearStaleLocks } from "@fabro/git/checkpoint";
import { Repo } from "@fabro/git/repo";
import { createWorktree, DEFAULT_COPY } from "@fabro/git/worktree";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import { notice } from "@fabro/protocol/drafts";
import { messageOf } from "@fabro/protocol/errors";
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
    const leftBehind = await createWorktree(checkout, request);
    mkdirSync(workingDirectoryOf(spec), { recursive: true });
    reporter.emit({ event: "workspace.ready", properties: {} });
    if (leftBehind.length === 0) return;
    const message = `Ignored, and not copied: ${excerpt(leftBehind.join(", "), 400)}. List any that the run needs under [run.workspace] copy.`;
    reporter.emit(notice("info", "ignored_not_copied", message));
  } catch (error) {
    throw new RunFailure(`The workspace could not be made: ${messageOf(error)}`, "bootstrap_failed");
  }
}
