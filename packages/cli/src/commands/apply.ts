import { relative } from "node:path";
import type { Client } from "@fabro/client";
import { describeConflicts, inertOnGitHub, nameOf } from "@fabro/format";
import type { FileOutcome, RoundPlan, Workspace } from "@fabro/git";
import {
  advanceBranch,
  applyWork,
  commitRound,
  committedRound,
  isApplied,
  needsMessage,
  planLocalCommit,
  undoApply,
  workOf,
  workspaceOf,
} from "@fabro/git";
import {
  type Environment,
  excerpt,
  FabroError,
  isFinished,
  plural,
  Redactor,
  type RunSummary,
  shortId,
} from "@fabro/protocol";
import { entryPathOf, envFilesBelow, isInside, realPathOf, secretsInFiles } from "@fabro/system";
import { namedServer } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { describingCost } from "../views/closing.ts";
import { checkForkHasFiles, findRunHere, notesOn, printNotes } from "./work.ts";

export interface ApplyOptions extends GlobalOptions {
  undo?: boolean;
  "3way"?: boolean;
  commit?: boolean;
}

export async function apply(selector: string, paths: string[], options: ApplyOptions): Promise<number> {
  if (paths.length > 0 && (options.undo || options.commit))
    throw new FabroError(
      "usage",
      `--${options.undo ? "undo" : "commit"} is for all of the run's work, so it takes no PATH.`,
    );
  const { client, run } = await findRunHere(selector, "change_files");
  if (run.group && !options.undo) printProgress(`note: This is attempt ${run.group.attempt} of ${run.group.size}.`);
  return applyRun(client, run, paths, options);
}

/** A path starts from the current directory, as for git. Outside the checkout, it starts from the checkout's top. */
function fromTop(typed: string, root: string): string {
  const [path, top] = [entryPathOf(typed), realPathOf(root)];
  return isInside(path, top) ? relative(top, path) : typed.replace(/\/+$/, "");
}

/** Makes the commits, and leaves the user's branch where it is. Undefined if it has all the work. */
async function commitOf(client: Client, run: RunSummary): Promise<{ plan: RoundPlan; commit: string } | undefined> {
  const { callerEnvironment } = await import("../submit/submission.ts");
  const redactor = new Redactor(process.env as Environment);
  redactor.add(secretsInFiles(envFilesBelow(run.repository_root ?? "")));
  const plan = await planLocalCommit(run, process.env, () => redactor.guardedValues);
  if (!plan.result) return undefined;
  const body = {
    diff: plan.diff,
    subjects: plan.subjects,
    is_later: plan.isLater,
    env: namedServer() ? undefined : callerEnvironment(),
  };
  const { commit_message = "", warning } = needsMessage(plan)
    ? await client.request("describeWork", [run.run_id], { body })
    : {};
  if (warning) printProgress(`warning: ${warning}`, "yellow");
  const cost = await describingCost(client, run.run_id);
  if (cost) printProgress(cost, "dim");
  return { plan, commit: await commitRound(run, process.env, plan, commit_message, inertOnGitHub) };
}

async function undo(run: RunSummary, workspace: Workspace): Promise<FileOutcome[]> {
  const changes = await undoApply(workspace);
  const commit = changes && (await committedRound(workspace))?.commit.slice(0, 12);
  if (commit) printProgress(`note: This undoes the files only. Your branch still has the commit ${commit}.`, "yellow");
  if (changes) return changes;
  throw new FabroError("usage", `Nothing to undo: no work of ${nameOf(run)} is applied to ${run.repository_root}.`);
}

/** Exits 1 if it leaves conflicts, as git does. */
export async function applyRun(
  client: Client,
  run: RunSummary,
  typed: readonly string[],
  options: ApplyOptions,
): Promise<number> {
  const { run_id, repository_root: root } = run;
  const print = (changes: readonly FileOutcome[], heading: string, more?: object): number => {
    const lines = changes.map(({ change, from, path }) => `  ${change.padEnd(7)}  ${from ? `${from} -> ` : ""}${path}`);
    printEither(
      options,
      { run_id, files: changes.map(({ path }) => path), changes, ...more },
      [heading, ...lines].join("\n"),
    );
    return EXIT.ok;
  };
  const workspace = workspaceOf(run, process.env);
  if (!workspace || root === null) {
    const why = run.dry_run ? "was a dry run" : `worked in ${run.source_directory} itself`;
    return print([], `Nothing to ${options.undo ? "undo" : "apply"}: ${nameOf(run)} ${why}.`);
  }
  if (options.undo) return print(await undo(run, workspace), `Undid the last apply of ${nameOf(run)} in ${root}:`);
  checkForkHasFiles(run);
  if (!isFinished(run.status)) {
    if (options.commit)
      throw new FabroError("wrong_run_state", `Only finished work is committed. First: fabro wait ${shortId(run_id)}`);
    printProgress(`note: The run is still ${run.status.kind}, so this is its work so far.`, "yellow");
  }
  if (isFinished(run.status) && run.failed_stages.includes("verify"))
    printProgress("note: This work failed its check.", "yellow");
  const made = options.commit ? await commitOf(client, run) : undefined;
  const works = await workOf(run, process.env);
  const paths = typed.length > 0 ? typed.map((path) => fromTop(path, root)) : undefined;
  const { changes, conflicts, superseded } = await applyWork(run, workspace, works, {
    paths,
    threeWay: options["3way"],
  }).catch(async (error: unknown) => {
    // A note may explain the conflict.
    if (error instanceof FabroError && error.code === "conflict") printNotes(await notesOn(run, works));
    throw error;
  });
  if (made) await advanceBranch(workspace, made.plan, made.commit);
  const branch = made && (await workspace.checkout.branch());

  const notes = await notesOn(run, works);
  const replaced = `You have changed ${excerpt(superseded.join(", "), 300)} since the last apply, and your version stays.`;
  if (superseded.length > 0 && changes.length === 0)
    notes.push({
      text: `${replaced} To have the agent redo its work on your commits: fabro update ${shortId(run_id)}`,
      isUnsaved: true,
    });
  const nothing =
    notes.some(({ isUnsaved }) => isUnsaved) || paths || conflicts.length > 0
      ? "Nothing more can be applied."
      : `Nothing to apply: ${root} already has all the work of ${nameOf(run)}.`;
  const heading = made
    ? `Committed the work to ${root}, as ${made.commit.slice(0, 12)}${changes.length > 0 ? ":" : "."}`
    : changes.length > 0
      ? `Applied ${plural(changes.length, "file")} to ${root}, uncommitted:`
      : nothing;
  print(changes, heading, { commit: made?.commit, branch, conflicts: options["3way"] && conflicts });
  if (conflicts.length > 0 && !options.json)
    printProgress(`Resolve these conflicts:\n${describeConflicts(conflicts)}`, "yellow");
  const back = [
    made && `git reset ${made.plan.parents[0]?.slice(0, 12)}`,
    changes.length > 0 && `fabro apply --undo ${shortId(run_id)}`,
  ].filter(Boolean);
  if (back.length > 0 && !options.json) printProgress(`To take it back: ${back.join(" && ")}`);
  printNotes(notes);
  if (run.forked_from) await noteIfApplied(client.summary(run.forked_from), run);
  return conflicts.length > 0 ? EXIT.failure : EXIT.ok;
}

/** Applying a linked run does not take out the undone work that an apply of its original brought in. */
async function noteIfApplied(finding: Promise<RunSummary>, run: RunSummary): Promise<void> {
  // The source run may have been deleted.
  const source = await finding.catch(() => undefined);
  const workspace = source && workspaceOf(source, process.env);
  if (!source || !workspace || workspace.directory === run.workspace?.directory || !(await isApplied(workspace)))
    return;
  const cause = `This run was made from ${nameOf(source)}, which you have applied too, so your files also have that run's later work.`;
  const advice = `To be rid of it, undo both applies, this one first, and then apply this run again.`;
  printProgress(`note: ${cause} ${advice}`, "yellow");
}
