import { join } from "node:path";
import { isRepository } from "./files.ts";
import type { Repo } from "./repo.ts";
import { gitlinksIn, replaceFiles, snapshot } from "./snapshot.ts";

/** In the clone of a submodule: its files when the run started. */
export const SUBMODULE_BASE = "refs/fabro/base";

/** In the clone of a submodule: its files as they were beside a commit of the outermost repository. */
const besideRef = (commit: string): string => `refs/fabro/beside/${commit}`;

async function fetch(into: Repo, from: Repo, refspecs: readonly string[]): Promise<void> {
  await into.text(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", from.directory, ...refspecs]);
}

/** The tips of what was committed in a nested repository, and is held neither by a remote nor by `other`. */
export async function commitsOnlyIn(repo: Repo, other: Repo): Promise<string[]> {
  const list = async (where: Repo, ...args: string[]): Promise<string[]> =>
    (await where.text(["rev-list", "--ignore-missing", ...args, "--"])).split("\n").filter(Boolean);
  const tips = ["HEAD", "--branches", "refs/stash"];
  const own = new Set(await list(repo, ...tips, "--not", "--remotes", SUBMODULE_BASE));
  const found: string[] = [];
  for (const sha of own.size > 0 ? await list(repo, "--no-walk", ...tips) : []) {
    if (!own.has(sha)) continue;
    const isThere = isRepository(other.directory) && (await other.resolve(`${sha}^{commit}`));
    if (!isThere || (await list(other, "-1", sha, "--not", "--all")).length > 0) found.push(sha);
  }
  return found;
}

/** The run's branch refers to these commits, so they have to outlive the clone that they were made in. */
export async function keepCommits(clone: Repo, original: Repo): Promise<void> {
  const refspecs = (await commitsOnlyIn(clone, original)).map((sha) => `${sha}:refs/fabro/kept/${sha}`);
  if (refspecs.length > 0) await fetch(original, clone, refspecs);
}

/** A commit holds no file of a submodule. This stores those of `source` in `target`'s clones, for `restoreSubmodules`. */
export async function storeSubmodules(
  source: Repo,
  target: Repo,
  commit: string,
  ref = besideRef(commit),
): Promise<void> {
  for (const { path } of await gitlinksIn(source, commit)) {
    const [from, to] = [source.at(join(source.directory, path)), target.at(join(target.directory, path))];
    if (!isRepository(from.directory) || !isRepository(to.directory)) continue;
    const files = await snapshot(from, "fabro: the uncommitted files");
    await from.text(["update-ref", ref, files]);
    await fetch(to, from, [`+${ref}:${ref}`]);
    await storeSubmodules(from, to, files, ref);
  }
}

export async function restoreSubmodules(target: Repo, commit: string, ref = besideRef(commit)): Promise<void> {
  for (const { path, sha } of await gitlinksIn(target, commit)) {
    const clone = target.at(join(target.directory, path));
    const files = isRepository(clone.directory) ? await clone.resolve(ref) : undefined;
    if (!files) continue;
    await replaceFiles(clone, files);
    if (sha !== (await clone.resolve("HEAD"))) await clone.text(["update-ref", "--no-deref", "HEAD", sha]);
    await clone.text(["reset", "--quiet"]);
    await restoreSubmodules(clone, files, ref);
  }
}
