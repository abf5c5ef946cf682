import { dirname, join } from "node:path";
import { isEnvFile } from "@fabro/protocol";
import { secretsInFiles } from "@fabro/system";
import { statOf } from "./files.ts";
import type { Repo } from "./repo.ts";
import { editIndex, GITLINK, updateIndex } from "./trees.ts";

/** Without this setting, git neither reads nor writes a file outside a sparse checkout's patterns. */
export const NOT_SPARSE = ["core.sparseCheckout=false"];

export interface Staging {
  /** The directory whose untracked files are staged. If undefined, only tracked files are. */
  untrackedIn: string | undefined;
  excludeGlobs?: readonly string[];
  /** Given for a run's workspace, and not for the user's checkout. */
  workspace?: {
    /** Copies of the checkout's ignored files. They are never staged, whatever this tree's .gitignore says. */
    copied: readonly string[];
    /** Tracked paths whose entries stay as they are. */
    unchanged: readonly string[];
  };
}

const literal = (path: string): string => `:(literal)${path}`;

/** Stages every file that is neither ignored nor excluded in the index that `repo` has, and returns the tree. */
export async function stageAll(repo: Repo, { untrackedIn, excludeGlobs = [], workspace }: Staging): Promise<string> {
  const options = { config: NOT_SPARSE };
  const listUntracked = async (): Promise<string[]> =>
    untrackedIn === undefined
      ? []
      : repo.list(["ls-files", "-z", "--others", "--exclude-standard", "--", literal(untrackedIn)], options);
  const [entries, untracked] = await Promise.all([
    repo.list(["ls-files", "-z", "-v", "--stage"], options),
    listUntracked(),
  ]);
  const tracked = (start: RegExp): string[] =>
    entries.filter((entry) => start.test(entry)).map((entry) => entry.slice(entry.indexOf("\t") + 1));

  // Clear the two flags that hide edits. A file outside a sparse checkout keeps its flag, or it would look deleted.
  await updateIndex(repo, "--no-assume-unchanged", tracked(/^[hs]/));
  await updateIndex(
    repo,
    "--no-skip-worktree",
    tracked(/^s/i).filter((path) => statOf(join(repo.directory, path))),
  );
  await updateIndex(repo, "--assume-unchanged", workspace?.unchanged ?? []);

  // Git treats a nested repository as a plain directory once the index has an entry inside it.
  const placeholders: string[] = [];
  for (let paths = untracked; ; paths = await listUntracked()) {
    const fresh = (await nestedToOpen(repo, paths, workspace !== undefined)).map((path) => `${path}.fabro-placeholder`);
    if (fresh.every((path) => placeholders.includes(path))) break;
    const sha = await repo.text(["hash-object", "-w", "--stdin"]);
    await editIndex(repo, new Map(fresh.map((path) => [path, { mode: "100644", sha }])));
    placeholders.push(...fresh);
  }

  const exposed = workspace
    ? workspace.copied.filter((path) => untracked.some((other) => `${other}/`.startsWith(`${path}/`)))
    : environmentsAmong(repo, untracked);
  // For a tracked gitlink, `add` would run git inside the submodule and obey whatever settings the run wrote there.
  const links = workspace ? tracked(new RegExp(`^[^sS] ${GITLINK} `)) : [];
  await updateIndex(repo, "--remove", links);
  const excluded = [...exclusions(excludeGlobs), ...[...exposed, ...links].map((path) => `:(exclude,literal)${path}`)];
  // Git exits 1 for a file that it cannot read, once it has added the rest. `unstagedIn` finds such files.
  const add = (flag: string, directory: string): Promise<string> =>
    repo.text(["add", flag, "--ignore-errors", "--", literal(directory), ...excluded], { ...options, allow: [1] });
  if (untrackedIn !== "." && entries.length > 0) await add("--update", ".");
  if (untrackedIn === "." || (untrackedIn && untracked.length > 0)) await add("--all", untrackedIn);
  await updateIndex(repo, "--force-remove", placeholders);
  return repo.text(["write-tree", "--missing-ok"]);
}

/** Untracked paths that are copied but never committed: Python virtual environments, and .env files with a secret. */
export function environmentsAmong({ directory }: Repo, untracked: readonly string[]): string[] {
  return [
    ...untracked.filter((path) => path.endsWith("/pyvenv.cfg")).map(dirname),
    ...untracked.filter((path) => isEnvFile(path) && secretsInFiles([join(directory, path)]).length > 0),
  ];
}

/** After `stageAll`: the paths that are not ignored, yet are missing from its tree or differ from it. */
export function unstagedIn(repo: Repo): Promise<string[]> {
  return repo.list(["ls-files", "-z", "--others", "--modified", "--exclude-standard"], { config: NOT_SPARSE });
}

/**
 * The untracked repositories to stage as plain files: any that a run made, since a gitlink would hold none of its
 * work, and those of the user's that have no commit to link to.
 */
async function nestedToOpen(repo: Repo, untracked: readonly string[], isWorkspace: boolean): Promise<string[]> {
  const found: string[] = [];
  for (const path of untracked.filter((path) => path.endsWith("/")))
    if (isWorkspace || !(await repo.at(join(repo.directory, path)).resolve("HEAD"))) found.push(path);
  return found;
}

export function exclusions(excludeGlobs: readonly string[]): string[] {
  const globs = excludeGlobs
    .map((glob) => glob.replace(/\/$/, ""))
    .map((glob) => (glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`));
  // Git rejects a literal pattern that names an ignored path, so turn the last character into a wildcard class.
  return globs
    .flatMap((glob) => [glob.replace(/[\w.]$/, "[$&]"), `${glob}/**`])
    .map((glob) => `:(exclude,glob)${glob}`);
}
