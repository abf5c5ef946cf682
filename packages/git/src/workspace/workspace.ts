// A run's directory, `worktrees/<id>/`, holds:
//   <name>/           the workspace, with a repository that is the run's to change
//   .branches/<n>/    the same for each isolated branch
//   .fabro-git/       out of the run's reach: the object store, and a private git directory for each working tree
//   .environments/    copies of virtual environments that lie outside the checkout
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import type { WorkBase } from "../base/work-base.ts";
import { type CopyPlace, copiedPaths } from "../copies/manifest.ts";
import { readIfExists, writeAtomic } from "../files.ts";
import { Repo, type Variables } from "../repo.ts";
import type { Entry } from "../trees.ts";
import { ConfinedDirectory } from "./confined.ts";

/** What fabro remembers of one working tree. Only the run's worker changes it. */
export interface WorkspaceState {
  objectFormat: string;
  /** Where the user's Git LFS files are, if Git LFS is set up. */
  lfs?: string;
  /** The commit whose files the user gave the run. */
  base: string;
  /** The user's uncommitted files that `base` lacks, since they hold a secret. */
  secretFiles?: [path: string, entry: Entry][];
  /** Oldest first. It starts with the commit that the working tree was made from. */
  checkpoints: string[];
  /** The run's HEAD when the last checkpoint was made. */
  lastHead?: string;
  /** For each checkpoint, the base to diff it against. */
  workBases: Record<string, WorkBase>;
  /** Every commit that a ref of the user's has pointed to. These and their ancestors are not the run's work... */
  userCommits: string[];
  /** ...except for these, which the user may have merged since. */
  runCommits: string[];
  /** For each of `userCommits` that a refresh brought: the last checkpoint at that time. */
  seenAfter?: Record<string, string>;
  /** The user's refs and settings, as they were last given to the run. */
  refs: Record<string, string>;
  config: Record<string, string[]>;
  /** The files that the run staged itself, not those only a checkpoint took. They stay tracked even if ignored. */
  addedByRun: string[];
  /** The files that left the run's work when it ignored them. */
  nowIgnored: string[];
  /** Tracked symlinks that fabro redirected: the target that git has, and the target in the workspace. */
  links: Record<string, { tracked: string; actual: string }>;
}

export interface AppliedWork {
  base: string;
  tree: string;
}

const SANDBOX_MARKER = ".sandboxed";

export function isInSandboxedRun(directory: string): boolean {
  const [root] = /^.*?\/worktrees\/[0-9A-Z]{26}(?=\/)/s.exec(directory) ?? [];
  return root !== undefined && existsSync(join(root, SANDBOX_MARKER));
}

/** One working tree of a run: its workspace, an isolated branch, or a submodule in either. */
export class Workspace {
  /** The run's directory. */
  readonly root: string;
  /** The outermost working tree around this one. */
  readonly top: string;
  /** Empty, or the submodule's path and a slash. */
  readonly prefix: string;
  readonly directory: string;
  /** The user's repository that this working tree was made from. */
  readonly checkout: Repo;
  /** The private git directory. */
  readonly gitDirectory: string;
  /** Git on these files, through the private git directory, so with none of the run's settings or hooks. */
  readonly git: Repo;
  readonly files: ConfinedDirectory;
  readonly #topCheckout: Repo;

  static at(directory: string, repositoryRoot: string, env: Variables): Workspace {
    return new Workspace(dirname(directory), directory, "", new Repo(repositoryRoot, env));
  }

  private constructor(root: string, top: string, prefix: string, topCheckout: Repo) {
    this.root = root;
    this.top = top;
    this.prefix = prefix;
    this.#topCheckout = topCheckout;
    const path = prefix.slice(0, -1);
    this.directory = join(top, path);
    this.checkout = topCheckout.at(join(topCheckout.directory, path));
    this.gitDirectory = join(this.privateRoot, this.#keyOf(this.directory));
    this.git = topCheckout.at(this.directory, { GIT_DIR: this.gitDirectory, GIT_WORK_TREE: this.directory });
    this.files = new ConfinedDirectory(top).at(path);
  }

  #keyOf(directory: string): string {
    return createHash("sha256").update(relative(this.root, directory)).digest("hex").slice(0, 12);
  }

  submodule(path: string): Workspace {
    return new Workspace(this.root, this.top, `${this.prefix}${path}/`, this.#topCheckout);
  }

  /** Another outermost working tree of the same run. */
  sibling(directory: string): Workspace {
    return new Workspace(this.root, directory, "", this.#topCheckout);
  }

  isolatedBranch(name: string): Workspace {
    return this.sibling(join(this.root, ".branches", name));
  }

  isolatedBranches(): Workspace[] {
    const branches = join(this.root, ".branches");
    return existsSync(branches) ? readdirSync(branches).map((name) => this.isolatedBranch(name)) : [];
  }

  /** The run's branch, which has the same name in the user's repository. */
  get branch(): string {
    return `fabro/run/${basename(this.root)}`;
  }

  get privateRoot(): string {
    return join(this.root, ".fabro-git");
  }

  /** Hard links to the user's objects, and all that the run's snapshots add. Nothing in it is ever pruned. */
  get store(): string {
    return join(this.privateRoot, "store", "objects");
  }

  /** Git for commands that need only history. It works even if the working tree has been deleted. */
  get history(): Repo {
    return this.checkout.at(this.gitDirectory, { GIT_DIR: this.gitDirectory, GIT_WORK_TREE: this.gitDirectory });
  }

  get index(): string {
    return join(this.gitDirectory, "index");
  }

  /** This file exists if the run has a sandbox. */
  get sandboxMarker(): string {
    return join(this.root, SANDBOX_MARKER);
  }

  get hasState(): boolean {
    return existsSync(join(this.gitDirectory, "state.json"));
  }

  readState(): WorkspaceState {
    return JSON.parse(readFileSync(join(this.gitDirectory, "state.json"), "utf8"));
  }

  /** The states of all the run's working trees. */
  allStates(): WorkspaceState[] {
    return readdirSync(this.privateRoot).flatMap((name) =>
      JSON.parse(readIfExists(join(this.privateRoot, name, "state.json"))?.toString() ?? "[]"),
    );
  }

  lastCheckpoint(): string {
    const { base, checkpoints } = this.readState();
    return checkpoints.at(-1) ?? base;
  }

  updateState(changes: Partial<WorkspaceState>): void {
    writeAtomic(join(this.gitDirectory, "state.json"), JSON.stringify({ ...this.readState(), ...changes }));
  }

  /** The work that `apply` last brought to the checkout. */
  readApplied(): AppliedWork | undefined {
    return JSON.parse(readIfExists(join(this.gitDirectory, "applied.json"))?.toString() ?? "null") ?? undefined;
  }

  writeApplied(work: AppliedWork | undefined): void {
    writeAtomic(join(this.gitDirectory, "applied.json"), JSON.stringify(work ?? null));
  }

  /** The outermost working tree keeps the record of all copies, those in its submodules too. */
  copyPlace(source = this.#topCheckout.directory): CopyPlace {
    const key = this.#keyOf(this.top);
    const [records, outside] = [join(this.privateRoot, `${key}-copies`), join(this.root, ".environments", key)];
    return { checkout: this.#topCheckout.directory, source, target: this.top, records, outside };
  }

  copiedPaths(): string[] {
    return copiedPaths(this.copyPlace().records)
      .filter((path) => path.startsWith(this.prefix))
      .map((path) => path.slice(this.prefix.length));
  }
}
