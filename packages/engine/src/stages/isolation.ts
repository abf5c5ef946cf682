import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { branchesDirectory } from "@fabro/git/apply";
import type { Repo } from "@fabro/git/repo";
import { replaceFiles, snapshot } from "@fabro/git/snapshot";
import { createWorktree, DEFAULT_COPY, removeWorktree } from "@fabro/git/worktree";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import { messageOf } from "@fabro/protocol/errors";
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

  snapshot(directory = this.#parent.directory): Promise<string> {
    const { run, progress } = this.#stage;
    return this.#step(() =>
      snapshot(this.#parent.at(directory), `fabro(${run.runId}): ${progress.id}`, run.spec.settings.git_author),
    );
  }

  create(index: number, commit: string): Promise<string> {
    const { run, progress } = this.#stage;
    const directory = join(this.#directory, `${progress.index}-${index}`);
    return this.#step(async () => {
      await createWorktree(this.#parent, { directory, commit, copy: run.spec.settings.workspace_copy ?? DEFAULT_COPY });
      mkdirSync(workingDirectoryOf(run.spec, directory), { recursive: true });
      return directory;
    });
  }

  remove(index: number): Promise<void> {
    return this.#step(() =>
      removeWorktree(this.#parent, join(this.#directory, `${this.#stage.progress.index}-${index}`)),
    );
  }

  /** Makes the parent's files those of a branch. */
  adopt(commit: string): Promise<void> {
    return this.#step(() => replaceFiles(this.#parent, commit));
  }

  async #step<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.#stage.reporter.synced();
    return work().catch((error: unknown) =>
      Promise.reject(new RunFailure(`The worktrees of "${this.#stage.node.id}" failed: ${messageOf(error)}`)),
    );
  }
}
