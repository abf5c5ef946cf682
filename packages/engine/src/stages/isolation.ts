import { mkdirSync } from "node:fs";
import { basename, relative } from "node:path";
import {
  adoptBranch,
  Copier,
  captureBranch,
  commitWorkspace,
  createWorkspace,
  leftoversOf,
  moveRefsToParent,
  publishBranch,
  removeIsolatedBranch,
  type Workspace,
  workIn,
} from "@fabro/git";
import { excerpt, messageOf, notice, shortId, workingDirectoryOf } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import { RunFailure } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import type { JoinedBranch } from "../state/lane.ts";
import { closeRecorders, saveRemotely } from "../undo/recorders.ts";
import {
  helperEnvironment,
  restoreInheritedSteps,
  workspaceOf,
  workspaceOptionsOf,
} from "../workspace/open-workspace.ts";
import { loadSecrets, secretsReady } from "../workspace/secrets.ts";

const RANKS = ["succeeded", "partially_succeeded", "failed", "skipped"];

/** The branch with the best outcome. Ties go to the earliest edge. */
export function bestOf(branches: readonly JoinedBranch[]): JoinedBranch | undefined {
  return branches.toSorted((a, b) => RANKS.indexOf(a.status) - RANKS.indexOf(b.status))[0];
}

/** Git operations for branches that each have a working tree. Each waits for the journal and is safe to repeat. */
export class Isolation {
  readonly #stage: StageContext;
  readonly #parent: Workspace;

  /** Undefined for a run that works in place, which cannot isolate its branches. */
  static of(stage: StageContext): Isolation | undefined {
    const parent = workspaceOf(stage.run, stage.lane.directory);
    return parent && new Isolation(stage, parent);
  }

  private constructor(stage: StageContext, parent: Workspace) {
    this.#stage = stage;
    this.#parent = parent;
  }

  /** The parent's files, for the branches to start from. */
  snapshot(): Promise<string> {
    const { run, progress } = this.#stage;
    return this.#step(async () => {
      const commit = await commitWorkspace(
        this.#parent,
        `fabro(${run.runId}): ${progress.id}`,
        run.spec.settings.git_author,
      );
      await this.#saveParent([commit]);
      return commit;
    });
  }

  /** A branch's files, as a commit that `adopt` takes even after its working tree is gone. */
  capture(index: number): Promise<string> {
    const { run, progress } = this.#stage;
    const branch = this.#branch(index);
    // Submodule files are looked up by this commit, so the message makes it unique to the branch.
    const message = `fabro(${run.runId}): ${progress.id}, branch ${basename(branch.directory)}`;
    return this.#step(async () => {
      const commit = await captureBranch(branch, message, run.spec.settings.git_author);
      await saveRemotely(run, { directory: branch.directory });
      return commit;
    });
  }

  create(index: number, commit: string, isInherited = false): Promise<string> {
    const { run, signal } = this.#stage;
    const [branch, parent] = [this.#branch(index), this.#parent];
    return this.#step(async () => {
      await untilAborted(run.copies.ready(), signal);
      await closeRecorders(run, [basename(branch.directory)]);
      await removeIsolatedBranch(branch);
      await createWorkspace(branch, { ...workspaceOptionsOf(run), base: commit, commit, parent });
      if (isInherited) await restoreInheritedSteps(run, branch, basename(branch.directory));
      await new Copier(branch.copyPlace(parent.directory), { env: helperEnvironment(run), signal }).start().ready();
      mkdirSync(workingDirectoryOf(run.spec, branch.directory), { recursive: true });
      await saveRemotely(run, { directory: branch.directory });
      return branch.directory;
    });
  }

  /** Keeps the working tree, with a notice, if the branch may be chosen and has work that `adopt` cannot copy. */
  remove(index: number, mayBeChosen: boolean): Promise<void> {
    const branch = this.#branch(index);
    return this.#step(async () => {
      await closeRecorders(this.#stage.run, [basename(branch.directory)]);
      if (branch.hasState) await moveRefsToParent(branch, this.#parent);
      const left = mayBeChosen && branch.hasState ? await this.#leftoversOf(branch) : [];
      if (left.length === 0) return removeIsolatedBranch(branch).then(() => this.#saveParent());
      const { remote, runId } = this.#stage.run;
      const step = remote
        ? `Once the run has ended, see where it is with: fabro diff ${shortId(runId)}`
        : `Copy what you need from ${branch.directory}.`;
      const message = `fabro kept a parallel branch's files, because some of its work cannot be brought over: ${excerpt(left.join(", "), 400)}. ${step}`;
      this.#stage.reporter.emit(notice("warn", "branch_work_left", message));
    });
  }

  /** Replaces the parent's files with those of a captured branch. */
  adopt(commit: string): Promise<void> {
    return this.#step(() => adoptBranch(this.#parent, commit).then(() => this.#saveParent()));
  }

  /** Keeps each captured branch in the user's repository, and says where. */
  async publish(base: string, branches: readonly JoinedBranch[]): Promise<void> {
    const { run, progress, reporter } = this.#stage;
    loadSecrets(run);
    await secretsReady(run);
    const refs: string[] = [];
    for (const { id, index, head_sha: commit } of branches) {
      const name = `${progress.id}/${index + 1}-${id}`;
      if (commit)
        refs.push(
          await this.#step(() => publishBranch(this.#parent, { name, base, commit }, run.redactor.guardedValues)),
        );
    }
    await this.#saveParent();
    const message = `Only one branch's files stay in the workspace. Until the run is removed, each branch's work is a commit in your repository, which git show or git cherry-pick takes: ${excerpt(refs.join(", "), 2000)}`;
    if (refs.length > 1) reporter.emit(notice("info", "branches_kept", message));
  }

  /** What a captured branch changed. */
  diff(base: string, commit: string): Promise<string> {
    return this.#step(() =>
      this.#parent.history.text(["diff-tree", "-r", "--patch-with-stat", "--find-renames", base, commit]),
    );
  }

  #saveParent(commits?: readonly string[]): Promise<void> {
    return saveRemotely(this.#stage.run, { directory: this.#stage.lane.directory, commits });
  }

  #branch(index: number): Workspace {
    return this.#parent.isolatedBranch(`${this.#stage.progress.index}-${index}`);
  }

  #leftoversOf(branch: Workspace): Promise<string[]> {
    const start = relative(branch.directory, workingDirectoryOf(this.#stage.run.spec, branch.directory));
    // A working tree that git cannot read is no reason to fail the run.
    return workIn(branch)
      .then((works) => leftoversOf(works, start, this.#parent))
      .then(
        (leftovers) => [...new Set(leftovers.map(({ path }) => path))],
        (error: unknown) => [messageOf(error)],
      );
  }

  async #step<Result>(work: () => Promise<Result>): Promise<Result> {
    const { reporter, signal, node } = this.#stage;
    await reporter.synced();
    return work().catch((error: unknown) => {
      signal.throwIfAborted();
      throw new RunFailure(`The working trees of "${node.id}" failed: ${messageOf(error)}`);
    });
  }
}
