// The part of a snapshot that lets an undo take back commits, branches, stashes and staging.
// As elsewhere, git never opens the run's own git directory: its files are read and written as plain files.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { statOf, withScratch } from "../files.ts";
import { asLines, type Repo } from "../repo.ts";
import { type Edits, withOwnIndex } from "../trees.ts";
import type { ConfinedDirectory } from "../workspace/confined.ts";
import { importObjects } from "../workspace/objects.ts";
import { runGitDirectory, withView } from "../workspace/run-repository.ts";
import { clearLocks, writeIndex } from "../workspace/run-repository-edits.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { withStagedFiles, writeFiles } from "./restore-files.ts";
import { keysThatDiffer, type RepositoryState } from "./step-snapshot.ts";

const SAVED =
  /^(?:HEAD|(?!FETCH)\w+_HEAD|MERGE_\w+|SQUASH_MSG|AUTO_MERGE|BISECT_\w+|packed-refs|config|info|refs|logs|reftable|rebase-\w+|sequencer)$/;
/** Remote-tracking refs record what a remote has, which no undo changes. */
const NOT_SAVED = /^(?:logs\/)?refs\/remotes\/|\.lock$/;

export const NO_REPOSITORY: RepositoryState = { files: new Map() };

/** Without the ctime, which changes whenever fabro hard-links the file to read it. */
function versionOf(pinned: string): string {
  const stats = statOf(pinned);
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;
}

/** Reads one repository's state again and again, and starts git only for what has changed. */
export class RepositoryReader {
  readonly #workspace: Workspace;
  readonly #git: Repo;
  #versions = new Map<string, string>();
  #state = NO_REPOSITORY;

  constructor(workspace: Workspace, git: Repo) {
    this.#workspace = workspace;
    this.#git = git;
  }

  async read(): Promise<RepositoryState> {
    const directory = await runGitDirectory(this.#workspace);
    if (!directory) return NO_REPOSITORY;
    const versions = new Map<string, string>();
    for (const top of [...directory.names().filter((name) => SAVED.test(name)), "objects/info/alternates", "index"])
      directory.eachFile(top, (pinned, path) => NOT_SAVED.test(path) || versions.set(path, versionOf(pinned)));
    const changed = keysThatDiffer(this.#versions, versions);
    if (changed.length === 0) return this.#state;

    const files = new Map([...this.#state.files].filter(([path]) => !changed.includes(path)));
    const fresh = changed.filter((path) => path !== "index" && versions.has(path));
    await withScratch(this.#workspace.privateRoot, async (scratch) => {
      const [indexTree] = await Promise.all([
        changed.includes("index") ? this.#indexTreeOf(directory, scratch) : this.#state.indexTree,
        fresh.length > 0 && this.#keepCommits(directory),
      ]);
      if (changed.includes("index") && versions.has("index") && !indexTree) fresh.push("index");
      for (const [at, path] of fresh.entries()) writeFileSync(join(scratch, `${at}`), directory.read(path) ?? "");
      const input = asLines(fresh.map((_, at) => join(scratch, `${at}`)));
      const blobs = input
        ? await this.#git.lines(["hash-object", "-w", "--no-filters", "--stdin-paths"], { input })
        : [];
      for (const [at, path] of fresh.entries()) files.set(path, blobs[at] ?? "");
      this.#state = { files, indexTree };
      this.#versions = versions;
    });
    return this.#state;
  }

  async #indexTreeOf(directory: ConfinedDirectory, scratch: string): Promise<string | undefined> {
    const index = directory.read("index");
    if (!index) return undefined;
    writeFileSync(join(scratch, "index"), index);
    const git = this.#git.using({ GIT_INDEX_FILE: join(scratch, "index") });
    return (await git.text(["write-tree", "--missing-ok"], { allow: [128] })) || undefined;
  }

  /** Copies the repository's new objects to the store, since a later step may prune them or delete `.git`. */
  async #keepCommits(directory: ConfinedDirectory): Promise<void> {
    const workspace = this.#workspace;
    const { objectFormat } = workspace.sibling(workspace.top).readState();
    // A repository that the run has broken is still worth a snapshot.
    await withView(workspace, directory, objectFormat, async (view, objects) => {
      if (objects.length > 0) await importObjects(workspace.sibling(workspace.top), view, objects);
    }).catch(() => {});
  }
}

/** Takes a repository from one state to another. Safe to repeat. */
export async function restoreRepository(
  workspace: Workspace,
  git: Repo,
  from: RepositoryState,
  to: RepositoryState,
): Promise<void> {
  const paths = keysThatDiffer(from.files, to.files);
  if (paths.length === 0 && from.indexTree === to.indexTree) return;
  const directory = (await runGitDirectory(workspace)) ?? workspace.files.at(".git");
  const edits: Edits = new Map(
    paths.map((path) => {
      const sha = to.files.get(path);
      return [path, sha === undefined ? undefined : { mode: "100644", sha }];
    }),
  );
  clearLocks(directory);
  await withStagedFiles(git, workspace.privateRoot, edits, (staged) => writeFiles(directory, staged, () => true));
  // Git does not take a directory without this one for a repository.
  directory.use("refs", (pinned) => mkdirSync(pinned, { recursive: true }));
  const { indexTree } = to;
  if (!indexTree || indexTree === from.indexTree) return;
  await withOwnIndex(git, undefined, async (own, index) => {
    // Starting from the current index keeps the flags of a sparse checkout.
    if (from.indexTree) writeFileSync(index, directory.read("index") ?? "");
    await own.text(["read-tree", "--reset", indexTree]);
    writeIndex(directory, index);
  });
}

/** The commit that a state's HEAD is at. */
export async function headOf(git: Repo, { files }: RepositoryState): Promise<string | undefined> {
  const read = async (path: string): Promise<string> => {
    const sha = files.get(path);
    return sha === undefined ? "" : git.text(["cat-file", "blob", sha]);
  };
  const head = await read("HEAD");
  const ref = /^ref: (.*)/.exec(head)?.[1];
  const packed = async (): Promise<string | undefined> =>
    (await read("packed-refs")).split("\n").find((line) => line.endsWith(` ${ref}`));
  const line = ref === undefined ? head : (await read(ref)) || (await packed());
  return /^[0-9a-f]{40,64}/.exec(line ?? "")?.[0];
}
