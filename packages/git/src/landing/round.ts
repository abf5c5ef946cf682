// A round is the work that goes out at one time: in a push to a pull request, or in a commit to the user's branch.
import {
  type ErrorCode,
  excerpt,
  FabroError,
  keepHeadAndTail,
  plural,
  type RunSummary,
  shortId,
} from "@fabro/protocol";
import { checkNoMarkersLeft } from "../conflicts.ts";
import { mergeTrees } from "../merge-trees.ts";
import type { Repo } from "../repo.ts";
import { changesBetween, editTree, filesOfTree } from "../trees.ts";
import { hasChanged, type Work, workOf, workspaceOf } from "../work.ts";
import { SecretFilter } from "../workspace/secret-files.ts";
import { addedLines, parentsFor, startOfWork, workOn } from "./own-work.ts";
import { type Replayed, replay } from "./replay.ts";
import { withStore } from "./shared-objects.ts";

const MAX_LIST_LENGTH = 300;
const MAX_DIFF_BYTES = 60_000;
const MAX_TEMPLATE_BYTES = 8000;
const TEMPLATE = /^(?:\.github\/|docs\/)?pull_request_template(?:\.md|\.txt)?$/i;

/** A round that has gone out. */
export interface Round {
  commit: string;
  /** All of the run's work up to then. The next round is the difference from this. */
  tree: string;
  /** The run's own HEAD then. */
  head?: string;
}

export interface RoundPlan extends Omit<Round, "commit"> {
  parents: string[];
  replayed: Replayed[];
  /** The messages of the agent's commits that could not be replayed. */
  others: string[];
  /** The files after the round. Undefined if it changes nothing. */
  result?: string;
  /** The files that went out, or stayed out, only because the user forced it. */
  forced: string[];
  /** Those of them that stayed out. */
  leftOut?: string[];
  /** How many of the user's commits the work was moved off, since they are not pushed. */
  unpushed: number;
  /** For whoever describes the round. */
  isLater: boolean;
  diff: string;
  subjects: string[];
  template?: string;
}

export interface RoundRequest {
  /** The tip of the branch that the pull request is for, if it is known. */
  target?: string;
  /** The remotes whose commits count as published. One that only a private remote has does not. */
  remotes: readonly string[];
  earlier?: Round;
  /** True, or the files for which the user has forced an earlier round. */
  force: true | readonly string[];
  /** A refusal that the user has seen and overruled. It counts as force only while it is still the whole refusal. */
  overruled?: string;
  /** The known secrets, of which some are recognised only by looking at `text`. */
  secretsIn(text: string): string[];
}

export function listed(paths: readonly string[]): string {
  const all = paths.join(", ");
  return all.length > MAX_LIST_LENGTH ? `${excerpt(all, MAX_LIST_LENGTH)} (${plural(paths.length, "file")})` : all;
}

export async function openWork(
  run: RunSummary,
  env: NodeJS.ProcessEnv,
): Promise<{ work: Work; repo: Repo; submodules: Work[] }> {
  const workspace = workspaceOf(run, env);
  const [work, ...submodules] = workspace ? await workOf(run, env) : [];
  if (!workspace || !work) throw new FabroError("no_workspace", `Run ${shortId(run.run_id)} has no work of its own.`);
  return { work, submodules, repo: await withStore(workspace) };
}

/** `tree` without the changes to files that hold a secret, and those files. */
export async function withoutSecrets(
  repo: Repo,
  run: RunSummary,
  { parent, tree }: { parent: string; tree: string },
  secretsIn: RoundRequest["secretsIn"],
): Promise<{ tree: string; withheld: string[] }> {
  const secrets = secretsIn(await addedLines(repo, parent, tree));
  const edits = await new SecretFilter(repo, secrets, parent).editsFor(tree, parent);
  for (const { path, before } of run.secret_files ? await changesBetween(repo, parent, tree) : [])
    if (run.secret_files?.includes(path)) edits.set(path, before);
  return { tree: await editTree(repo, tree, edits), withheld: [...edits.keys()] };
}

/** Completes a plan from its parents and its result. */
export async function withDetails(
  repo: Repo,
  run: RunSummary,
  work: Work,
  plan: Pick<RoundPlan, "parents" | "tree" | "forced" | "leftOut" | "unpushed"> & { result: string; since?: string },
  secretsIn: RoundRequest["secretsIn"],
): Promise<RoundPlan> {
  const { since, result, ...known } = plan;
  const [tip = "", merged] = plan.parents;
  await checkNoMarkersLeft(run, work);
  const { replayed, others } = await replay(repo, work, { tip: merged ? undefined : tip, since });
  const holdsSecret = (text: string): boolean => secretsIn(text).some((secret) => text.includes(secret));
  const linesIn = async (tree: string): Promise<string[]> => (await addedLines(repo, tip, tree)).split("\n");
  const usersOwn = new Set(replayed.length > 0 ? await linesIn(work.base) : []);
  if (usersOwn.size > 0) for (const line of ["", ...(await linesIn(result))]) usersOwn.delete(line);
  // A secret or the user's uncommitted text may be in a commit, although a later one takes it out again.
  for (const [at, { tree, message }] of replayed.entries()) {
    const { withheld } = await withoutSecrets(repo, run, { parent: tip, tree }, secretsIn);
    if (withheld.length > 0 || holdsSecret(message) || (await linesIn(tree)).some((line) => usersOwn.has(line))) {
      others.unshift(...replayed.splice(at).map((each) => each.message));
      break;
    }
  }
  const from = merged ? (await mergeTrees(repo, (await repo.mergeBase(tip, merged)) ?? tip, tip, merged)).tree : tip;
  const patch = await repo.text(["diff-tree", "-r", "--patch-with-stat", "--find-renames", from, result]);
  const template = [...(await filesOfTree(repo, tip))].find((path) => TEMPLATE.test(path));
  return {
    ...known,
    head: work.run?.head,
    result: merged || result !== (await repo.treeOf(tip)) ? result : undefined,
    replayed,
    others: others.filter((message) => !holdsSecret(message)),
    isLater: since !== undefined,
    diff: keepHeadAndTail(patch, MAX_DIFF_BYTES),
    subjects: await repo.lines(["log", "-10", "--no-merges", "--no-show-signature", "--format=%s", tip, "--"]),
    template:
      template && keepHeadAndTail(await repo.text(["cat-file", "blob", `${tip}:${template}`]), MAX_TEMPLATE_BYTES),
  };
}

async function checkCommitsHoldNoSecret(
  repo: Repo,
  from: string,
  to: string,
  secretsIn: RoundRequest["secretsIn"],
): Promise<void> {
  const flags = ["--patch", "--unified=0", "--no-ext-diff", "--no-textconv", "--no-color", "--no-show-signature"];
  const secrets = secretsIn(await repo.text(["log", ...flags, "--format=%B", `${from}..${to}`, "--"]));
  const filter = new SecretFilter(repo, secrets, from);
  if ((await filter.history(to, [from])) === to) return;
  throw new FabroError(
    "secret_in_work",
    `The run's work depends on commits of yours that hold a secret, in ${listed([...filter.paths]) || "a message"}. Take it out of them, and run fabro update.`,
  );
}

/** What a push to the run's pull request would hold. Throws if it must not go out. Changes nothing of the user's. */
export async function planPush(run: RunSummary, env: NodeJS.ProcessEnv, request: RoundRequest): Promise<RoundPlan> {
  const { earlier, force, secretsIn } = request;
  const { work, repo, submodules } = await openWork(run, env);
  const unforced = (paths: readonly string[]): string[] =>
    paths.filter((path) => force !== true && !force.includes(path));
  const command = `fabro pr create ${shortId(run.run_id)} --force`;
  const changes = { from: await startOfWork(repo, run, work.base), tree: work.tree };
  const { pushed, committed } = await parentsFor(repo, work.base, request);
  if (!pushed)
    throw new FabroError(
      "uncommitted_base",
      "The remote has none of the commits that the run builds on. Push your branch first.",
    );

  const refusals: FabroError[] = [];
  // All are given at once, since forcing one forces the others.
  const addRefusal = (code: ErrorCode, message: string): void => void refusals.push(new FabroError(code, message));
  let [parent, own] = [pushed, await workOn(repo, pushed, changes)];
  if ((force === true ? own.needed : unforced(own.needed)).length > 0) {
    const onCommitted = pushed === committed ? own : await workOn(repo, committed, changes);
    const needsCommits = own.needed.some((path) => !onCommitted.needed.includes(path));
    if (force !== true) {
      const [what, which] = needsCommits
        ? [
            "commits of yours that the base branch lacks",
            `them, ${plural((await repo.commits([committed], [pushed])).length, "commit")} in all`,
          ]
        : ["files that you had not committed", "those too"];
      addRefusal(
        "uncommitted_base",
        `The run's work depends on ${what}: ${listed(unforced(own.needed))}. To publish ${which}: ${command}`,
      );
    }
    if (needsCommits) {
      await checkCommitsHoldNoSecret(repo, pushed, committed, secretsIn);
      [parent, own] = [committed, onCommitted];
    }
  }
  const { tree, withheld } = await withoutSecrets(repo, run, { parent, tree: own.tree }, secretsIn);
  if (unforced(withheld).length > 0)
    addRefusal(
      "secret_in_work",
      `The run has put a secret in ${listed(unforced(withheld))}. Have the agent take it out, or publish the rest without: ${command}`,
    );
  const inSubmodules: string[] = [];
  for (const each of submodules) if (await hasChanged(each)) inSubmodules.push(each.prefix);
  if (unforced(inSubmodules).length > 0)
    addRefusal(
      "conflict",
      `A pull request cannot hold the run's changes in the submodule ${listed(inSubmodules)}. Take them with fabro apply, and publish the rest: ${command}`,
    );
  const message = refusals.map((each) => each.message).join("\n");
  if (refusals[0] && message !== request.overruled) throw new FabroError(refusals[0].code, message);

  const merge = earlier ? await mergeTrees(repo, earlier.tree, earlier.commit, tree) : { tree, conflicts: [] };
  if (merge.conflicts.length > 0)
    throw new FabroError(
      "conflict",
      `The run's new work conflicts with later commits on GitHub, in ${listed(merge.conflicts)}. Pull them, and run: fabro update ${shortId(run.run_id)}`,
    );
  const isMerged = earlier && (await repo.isAncestor(parent, earlier.commit));
  const plan = {
    parents: earlier ? [earlier.commit, ...(isMerged ? [] : [parent])] : [parent],
    tree,
    result: merge.tree,
    since: earlier?.head,
    forced: [...own.needed, ...withheld, ...inSubmodules],
    leftOut: [...withheld, ...inSubmodules],
    unpushed: (await repo.commits([committed], [parent])).length,
  };
  return withDetails(repo, run, work, plan, secretsIn);
}

/** `round` after someone else has moved its branch on to `commit`. */
export async function followBranch(
  run: RunSummary,
  env: NodeJS.ProcessEnv,
  round: Round,
  commit: string,
): Promise<Round> {
  const workspace = workspaceOf(run, env);
  const repo = workspace && (await withStore(workspace));
  return { ...round, commit, tree: repo ? (await mergeTrees(repo, round.commit, commit, round.tree)).tree : commit };
}
