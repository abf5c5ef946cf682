import { existsSync } from "node:fs";
import { nameOf } from "@fabro/format";
import type { Note, Work } from "@fabro/git";
import { diffOf, notesOnWork, workOf } from "@fabro/git";
import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { findRun, namedServer, type Purpose } from "../connection/connect.ts";
import { type GlobalOptions, plain, printEither, printJson, printProgress } from "../output.ts";

/** Like `findRun`, for commands that read a run's files directly and so need them on this machine. */
export async function findRunHere(selector: string, purpose: Purpose): ReturnType<typeof findRun> {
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

type DiffOptions = GlobalOptions & { stat?: boolean; step?: number };

/** A pipe gets the raw bytes, so that `git apply` accepts them. */
function printPatch(patch: Buffer): void {
  process.stdout.write(process.stdout.isTTY ? plain(patch.toString()) : patch);
}

async function diffStep(selector: string, { step, stat, json }: DiffOptions): Promise<void> {
  const { client, run } = await findRun(selector, "read");
  const patch = Buffer.from(await client.download("getStepDiff", [run.run_id, `${step}`], { stat }));
  if (json) printJson({ run_id: run.run_id, step, diff: patch.toString() });
  else if (patch.length > 0) printPatch(patch);
  else printProgress(`There is no change to show for step ${step} of ${nameOf(run)}.`);
}

export function checkForkHasFiles(run: RunSummary): void {
  if (!run.is_from_step || run.workspace_ready) return;
  const cause = `${nameOf(run)} starts from a step, and gets that step's files only when it starts.`;
  const command = run.status.kind === "paused" ? "unpause" : "resume";
  throw new FabroError("no_workspace", `${cause} Start it with: fabro ${command} ${shortId(run.run_id)}`);
}

export async function diff(selector: string, options: DiffOptions): Promise<void> {
  if (options.step !== undefined) return diffStep(selector, options);
  const { run } = await findRunHere(selector, "read");
  checkForkHasFiles(run);
  const works = await workOf(run, process.env);
  const patch = await diffOf(works, options.stat ? ["--stat"] : undefined);
  const notes = await notesOn(run, works);
  if (options.json) printJson({ run_id: run.run_id, diff: patch.toString() });
  else if (patch.length > 0) printPatch(patch);
  else if (!notes.some(({ isUnsaved }) => isUnsaved)) printProgress(`No file has changed in ${nameOf(run)}.`);
  printNotes(notes);
}

/** A failure becomes a note, because it should not fail a diff or an apply that has already worked. */
export function notesOn(run: RunSummary, works: readonly Work[]): Promise<Note[]> {
  return notesOnWork(run, works).catch((error: Error) => [{ text: error.message, isUnsaved: true }]);
}

export function printNotes(notes: readonly Note[]): void {
  for (const { text } of notes) printProgress(`note: ${text}`, "yellow");
}
