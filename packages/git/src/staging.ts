import { join } from "node:path";
import { statOf } from "./files.ts";
import { copiedInto } from "./ignored.ts";
import type { Repo } from "./repo.ts";

export type IndexEnv = { GIT_INDEX_FILE?: string };

/** Without it, git neither reads nor writes a file outside a sparse checkout's patterns. */
export const NOT_SPARSE = ["core.sparseCheckout=false"];

const asInput = (lines: readonly string[]): string => lines.map((line) => `${line}\0`).join("");

/** Stages every file that is neither ignored nor excluded, and returns the tree. */
export async function stageAll(repo: Repo, env: IndexEnv, excludeGlobs: readonly string[] = []): Promise<string> {
  const options = { env, config: NOT_SPARSE };
  const entries = await repo.list(["ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard"], options);
  const tagged = (tag: RegExp): string[] => entries.filter((entry) => tag.test(entry)).map((entry) => entry.slice(2));
  const update = async (flag: string, lines: readonly string[]): Promise<unknown> =>
    lines.length > 0 && repo.text(["update-index", "-z", ...flag.split(" ")], { ...options, input: asInput(lines) });

  // These two marks hide a file's edits. One that a sparse checkout leaves out keeps its mark, or it would count as deleted.
  await update("--no-assume-unchanged --stdin", tagged(/^[hs]/));
  await update(
    "--no-skip-worktree --stdin",
    tagged(/^s/i).filter((path) => statOf(join(repo.directory, path))),
  );

  const untracked = tagged(/^\?/);
  const copied = untracked.length > 0 ? await copiedInto(repo) : undefined;
  // Git takes a nested repository for a plain directory once the index has an entry inside it.
  const placeholders: string[] = [];
  for (let paths = untracked; ; ) {
    const fresh = (await nestedToOpen(repo, paths, copied !== undefined)).map((path) => `${path}.fabro-placeholder`);
    if (fresh.every((path) => placeholders.includes(path))) break;
    const empty = await repo.text(["hash-object", "-w", "--stdin"]);
    await update(
      "--index-info",
      fresh.map((path) => `100644 ${empty}\t${path}`),
    );
    placeholders.push(...fresh);
    paths = await repo.list(["ls-files", "-z", "--others", "--exclude-standard"], options);
  }

  // What was copied because it was ignored stays out, whatever this tree's .gitignore says.
  const exposed = (copied ?? []).filter((path) => untracked.some((other) => `${other}/`.startsWith(`${path}/`)));
  // For a link that it has already, `add` runs git inside the submodule, which obeys whatever settings it finds there.
  const staged = repo.isGuarded ? await repo.list(["ls-files", "-z", "--stage"], options) : [];
  const links = staged
    .filter((entry) => entry.startsWith("160000 "))
    .map((entry) => entry.slice(entry.indexOf("\t") + 1));
  await update("--remove --stdin", links);
  const excluded = [...exclusions(excludeGlobs), ...[...exposed, ...links].map((path) => `:(exclude,literal)${path}`)];
  // Git exits 1 for a file that it cannot read, once it has added the rest. `unstagedIn` finds such files.
  await repo.text(["add", "--all", "--ignore-errors", "--", ".", ...excluded], { ...options, allow: [1] });
  await update("--force-remove --stdin", placeholders);
  return repo.text(["write-tree"], { env });
}

/** After `stageAll`: the paths that are not ignored, and that its tree does not have as they are. */
export function unstagedIn(repo: Repo, env: IndexEnv): Promise<string[]> {
  return repo.list(["ls-files", "-z", "--others", "--modified", "--exclude-standard"], { env, config: NOT_SPARSE });
}

/**
 * The untracked repositories that count as plain files: any that a run made, since a link to a commit would hold none
 * of its work, and of the user's those that have no commit to link to.
 */
async function nestedToOpen(repo: Repo, untracked: readonly string[], isOurs: boolean): Promise<string[]> {
  const found: string[] = [];
  for (const path of untracked.filter((path) => path.endsWith("/")))
    if (isOurs || !(await repo.at(join(repo.directory, path)).resolve("HEAD"))) found.push(path);
  return found;
}

function exclusions(excludeGlobs: readonly string[]): string[] {
  const globs = excludeGlobs
    .map((glob) => glob.replace(/\/$/, ""))
    .map((glob) => (glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`));
  // With a wildcard in it, a pattern that names an ignored path is no error.
  return globs
    .flatMap((glob) => [glob.replace(/[\w.]$/, "[$&]"), `${glob}/**`])
    .map((glob) => `:(exclude,glob)${glob}`);
}
