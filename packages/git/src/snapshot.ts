import { cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { FabroError } from "@fabro/protocol/errors";
import type { RunSpec } from "@fabro/protocol/spec";
import type { Repo } from "./repo.ts";
import { type IndexEnv, NOT_SPARSE, stageAll } from "./staging.ts";

/** Ends the subject of a base that is no commit of the user's. */
export const UNCOMMITTED_BASE = "base, with the uncommitted files";

/** Gives `work` an index of its own, so that the real one is never touched. A copy spares git from reading every file again. */
export async function withOwnIndex<Result>(
  repo: Repo,
  start: "copy" | "empty",
  work: (env: IndexEnv, scratch: string) => Promise<Result>,
): Promise<Result> {
  const gitDirectory = await repo.gitDirectory();
  const scratch = mkdtempSync(join(gitDirectory, "fabro-index-"));
  try {
    const [real, own] = [join(gitDirectory, "index"), join(scratch, "index")];
    // Git compares the index's own time with a file's to know whether it can trust what it remembers of that file.
    if (start === "copy" && existsSync(real)) cpSync(real, own, { preserveTimestamps: true });
    return await work({ GIT_INDEX_FILE: own }, scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The files as they are now, committed or not, as a tree. */
export function treeOf(repo: Repo, excludeGlobs?: readonly string[]): Promise<string> {
  return withOwnIndex(repo, "copy", (env) => stageAll(repo, env, excludeGlobs));
}

/** The files as they are now, as a commit that no branch points to: HEAD itself, if nothing has changed. */
export async function snapshot(
  repo: Repo,
  message: string,
  author?: RunSpec["settings"]["git_author"],
): Promise<string> {
  const [tree, head, headTree] = await Promise.all([treeOf(repo), repo.resolve("HEAD"), repo.resolve("HEAD^{tree}")]);
  return head !== undefined && tree === headTree ? head : repo.commit(tree, head, message, author);
}

/** Where a run starts from: the checkout as it is, or the commit that `from` names. */
export async function baseOf(
  repo: Repo,
  runId: string,
  from: string | undefined,
  author: RunSpec["settings"]["git_author"],
): Promise<NonNullable<RunSpec["git"]>> {
  if (from === undefined) {
    const [base_sha, base_branch] = await Promise.all([
      snapshot(repo, `fabro(${runId}): ${UNCOMMITTED_BASE}`, author),
      repo.branch(),
    ]);
    return { base_sha, base_branch };
  }
  const base_sha = await repo.resolve(`${from}^{commit}`);
  if (base_sha === undefined)
    throw new FabroError("git_failed", `--from "${from}" names no commit in ${repo.directory}.`);
  return { base_sha, base_branch: from, clean: true };
}

/** Makes the files those of `treeish`. Ignored files and HEAD stay as they are. */
export async function replaceFiles(repo: Repo, treeish: string): Promise<void> {
  await stageAll(repo, {});
  await repo.text(["read-tree", "--reset", "-u", treeish], { config: NOT_SPARSE });
}

/** The directories of a tree. A submodule or nested repository has `link`, the commit that it is at. */
export async function directoriesIn(repo: Repo, treeish: string): Promise<{ path: string; link?: string }[]> {
  const entries = await repo.list(["ls-tree", "-r", "-d", "-z", "--full-tree", treeish]);
  return entries.map((entry) => {
    const [, type, sha, path = ""] = /^\d+ (\w+) (\w+)\t(.*)$/s.exec(entry) ?? [];
    return { path, link: type === "commit" ? sha : undefined };
  });
}

/** The submodules and nested repositories of a tree. */
export async function gitlinksIn(repo: Repo, treeish: string): Promise<{ path: string; sha: string }[]> {
  return (await directoriesIn(repo, treeish)).flatMap(({ path, link }) => (link ? [{ path, sha: link }] : []));
}
