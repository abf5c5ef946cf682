import { nameOf } from "@fabro/format";
import { excerpt, type ForkResult, shortId } from "@fabro/protocol";
import { ulid } from "ulid";
import { findRun } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { table } from "../views/table.ts";

type ForkOptions = GlobalOptions & { list?: boolean };

async function forkOrRewind(
  action: "fork" | "rewind",
  selector: string,
  target: string | undefined,
  options: ForkOptions,
): Promise<number> {
  const { client, run } = await findRun(
    selector,
    options.list ? "read" : action === "rewind" ? "change_files" : "change",
  );
  if (options.list) {
    const timeline = await client.request("getTimeline", [run.run_id]);
    const rows = timeline.map(({ ordinal, node_name, visit, run_commit_sha }) => [
      `@${ordinal}`,
      `${node_name}@${visit}`,
      run_commit_sha?.slice(0, 10) ?? "-",
    ]);
    const listing =
      rows.length > 0
        ? table([["TARGET", "AFTER", "COMMIT"], ...rows])
        : `There is no checkpoint in ${nameOf(run)} yet.`;
    printEither(
      options,
      timeline.map(({ checkpoint_seq: _seq, ...entry }) => entry),
      listing,
    );
    return EXIT.ok;
  }
  const body = { target, new_run_id: ulid() };
  const result: ForkResult & { archive_error?: string } = await client.request(`${action}Run`, [run.run_id], { body });
  printEither(
    options,
    action === "rewind" ? { ...result, status: result.archive_error ? 207 : 200 } : result,
    result.new_run_id,
  );
  if (!run.workspace && !run.dry_run)
    printProgress("note: The run worked in place, so the files are as they are now, not as they were then.", "yellow");
  if (result.missing_files.length > 0) {
    const files = excerpt(result.missing_files.join(", "), 400);
    printProgress(
      `note: ${result.target.startsWith("step:") ? "Snapshots leave out ignored files" : "Checkpoints leave out ignored files and files with secrets"}, so the new run lacks the old run's changes to: ${files}`,
      "yellow",
    );
  }
  if (result.archive_error) printProgress(`The old run was not archived: ${result.archive_error}`, "yellow");
  if (!options.json)
    printProgress(
      `The new run starts from ${result.target} of ${nameOf(run)}. Start it with: fabro resume ${shortId(result.new_run_id)}`,
    );
  return EXIT.ok;
}

export function fork(selector: string, target: string | undefined, options: ForkOptions): Promise<number> {
  return forkOrRewind("fork", selector, target, options);
}

export function rewind(selector: string, target: string | undefined, options: ForkOptions): Promise<number> {
  return forkOrRewind("rewind", selector, target, { ...options, list: options.list || target === undefined });
}
