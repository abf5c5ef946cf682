// `apply --commit`: the run's work as commits on the user's own branch.
import { join } from "node:path";
import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { readIfExists, writeAtomic } from "../files.ts";
import type { Repo } from "../repo.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { startOfWork, workOn } from "./own-work.ts";
import {
  listed,
  openWork,
  type Round,
  type RoundPlan,
  type RoundRequest,
  withDetails,
  withoutSecrets,
} from "./round.ts";

const UNFINISHED = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

const recordOf = ({ gitDirectory }: Workspace): string => join(gitDirectory, "committed.json");

function refuse(message: string): never {
  throw new FabroError("conflict", `Nothing was applied. ${message}`);
}

/** Moves the index from one commit to another. The user's staged changes stay, and so do the files. */
function moveIndex(checkout: Repo, from: string, to: string, flags: string[] = []): Promise<string> {
  return checkout.text(["read-tree", ...flags, "-i", "-m", from, to]);
}

/** The last round that was committed, if the user's branch still has it. */
export async function committedRound(workspace: Workspace): Promise<Round | undefined> {
  const { checkout } = workspace;
  const stored: Round | null = JSON.parse(readIfExists(recordOf(workspace))?.toString() ?? "null");
  // Git may have pruned a commit that the user took back.
  const isKept = stored && (await checkout.resolve(`${stored.commit}^{commit}`));
  return isKept && (await checkout.isAncestor(stored.commit, "HEAD")) ? stored : undefined;
}

/** What committing the work on top of the user's HEAD would hold. Throws if that cannot be done. */
export async function planLocalCommit(
  run: RunSummary,
  env: NodeJS.ProcessEnv,
  secretsIn: RoundRequest["secretsIn"],
): Promise<RoundPlan> {
  const { work, repo } = await openWork(run, env);
  const id = shortId(run.run_id);
  const head = (await repo.resolve("HEAD")) ?? refuse("Your branch has no commit yet. Apply without --commit.");
  for (const name of UNFINISHED)
    if (await repo.resolve(name)) refuse("Finish your merge, cherry-pick or revert first.");
  const earlier = work.workspace && (await committedRound(work.workspace));

  const from = earlier?.tree ?? (await startOfWork(repo, run, work.base));
  const own = await workOn(repo, head, { from, tree: work.tree });
  if (own.needed.length > 0)
    refuse(
      `The run's work does not fit on your last commit, in ${listed(own.needed)}.\nCommit your own changes there, and run: fabro update ${id}\nIf they are not ready, apply without --commit.`,
    );
  const { withheld } = await withoutSecrets(repo, run, { parent: head, tree: own.tree }, secretsIn);
  if (withheld.length > 0) refuse(`The run has put a secret in ${listed(withheld)}. Apply without --commit.`);
  await moveIndex(repo, head, own.tree, ["--dry-run"]).catch(() =>
    refuse("You have staged changes to files that the run changed too. Commit or unstage them."),
  );
  const plan = { parents: [head], tree: work.tree, result: own.tree, since: earlier?.head, forced: [], unpushed: 0 };
  return withDetails(repo, run, work, plan, secretsIn);
}

/** Puts `commit` on the user's branch, once its files are applied. Fails if the branch has moved since the plan. */
export async function advanceBranch(
  workspace: Workspace,
  { parents: [old = ""], tree, head }: RoundPlan,
  commit: string,
): Promise<void> {
  const { checkout } = workspace;
  await checkout.text(["update-ref", "-m", "fabro: apply --commit", "HEAD", commit, old]);
  await moveIndex(checkout, old, commit);
  if (workspace.hasState) writeAtomic(recordOf(workspace), JSON.stringify({ commit, tree, head } satisfies Round));
}
