import { mkdirSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { isRepository } from "@fabro/git/files";
import { leftoversOf } from "@fabro/git/leftovers";
import type { Repo } from "@fabro/git/repo";
import { replaceFiles, snapshot, treeOf } from "@fabro/git/snapshot";
import { restoreSubmodules, storeSubmodules } from "@fabro/git/submodules";
import { workIn } from "@fabro/git/work";
import { branchesDirectory, createWorktree, DEFAULT_COPY, removeWorktree } from "@fabro/git/worktree";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import { notice } from "@fabro/protocol/drafts";
import { messageOf } from "@fabro/protocol/errors";
import { excerpt } from "@fabro/protocol/text";
import type { JoinedBranch } from "../lane.ts";
import { RunFailure } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { repoAt } from "../workspace.ts";

const RANKS = ["succeeded", "partially_succeeded", "failed", "skipped"];

/** The best outcome, then the first edge. */
export function bestOf(branches: readonly JoinedBranch[]): JoinedBranch | undefined {
  return branches.toSorted((a, b) => RANKS.indexOf(a.status) - RANKS.indexOf(b.status))[0];
}

/** The git side of branches that each have a worktree. Every step waits for the journal, and can be done again. */
export class Isolation {
  readonly #stage: StageContext;
  readonly #parent: Repo;
  readonly #directory: string;

  /** Only a run that has a worktree of its own can give its branches any. */
  static of(stage: StageContext): Isolation | undefined {
    const { workspace } = stage.run.spec;
    return workspace && new Isolation(stage, workspace.directory);
  }

  private constructor(stage: StageContext, workspaceDirectory: string) {
    this.#stage = stage;
    this.#parent = repoAt(stage.run, stage.lane.directory ?? workspaceDirectory);
    this.#directory = branchesDirectory(workspaceDirectory);
  }

  /** The parent's files, for the branches to start from. */
  snapshot(): Promise<string> {
    const { run, progress } = this.#stage;
    return this.#step(() =>
      snapshot(this.#parent, `fabro(${run.runId}): ${progress.id}`, run.spec.settings.git_author),
    );
  }

  /** A branch's files, as a commit that `adopt` takes even after the worktree is gone. */
  capture(index: number): Promise<string> {
    const { run, progress } = this.#stage;
    const branch = this.#branch(index);
    // The commit also stands for the submodules' files, so no two branches may have the same.
    const message = `fabro(${run.runId}): ${progress.id}, branch ${basename(branch.directory)}`;
    return this.#step(async () => {
      const [tree, head] = await Promise.all([treeOf(branch), branch.resolve("HEAD")]);
      const commit = await branch.commit(tree, head, message, run.spec.settings.git_author);
      await storeSubmodules(branch, this.#parent, commit);
      return commit;
    });
  }

  create(index: number, commit: string): Promise<string> {
    const { run } = this.#stage;
    const { directory } = this.#branch(index);
    return this.#step(async () => {
      await createWorktree(this.#parent, { directory, commit, copy: run.spec.settings.workspace_copy ?? DEFAULT_COPY });
      mkdirSync(workingDirectoryOf(run.spec, directory), { recursive: true });
      return directory;
    });
  }

  /** The worktree of a branch that may be chosen stays, with a notice, if it has work that `adopt` cannot bring. */
  remove(index: number, mayBeChosen: boolean): Promise<void> {
    const branch = this.#branch(index);
    return this.#step(async () => {
      const left = mayBeChosen && isRepository(branch.directory) ? await this.#leftoversOf(branch) : [];
      if (left.length === 0) return removeWorktree(this.#parent, branch.directory);
      const message = `Not all of a branch's work can be brought over: ${excerpt(left.join(", "), 400)}. Copy what you need from ${branch.directory}.`;
      this.#stage.reporter.emit(notice("warn", "branch_work_left", message));
    });
  }

  /** Makes the parent's files those of a branch. */
  adopt(commit: string): Promise<void> {
    return this.#step(async () => {
      await replaceFiles(this.#parent, commit);
      await restoreSubmodules(this.#parent, commit);
    });
  }

  #branch(index: number): Repo {
    return this.#parent.at(join(this.#directory, `${this.#stage.progress.index}-${index}`));
  }

  #leftoversOf(branch: Repo): Promise<string[]> {
    const { run, progress } = this.#stage;
    const start = relative(branch.directory, workingDirectoryOf(run.spec, branch.directory));
    // A worktree that git cannot read, as after a removal that was killed, is no reason to fail the run.
    return workIn(branch, progress.fanOut?.baseSha ?? "HEAD")
      .then((works) => leftoversOf(works, this.#parent.directory, start))
      .then(
        (leftovers) => [...new Set(leftovers.map(({ path }) => path))],
        (error: unknown) => [messageOf(error)],
      );
  }

  async #step<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.#stage.reporter.synced();
    return work().catch((error: unknown) =>
      Promise.reject(new RunFailure(`The worktrees of "${this.#stage.node.id}" failed: ${messageOf(error)}`)),
    );
  }
}
