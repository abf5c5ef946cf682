import { existsSync, lstatSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { RunSummary } from "@fabro/protocol";
import { excerpt, formatDuration, isFinished, messageOf, plural, shortId, ULID_PATTERN } from "@fabro/protocol";
import { locateHome, removeTree } from "@fabro/system";
import { connect, namedServer, refuseNamedServer } from "../connection/connect.ts";
import { type FilterOptions, runFilter } from "../input/run-filter.ts";
import { parseTime } from "../input/time-option.ts";
import { type GlobalOptions, printEither } from "../output.ts";
import { table } from "../views/table.ts";
import { findContainers, orphansAmong } from "./prune-containers.ts";

interface PruneOptions extends GlobalOptions, FilterOptions {
  olderThan?: string;
  orphans?: boolean;
  yes?: boolean;
  force?: boolean;
}

interface Listed {
  run_id: string;
  workflow_name: string;
  goal: string;
  ended_at: string;
  size_bytes: number;
}

/** Skips files with another hard link, such as the user's git objects, since deleting them frees no space. */
function sizeOf(path: string): number {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return readdirSync(path).reduce((sum, name) => sum + sizeOf(join(path, name)), 0);
  return stats?.nlink === 1 ? stats.size : 0;
}

const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

function tableOf(runs: readonly Listed[]): string[] {
  const rows = runs.map(({ run_id, workflow_name, goal, ended_at, size_bytes }) => {
    const age = Date.now() - Date.parse(ended_at);
    const days = Math.floor(age / 86_400_000);
    return [
      shortId(run_id),
      workflow_name,
      days > 1 ? `${days}d` : formatDuration(age),
      mebibytes(size_bytes),
      excerpt(goal, 60),
    ];
  });
  return rows.length > 0 ? [table([["RUN", "WORKFLOW", "AGE", "SIZE", "GOAL"], ...rows])] : [];
}

export async function prune(options: PruneOptions): Promise<void> {
  const { workflow, label, before, yes = false, force = false } = options;
  const age = options.olderThan ?? (workflow || label || before ? "0s" : "24h");
  const endedBy = parseTime("--older-than", age);
  const isWanted = runFilter(options);
  const endOf = (run: RunSummary): string => run.end_time ?? run.created_at;
  const isOld = (run: RunSummary): boolean => isFinished(run.status) && Date.parse(endOf(run)) <= endedBy;
  // A supervisor named with --server does not know this home's runs, so every workspace would look orphaned.
  if (options.orphans) refuseNamedServer("--orphans");
  const home = locateHome(process.env);
  const client = connect();
  // List workspaces before runs, so that the workspace of a run that starts in between does not look orphaned.
  const workspaces =
    options.orphans && existsSync(home.worktrees)
      ? readdirSync(home.worktrees).filter((name) => ULID_PATTERN.test(name))
      : [];
  const containers = namedServer() ? [] : await findContainers(home);
  const all = await client.runs();
  const runs: Listed[] = [];
  const kept: (Listed & { reason: string })[] = [];
  let freedCopies = 0;

  for (const run of all.filter((run) => isOld(run) && isWanted(run))) {
    const { run_id, workflow_name, goal, workspace } = run;
    // A workspace shared by several runs counts toward the size of the newest.
    const isNewest = all.find((other) => other.workspace?.directory === workspace?.directory) === run;
    const size = (): number =>
      sizeOf(join(home.runs, run_id)) + (workspace && isNewest ? sizeOf(dirname(workspace.directory)) : 0);
    const listed = { run_id, workflow_name, goal, ended_at: endOf(run), size_bytes: size() };
    const reason = await client
      .request("deleteRun", [run_id], { query: { force, dry_run: !yes } })
      .then(() => undefined, messageOf);
    if (reason === undefined) {
      runs.push(listed);
      continue;
    }
    // A failure is ignored, since `reason` already says why the run cannot be cleaned up.
    if (yes) await client.request("freeRunCopies", [run_id]).catch(() => {});
    const size_bytes = yes ? size() : listed.size_bytes;
    freedCopies += Math.max(0, listed.size_bytes - size_bytes);
    kept.push({ ...listed, size_bytes, reason });
  }
  for (const run_id of workspaces) {
    const directory = join(home.worktrees, run_id);
    if (
      !existsSync(directory) ||
      all.some((run) => run.run_id === run_id || run.workspace?.directory.startsWith(directory))
    )
      continue;
    const listed = {
      run_id,
      workflow_name: "(orphan)",
      goal: "",
      ended_at: lstatSync(directory).mtime.toISOString(),
      size_bytes: sizeOf(directory),
    };
    if (force) runs.push(listed);
    else
      kept.push({
        ...listed,
        reason: `${directory} belongs to no run, so its work cannot be checked. Discard it with --force.`,
      });
    if (force && yes) await removeTree(directory);
  }

  const remaining = all.filter((run) => !runs.some(({ run_id }) => run_id === run.run_id));
  const orphans = orphansAmong(containers, remaining);
  if (yes) for (const { remove } of orphans) await remove();

  const total = runs.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
  const amount = `${plural(runs.length, "run")} (${mebibytes(total)})`;
  const copies = "copied files, such as node_modules, that the kept runs did not change";
  const lines = [
    ...tableOf(runs),
    ...(kept.length > 0 ? ["Kept:", ...tableOf(kept), ...kept.map(({ reason }) => reason)] : []),
    ...orphans.map(({ name }) => `${yes ? "Removed" : "This would remove"} the container ${name}.`),
    yes
      ? `Deleted ${amount}.${freedCopies > 0 ? ` Freed ${mebibytes(freedCopies)} of ${copies}.` : ""}`
      : `This would delete ${amount}${kept.length > 0 ? `, and free the ${copies}` : ""}. Add --yes to do it.`,
  ];
  const counts = {
    total_count: runs.length,
    total_size_bytes: total,
    deleted_count: yes ? runs.length : 0,
    freed_bytes: yes ? total + freedCopies : 0,
  };
  printEither(
    options,
    { dry_run: !yes, runs, kept, containers: orphans.map(({ name }) => name), ...counts },
    lines.join("\n"),
  );
}
