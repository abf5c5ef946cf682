import { FabroError, type RunSummary, shortId } from "@fabro/protocol";
import { asLines, type Repo } from "../repo.ts";
import { workspaceOf } from "../work.ts";
import type { RoundPlan } from "./round.ts";
import { withStore } from "./shared-objects.ts";

/** As the user, and signed if their commits are. Where git knows of no user, as in CI, fabro is the author. */
async function commitAsUser(
  repo: Repo,
  tree: string,
  parents: string[],
  message: string,
  date?: string,
): Promise<string> {
  const input = `${message.replaceAll("\0", "").trim()}\n`;
  if (!(await repo.text(["var", "GIT_COMMITTER_IDENT"], { allow: [128] }))) return repo.commit(tree, parents, input);
  const isSigned = (await repo.text(["config", "--type=bool", "commit.gpgSign"], { allow: [1] })) === "true";
  const flags = [...(isSigned ? ["--gpg-sign"] : []), ...parents.flatMap((parent) => ["-p", parent])];
  return repo.text(["commit-tree", ...flags, tree], { input, env: date ? { GIT_AUTHOR_DATE: date } : {} });
}

/** Whether the agent's own commits leave anything for a last one. */
export function needsMessage({ parents, replayed, result }: RoundPlan): boolean {
  return result !== undefined && (parents.length > 1 || replayed.at(-1)?.tree !== result);
}

/** Makes the round's commits in the user's repository, and returns the last. No ref points to it yet. `clean` is for the agent's messages. */
export async function commitRound(
  run: RunSummary,
  env: NodeJS.ProcessEnv,
  plan: RoundPlan,
  message: string,
  clean: (text: string) => string,
): Promise<string> {
  const workspace = workspaceOf(run, env);
  if (!workspace || !plan.result) throw new FabroError("no_workspace", `Run ${shortId(run.run_id)} changed no file.`);
  const repo = await withStore(workspace);
  let [tip = "", ...merged] = plan.parents;
  for (const each of plan.replayed) tip = await commitAsUser(repo, each.tree, [tip], clean(each.message), each.date);
  if (needsMessage(plan))
    tip = await commitAsUser(repo, plan.result, [tip, ...merged], [message, ...plan.others.map(clean)].join("\n\n"));

  const known: string[] = [];
  for (const parent of plan.parents)
    if (await workspace.checkout.resolve(`${parent}^{commit}`)) known.push(`^${parent}`);
  const pack = await repo.bytes(["pack-objects", "--quiet", "--revs", "--stdout"], { input: asLines([tip, ...known]) });
  await workspace.checkout.text(["unpack-objects", "-q"], { input: pack });
  return tip;
}
