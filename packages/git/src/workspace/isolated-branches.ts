// Bringing the work of an isolated branch to the working tree that it branched from.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Captures, RunSettings } from "@fabro/protocol";
import { committedPartOf } from "../base/work-base.ts";
import { statOf, writeAtomic } from "../files.ts";
import { fetchFromRun, runRef } from "../refs.ts";
import { NOT_SPARSE } from "../staging.ts";
import { editTree, gitlinksIn } from "../trees.ts";
import { submodulesOf } from "./restore.ts";
import { readRunRepository, runGitDirectory } from "./run-repository.ts";
import { writeIndex, writeRefs } from "./run-repository-edits.ts";
import { SecretFilter } from "./secret-files.ts";
import { commitWorkspace, withSnapshot } from "./snapshot.ts";
import type { Workspace } from "./workspace.ts";

/** A file that maps each submodule's path to the commit of its files, captured along with `commit`. */
const submoduleRecord = ({ privateRoot }: Workspace, commit: string): string =>
  join(privateRoot, `submodules-${commit}.json`);

export function readCaptures(workspace: Workspace): Captures {
  const commits = readdirSync(workspace.privateRoot).flatMap(
    (name) => /^submodules-(\w+)\.json$/.exec(name)?.[1] ?? [],
  );
  return Object.fromEntries(
    commits.map((commit) => [commit, JSON.parse(readFileSync(submoduleRecord(workspace, commit), "utf8"))]),
  );
}

export function addCaptures(workspace: Workspace, captures: Captures): void {
  for (const [commit, submodules] of Object.entries(captures))
    if (!statOf(submoduleRecord(workspace, commit)))
      writeAtomic(submoduleRecord(workspace, commit), JSON.stringify(submodules));
}

/** Commits a branch's files, so that `adoptBranch` works even after the working tree is gone. */
export async function captureBranch(
  branch: Workspace,
  message: string,
  author: RunSettings["git_author"],
): Promise<string> {
  const submodules: Record<string, string> = {};
  const capture = async (workspace: Workspace): Promise<string> => {
    const commit = await commitWorkspace(workspace, message, author);
    for (const inner of await submodulesOf(workspace, commit, workspace.readState().base))
      submodules[inner.prefix] = await capture(inner);
    return commit;
  };
  const commit = await capture(branch);
  writeAtomic(submoduleRecord(branch, commit), JSON.stringify(submodules));
  return commit;
}

/** Replaces the files of `parent` with those of a captured branch. Its ignored files and HEAD stay as they are. */
export async function adoptBranch(parent: Workspace, commit: string): Promise<void> {
  const record = submoduleRecord(parent, commit);
  const submodules: Record<string, string> = statOf(record) ? JSON.parse(readFileSync(record, "utf8")) : {};
  const adopt = async (workspace: Workspace, files: string, head?: string): Promise<void> => {
    const gitDirectory = await runGitDirectory(workspace);
    await withSnapshot(workspace, undefined, async ({ staged, index, run }) => {
      await staged.text(["read-tree", "--reset", "-u", files], { config: NOT_SPARSE });
      if (head) await staged.text(["read-tree", "--reset", head], { config: NOT_SPARSE });
      if (head && head !== run?.head) gitDirectory?.write("HEAD", `${head}\n`);
      if (gitDirectory) writeIndex(gitDirectory, index);
    });
    const links = await gitlinksIn(workspace.history, files);
    for (const inner of await submodulesOf(workspace, files, workspace.readState().base)) {
      // Version 0.1 kept this in the submodule.
      const own = submodules[inner.prefix] ?? (await readRunRepository(inner))?.refs.get(`refs/fabro/beside/${commit}`);
      if (own) await adopt(inner, own, links.find(({ path }) => inner.prefix === `${workspace.prefix}${path}/`)?.sha);
    }
  };
  await adopt(parent, commit);
}

/** Gives a captured branch a ref in the user's repository until the run is removed, without files that hold a secret. */
export async function publishBranch(
  parent: Workspace,
  { name, base, commit }: Record<"name" | "base" | "commit", string>,
  secrets: readonly string[],
): Promise<string> {
  const { history: repo } = parent;
  const known = parent.lastCheckpoint();
  const filter = new SecretFilter(repo, secrets, await committedPartOf(repo, parent.readState().base));
  const filtered = async (files: string): Promise<string> => editTree(repo, files, await filter.editsFor(files, known));
  const subject = `fabro(${basename(parent.root)}): `;
  const start = await repo.commit(await filtered(base), [known], `${subject}before the branches`);
  const ref = `${runRef("parallel", parent.branch)}/${name.replace(/[^\w/-]/g, "-")}`;
  await fetchFromRun(parent, new Map([[ref, await repo.commit(await filtered(commit), [start], subject + name)]]));
  return ref;
}

/** Copies an isolated branch's new branches, tags and stashes to `parent`. A name that is taken gets a suffix. */
export async function moveRefsToParent(branch: Workspace, parent: Workspace): Promise<void> {
  const made = (await readRunRepository(branch))?.refs ?? [];
  const [existing, gitDirectory] = await Promise.all([readRunRepository(parent), runGitDirectory(parent)]);
  if (!existing || !gitDirectory) return;
  const given = branch.readState().refs;
  const moved = new Map<string, string>();
  for (const [original, sha] of made) {
    const name = original.replace(/^stash@\{(\d+)\}$/, "refs/heads/stash-$1");
    if (!/^refs\/(?:heads|tags)\//.test(name) || given[name] === sha || existing.refs.get(name) === sha) continue;
    moved.set(existing.refs.has(name) ? `${name}-${basename(branch.directory)}` : name, sha);
  }
  writeRefs(gitDirectory, moved);
}
