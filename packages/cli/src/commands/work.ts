import { existsSync } from "node:fs";
import { applyWork } from "@fabro/git/apply";
import { workOutsideDiff } from "@fabro/git/unsaved";
import { diffOf, workOf } from "@fabro/git/work";
import { FabroError } from "@fabro/protocol/errors";
import { isFinished } from "@fabro/protocol/status";
import { plural } from "@fabro/protocol/text";
import { nameOf } from "@fabro/protocol/words/names";
import { findRun, namedServer } from "../connect.ts";
import { type GlobalOptions, plain, printEither, printJson, printProgress } from "../output.ts";

/** These commands work on a run's files themselves. */
async function findRunHere(selector: string, purpose: "read" | "change"): ReturnType<typeof findRun> {
  const found = await findRun(selector, purpose);
  const directory = found.run.workspace?.directory ?? found.run.source_directory;
  if (namedServer() && !existsSync(directory))
    throw new FabroError(
      "no_workspace",
      `${directory} is not on this machine. Run this command where the supervisor is.`,
    );
  return found;
}

export async function path(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRunHere(selector, "read");
  const { run_id, workspace, status } = run;
  // `cd $(fabro path last)` straight after `run -d` should work.
  if (workspace && !run.workspace_ready && (status.kind === "starting" || status.kind === "running")) {
    for await (const { event } of client.follow(run_id, { sinceSeq: run.last_seq + 1 }))
      if (event === "workspace.ready") break;
  }
  const directory = workspace?.directory ?? run.source_directory;
  if (!existsSync(directory)) {
    const why = run.workspace_ready
      ? `has been deleted. Its commits are on ${workspace?.branch}`
      : "is made when the run starts";
    throw new FabroError("no_workspace", `The workspace of ${nameOf(run)}, ${directory}, ${why}.`);
  }
  printEither(options, { run_id, path: directory, branch: workspace?.branch ?? null }, directory);
}

export async function diff(selector: string, options: GlobalOptions & { stat?: boolean }): Promise<void> {
  const { run } = await findRunHere(selector, "read");
  const works = await workOf(run, process.env);
  const patch = await diffOf(works, options.stat ? ["--stat"] : undefined);
  // The patch is worth having even when the checkout cannot be read.
  const notes = await workOutsideDiff(run, works).catch((error: Error) => [error.message]);
  if (options.json) printJson({ run_id: run.run_id, diff: patch.toString() });
  // A pipe gets the bytes as they are, so that `git apply` takes them.
  else if (patch.length > 0) process.stdout.write(process.stdout.isTTY ? plain(patch.toString()) : patch);
  else if (notes.length === 0) printProgress(`No file has changed in ${nameOf(run)}.`);
  printNotes(notes);
}

export async function apply(selector: string, options: GlobalOptions): Promise<void> {
  const { run } = await findRunHere(selector, "change");
  const { run_id, workspace, repository_root: root } = run;
  if (!workspace) {
    const why = run.dry_run ? "was a dry run" : `worked in ${run.source_directory} itself`;
    return printEither(options, { run_id, files: [] }, `Nothing to apply: ${nameOf(run)} ${why}.`);
  }
  if (!isFinished(run.status))
    printProgress(`note: The run is still ${run.status.kind}, so this is its work so far.`, "yellow");
  const works = await workOf(run, process.env);
  const files = await applyWork(run, works);
  const notes = await workOutsideDiff(run, works);
  const done = [
    `Applied ${plural(files.length, "file")} to ${root}, uncommitted:`,
    ...files.map((file) => `  ${file}`),
  ].join("\n");
  const nothing =
    notes.length > 0 ? "Nothing was applied." : `Nothing to apply: ${root} already has all the work of ${nameOf(run)}.`;
  printEither(options, { run_id, files }, files.length > 0 ? done : nothing);
  printNotes(notes);
}

function printNotes(notes: readonly string[]): void {
  for (const note of notes) printProgress(`note: ${note}`, "yellow");
}
