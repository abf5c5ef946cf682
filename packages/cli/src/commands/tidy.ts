import { existsSync, lstatSync, readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Client, runPath } from "@fabro/client/client";
import type { RunSummary } from "@fabro/protocol/api";
import { messageOf } from "@fabro/protocol/errors";
import { shortId, ULID_PATTERN } from "@fabro/protocol/ids";
import { locateHome } from "@fabro/protocol/node/home";
import { isFinished } from "@fabro/protocol/status";
import { plural } from "@fabro/protocol/text";
import { connect, findRun, refuseNamedServer } from "../connect.ts";
import { parseMoment } from "../moments.ts";
import { EXIT, type GlobalOptions, printEither, printJson, printProgress } from "../output.ts";
import { type FilterOptions, runFilter } from "../run-filter.ts";

/** Tries every run, and fails if any did. */
async function forEachRun(
  selectors: string[],
  done: string,
  { json }: GlobalOptions,
  act: (client: Client, runId: string) => Promise<unknown>,
): Promise<number> {
  const ids: string[] = [];
  const errors: { identifier: string; error: string }[] = [];
  for (const identifier of selectors) {
    try {
      const { client, run } = await findRun(identifier, "change");
      await act(client, run.run_id);
      ids.push(run.run_id);
      if (!json) printProgress(shortId(run.run_id));
    } catch (error) {
      errors.push({ identifier, error: messageOf(error) });
      if (!json) printProgress(`error: ${messageOf(error)}`, "red");
    }
  }
  if (json) printJson({ [done]: ids, errors });
  return errors.length > 0 ? EXIT.failure : EXIT.ok;
}

export function archive(selectors: string[], options: GlobalOptions): Promise<number> {
  return forEachRun(selectors, "archived", options, (client, id) => client.call("POST", runPath(id, "archive")));
}

export function unarchive(selectors: string[], options: GlobalOptions): Promise<number> {
  return forEachRun(selectors, "unarchived", options, (client, id) => client.call("POST", runPath(id, "unarchive")));
}

export function rm(selectors: string[], options: GlobalOptions & { force?: boolean }): Promise<number> {
  return forEachRun(selectors, "removed", options, (client, id) =>
    client.call("DELETE", `${runPath(id)}?force=${options.force === true}`),
  );
}

function sizeOf(path: string): number {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats?.isDirectory()
    ? readdirSync(path).reduce((sum, name) => sum + sizeOf(join(path, name)), 0)
    : (stats?.size ?? 0);
}

interface PruneOptions extends GlobalOptions, FilterOptions {
  olderThan?: string;
  orphans?: boolean;
  yes?: boolean;
  force?: boolean;
}

export async function prune(options: PruneOptions): Promise<void> {
  const { workflow, label, before, yes = false, force = false } = options;
  const age = options.olderThan ?? (workflow || label || before ? "0s" : "24h");
  const endedBy = parseMoment("--older-than", age);
  const isWanted = runFilter(options);
  const isOld = (run: RunSummary): boolean =>
    isFinished(run.status) && Date.parse(run.end_time ?? run.created_at) <= endedBy;
  // To another supervisor, every worktree here would look like an orphan.
  if (options.orphans) refuseNamedServer("--orphans");
  const home = locateHome(process.env);
  const client = connect();
  // Listed first, so that the worktree of a run that starts meanwhile cannot look like an orphan.
  const worktrees =
    options.orphans && existsSync(home.worktrees)
      ? readdirSync(home.worktrees).filter((name) => ULID_PATTERN.test(name))
      : [];
  const all = await client.runs();
  const runs: { run_id: string; workflow_name: string; size_bytes: number }[] = [];
  const kept: { run_id: string; reason: string }[] = [];

  for (const { run_id, workflow_name, workspace } of all.filter((run) => isOld(run) && isWanted(run))) {
    const size_bytes = sizeOf(join(home.runs, run_id)) + (workspace ? sizeOf(dirname(workspace.directory)) : 0);
    await client.call("DELETE", `${runPath(run_id)}?force=${force}&dry_run=${!yes}`).then(
      () => runs.push({ run_id, workflow_name, size_bytes }),
      (error: unknown) => kept.push({ run_id, reason: messageOf(error) }),
    );
  }
  for (const run_id of worktrees) {
    const directory = join(home.worktrees, run_id);
    if (all.some((run) => run.run_id === run_id || run.workspace?.directory.startsWith(directory))) continue;
    if (force) runs.push({ run_id, workflow_name: "(orphan)", size_bytes: sizeOf(directory) });
    else
      kept.push({
        run_id,
        reason: `${directory} belongs to no run, so its work cannot be checked. Discard it with --force.`,
      });
    if (force && yes) rmSync(directory, { recursive: true, force: true });
  }

  const total = runs.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
  const amount = `${plural(runs.length, "run")} (${(total / 2 ** 20).toFixed(1)} MiB)`;
  const lines = [
    ...runs.map(({ run_id, workflow_name }) => `${shortId(run_id)}  ${workflow_name}`),
    ...kept.map(({ reason }) => `Kept: ${reason}`),
    yes ? `Deleted ${amount}.` : `This would delete ${amount}. Add --yes to do it.`,
  ];
  const counts = {
    total_count: runs.length,
    total_size_bytes: total,
    deleted_count: yes ? runs.length : 0,
    freed_bytes: yes ? total : 0,
  };
  printEither(options, { dry_run: !yes, runs, kept, ...counts }, lines.join("\n"));
}
