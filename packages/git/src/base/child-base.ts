import type { RunSpec } from "@fabro/protocol";
import { UNCOMMITTED_BASE } from "../checkout.ts";
import { editTree } from "../trees.ts";
import { SecretFilter } from "../workspace/secret-files.ts";
import { withSnapshot } from "../workspace/snapshot.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { committedPartOf } from "./work-base.ts";

/**
 * The base of a run that starts from another's working tree. That run's work counts as uncommitted files, so it stays
 * out of the new run's diff and pull request. The commit is only in that run's store until `pinBase` fetches it.
 */
export async function childBaseOf(
  workspace: Workspace,
  runId: string,
  { git, settings }: { git: NonNullable<RunSpec["git"]>; settings: RunSpec["settings"] },
  secrets: readonly string[],
): Promise<NonNullable<RunSpec["git"]>> {
  const { history: repo } = workspace;
  const [whole, committed] = await Promise.all([
    withSnapshot(workspace, settings.exclude_globs, async ({ tree }) => tree),
    committedPartOf(repo, git.base_sha),
  ]);
  const edits = await new SecretFilter(repo, secrets, committed).editsFor(whole, git.base_sha);
  const tree = edits.size > 0 ? await editTree(repo, whole, edits) : whole;
  const isUnchanged = tree === (await repo.resolve(`${committed}^{tree}`));
  const message = `fabro(${runId}): ${UNCOMMITTED_BASE}`;
  const base_sha = isUnchanged ? committed : await repo.commit(tree, [committed], message, settings.git_author);
  return { base_sha, base_branch: git.base_branch, clean: git.clean };
}
