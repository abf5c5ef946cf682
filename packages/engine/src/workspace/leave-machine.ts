import { relative } from "node:path";
import { leftoversOf, type Workspace, workIn } from "@fabro/git";
import { messageOf } from "@fabro/protocol";
import type { RunContext } from "../run-context.ts";
import { closeRecorders, saveRemotely } from "../undo/recorders.ts";
import { workspaceOf } from "./open-workspace.ts";

/** A save has the files of a repository that the run made inside its workspace, but not its commits. */
function nestedRepositoriesIn(tree: Workspace, root: string): Promise<string[]> {
  return workIn(tree)
    .then((works) => leftoversOf(works, ""))
    .then(
      (found) =>
        found
          .filter(({ kind }) => kind === "history")
          .map(({ path }) => relative(root, `${tree.directory}/${path}/.git`)),
      (error: unknown) => [messageOf(error)],
    );
}

/** On a machine with a disk of its own: brings back all that the run has made, and only then deletes it there. */
export async function leaveMachine(run: RunContext): Promise<void> {
  const { remote, state } = run;
  const workspace = workspaceOf(run);
  if (!remote || !workspace) return;
  if (!state.hasWorkspace || (!remote.isOpen && !remote.hasFiles)) return remote.leave();
  if (!remote.isOpen) return;
  const unsent: string[] = [];
  for (const branch of [...workspace.isolatedBranches().filter(({ hasState }) => hasState), undefined]) {
    await saveRemotely(run, { directory: branch?.directory, ignored: "all" });
    unsent.push(...(await nestedRepositoriesIn(branch ?? workspace, workspace.directory)));
  }
  await closeRecorders(run);
  await remote.leave(unsent);
}
