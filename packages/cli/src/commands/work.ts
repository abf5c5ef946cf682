import { existsSync } from "node:fs";
import { nameOf } from "@fabro/format";
import type { FileOutcome, Note, Work } from "@fabro/git";
import { applyWork, diffOf, isApplied, notesOnWork, undoApply, workOf, workspaceOf } from "@fabro/git";
import { FabroError, isFinished, plural, type RunSummary, shortId } from "@fabro/protocol";
import { findRun, namedServer, type Purpose } from "../connection/connect.ts";
import { type GlobalOptions, plain, printEither, printJson, printProgress } from "../output.ts";

/** Like `findRun`, for commands that read a run's files directly and so need them on this machine. */
async function findRunHere(selector: string, purpose: Purpose): ReturnType<typeof findRun> {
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

function checkForkHasFiles(run: RunSummary): void {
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

export async function apply(selector: string, options: GlobalOptions & { undo?: boolean }): Promise<void> {
  const { client, run } = await findRunHere(selector, "change_files");
  const { run_id, repository_root: root } = run;
  const print = (changes: readonly FileOutcome[], heading: string): void => {
    const lines = changes.map(({ change, from, path }) => `  ${change.padEnd(7)}  ${from ? `${from} -> ` : ""}${path}`);
    printEither(options, { run_id, files: changes.map(({ path }) => path), changes }, [heading, ...lines].join("\n"));
  };
  const workspace = workspaceOf(run, process.env);
  if (!workspace) {
    const why = run.dry_run ? "was a dry run" : `worked in ${run.source_directory} itself`;
    return print([], `Nothing to ${options.undo ? "undo" : "apply"}: ${nameOf(run)} ${why}.`);
  }
  if (options.undo) {
    const changes = await undoApply(workspace);
    if (!changes) throw new FabroError("usage", `Nothing to undo: no work of ${nameOf(run)} is applied to ${root}.`);
    return print(changes, `Undid the last apply of ${nameOf(run)} in ${root}:`);
  }
  checkForkHasFiles(run);
  if (!isFinished(run.status))
    printProgress(`note: The run is still ${run.status.kind}, so this is its work so far.`, "yellow");
  const works = await workOf(run, process.env);
  const changes = await applyWork(run, workspace, works).catch(async (error: unknown) => {
    // A note may explain the conflict.
    if (error instanceof FabroError && error.code === "conflict") printNotes(await notesOn(run, works));
    throw error;
  });
  const notes = await notesOn(run, works);
  const nothing = notes.some(({ isUnsaved }) => isUnsaved)
    ? "Nothing more can be applied."
    : `Nothing to apply: ${root} already has all the work of ${nameOf(run)}.`;
  print(changes, changes.length > 0 ? `Applied ${plural(changes.length, "file")} to ${root}, uncommitted:` : nothing);
  if (changes.length > 0 && !options.json) printProgress(`To take it back: fabro apply --undo ${shortId(run_id)}`);
  printNotes(notes);
  if (run.forked_from) await noteIfApplied(client.summary(run.forked_from));
}

/** Applying a linked run does not take out the undone work that an apply of its original brought in. */
async function noteIfApplied(finding: Promise<RunSummary>): Promise<void> {
  // The source run may have been deleted.
  const source = await finding.catch(() => undefined);
  const workspace = source && workspaceOf(source, process.env);
  if (!source || !workspace || !(await isApplied(workspace))) return;
  const cause = `This run was made from ${nameOf(source)}, which you have applied too, so your files also have that run's later work.`;
  const advice = `To be rid of it, undo both applies, this one first, and then apply this run again.`;
  printProgress(`note: ${cause} ${advice}`, "yellow");
}

/** A failure becomes a note, because it should not fail a diff or an apply that has already worked. */
function notesOn(run: RunSummary, works: readonly Work[]): Promise<Note[]> {
  return notesOnWork(run, works).catch((error: Error) => [{ text: error.message, isUnsaved: true }]);
}

function printNotes(notes: readonly Note[]): void {
  for (const { text } of notes) printProgress(`note: ${text}`, "yellow");
}
