import { commitCheckpoint } from "@fabro/git";
import { excerpt, MAX_FILES_LISTED, messageOf, notice } from "@fabro/protocol";
import { RunFailure } from "../results.ts";
import { type RunContext, scopeOf } from "../run-context.ts";
import type { StageRecord } from "../state/lane.ts";
import { saveRemotely } from "../undo/recorders.ts";
import { workspaceOf } from "./open-workspace.ts";
import { loadSecrets, secretsReady } from "./secrets.ts";

/** By run, the files with secrets that a notice has already named. */
const named = new WeakMap<RunContext["spec"], Set<string>>();

function warnOfSecretFiles({ spec, reporter }: RunContext, paths: readonly string[]): void {
  const known = named.get(spec) ?? new Set();
  named.set(spec, new Set([...known, ...paths]));
  const fresh = paths.filter((path) => !known.has(path));
  if (fresh.length === 0) return;
  const cause = `These files now contain a secret, so they are left out of the run's branch and any pull request: ${excerpt(fresh.join(", "), 400)}.`;
  reporter.emit(notice("warn", "secret_not_committed", `${cause} fabro diff and fabro apply still include them.`));
}

async function record(run: RunContext, { id, nodeId, result }: StageRecord, partial: boolean): Promise<void> {
  const { runId, spec, state, reporter } = run;
  const { step } = state.trunk;
  const scope = scopeOf(state.trunk, run.graph.node(nodeId), id);
  let commit:
    | { git_commit_sha: string; files_changed: string[]; work_files?: string[]; secret_files?: string[] }
    | undefined;
  const workspace = workspaceOf(run);
  if (workspace && state.hasWorkspace) {
    await reporter.synced();
    try {
      const outcome = result.stopped ? "stopped" : result.status;
      const message = `fabro(${runId}): ${nodeId} (${outcome})\n\nFabro-Run: ${runId}\nFabro-Completed: ${state.checkpoints + 1}\n`;
      loadSecrets(run);
      await secretsReady(run);
      const made = await commitCheckpoint(workspace, message, spec.settings, run.redactor.guardedValues);
      const { sha, workFiles, unfinished, obstacle } = made;
      warnOfSecretFiles(run, made.secretFiles ?? []);
      if (obstacle) {
        const cause = `${workspace.branch} was not updated after "${nodeId}": ${obstacle}.`;
        reporter.emit(
          notice("warn", "branch_not_updated", `${cause} fabro diff and fabro apply still include the changes.`),
        );
      }
      if (unfinished) {
        const cause = `Nothing was committed after "${nodeId}": a git ${unfinished} is unfinished in ${workspace.directory}.`;
        const step = "Finish or abort it so that commits resume. fabro diff and fabro apply still include the changes.";
        reporter.emit(notice("warn", "checkpoint_skipped", `${cause} ${step}`));
      }
      const changed = sha === state.headSha ? [] : await workspace.history.changedPaths(state.headSha ?? sha, sha);
      const secret_files = made.withheld?.length ? made.withheld.slice(0, MAX_FILES_LISTED) : undefined;
      const work_files =
        changed.length > 0 || unfinished || secret_files ? workFiles.slice(0, MAX_FILES_LISTED) : undefined;
      commit = { git_commit_sha: sha, files_changed: changed.slice(0, MAX_FILES_LISTED), work_files, secret_files };
    } catch (error) {
      run.remote?.checkFilesAreThere();
      run.remote?.failure.throwIfAborted();
      reporter.emit({ ...scope, event: "checkpoint.failed", properties: { error: messageOf(error) } });
      throw new RunFailure(`The checkpoint after "${nodeId}" failed: ${messageOf(error)}`);
    }
  }
  if (commit) await saveRemotely(run, { ignored: "results" });
  if (partial && !commit?.files_changed.length && !commit?.secret_files) return;
  const next_node_id = step.at === "entering" ? step.nodeId : undefined;
  const properties = {
    status: result.status,
    current_node: nodeId,
    next_node_id,
    ...commit,
    partial: partial || undefined,
  };
  reporter.emit({ ...scope, event: "checkpoint.completed", properties });
}

/** Checkpoints the trunk's last stage, unless already done. Branches and children share their container's. */
export async function checkpoint(run: RunContext): Promise<void> {
  if (run.state.uncommitted) await record(run, run.state.uncommitted, false);
}

/** At the end of a run, also commits what a stage had done when it was stopped. */
export async function lastCheckpoint(run: RunContext): Promise<void> {
  const { step } = run.state.trunk;
  if (run.remote && !run.remote.isOpen) return;
  await checkpoint(run);
  if (step.at === "routing" && step.finished.result.stopped) await record(run, step.finished, true);
}
