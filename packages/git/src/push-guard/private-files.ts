// Finds the user's uncommitted files in commits. It goes by content, since an amend or a squash rewrites the base commit.
import type { Repo } from "../repo.ts";
import { asLines } from "../repo.ts";
import { changesBetween } from "../trees.ts";

/** A workflow that is being tried out is not committed yet, and is meant for the repository. */
const WORKFLOW_FILE = /(?:^|\/)\.fabro\/(?:workflows\/|project\.toml$)|\.fabro$/;

/** The files that `base` adds to `committed`, and that the commits of `revisions` hold just as they are there. */
export async function privateFilesIn(
  repo: Repo,
  revisions: readonly string[],
  { committed, base }: { committed: string; base: string },
): Promise<string[]> {
  const uncommitted = (await changesBetween(repo, committed, base)).filter(({ path }) => !WORKFLOW_FILE.test(path));
  if (uncommitted.length === 0) return [];
  const commits = await repo.commits(revisions, []);
  const flags = ["--stdin", "-r", "-z", "--root", "--raw", "--no-commit-id", "--no-renames"];
  const raw = await repo.text(["diff-tree", ...flags], { input: asLines(commits) });
  const written = new Set([...raw.matchAll(/ (\w+) [A-Z]\0([^\0]*)/g)].map(([, sha, path]) => `${sha} ${path}`));
  return uncommitted.filter(({ path, after }) => written.has(`${after?.sha} ${path}`)).map(({ path }) => path);
}
