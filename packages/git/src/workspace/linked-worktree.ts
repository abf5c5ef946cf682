// Up to version 0.1, a workspace was a linked worktree of the user's repository. Stored runs still have those.
import { existsSync, readdirSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { isRepository, readIfExists } from "../files.ts";
import { readIndex } from "../trees.ts";
import { linkObjects } from "./objects.ts";
import type { RunRepository } from "./run-repository.ts";
import type { Workspace } from "./workspace.ts";

/** The user's `.git/worktrees/` entries for worktrees at or below `directory`. They outlive the worktrees' files. */
export async function linkedRecords({ checkout }: Workspace, directory: string): Promise<string[]> {
  if (!isRepository(checkout.directory)) return [];
  const records = resolve(checkout.directory, await checkout.text(["rev-parse", "--git-path", "worktrees"]));
  // The home may be reached through a link, so only the part of the path that names the run is compared.
  const part = `${directory.slice(directory.search(/\/worktrees\/[0-9A-Z]{26}/))}/`;
  return (existsSync(records) ? readdirSync(records) : [])
    .map((name) => join(records, name))
    .filter((record) => readIfExists(join(record, "gitdir"))?.includes(part));
}

/** Undefined unless the workspace is still a linked worktree. */
export async function linkedGitDirectory(workspace: Workspace): Promise<string | undefined> {
  if (workspace.prefix !== "" || !workspace.files.read(".git")) return undefined;
  const records = await linkedRecords(workspace, workspace.directory);
  return records.find((record) =>
    readIfExists(join(record, "gitdir"))?.includes(`/${basename(workspace.directory)}/.git`),
  );
}

/** A linked worktree shares the user's branches and stash, so only the run's branch counts as its own. */
export async function readLinkedWorktree(
  workspace: Workspace,
  gitDirectory: string,
): Promise<Omit<RunRepository, "merging" | "moves" | "worktrees">> {
  const linked = workspace.checkout.at(gitDirectory, { GIT_DIR: gitDirectory, GIT_WORK_TREE: gitDirectory });
  const name = `refs/heads/${workspace.branch}`;
  const [head, branch, tip, index] = await Promise.all([
    linked.resolve("HEAD"),
    linked.branch(),
    linked.resolve(name),
    readIndex(linked),
  ]);
  linkObjects(resolve(gitDirectory, "../../objects"), workspace.store);
  return {
    head,
    branch: branch && `refs/heads/${branch}`,
    refs: new Map(tip ? [[name, tip]] : []),
    fetched: [],
    index,
  };
}
