import { FabroError, MAX_FILES_LISTED, type RunSummary, type StepChange, shortId } from "@fabro/protocol";
import type { TreePair } from "../file-diffs.ts";
import { exclusions } from "../staging.ts";
import { workspaceOf } from "../work.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { joined } from "./reversal.ts";

/** The snapshots between which a step made its changes. */
export function treePairsOfStep(run: RunSummary, changes: readonly StepChange[], env: NodeJS.ProcessEnv): TreePair[] {
  const workspace = workspaceOf(run, env);
  if (!workspace?.hasState)
    throw new FabroError(
      "no_workspace",
      `Run ${shortId(run.run_id)} has no workspace now, so its steps cannot be read.`,
    );
  return joined(changes)
    .filter(({ overlap, files }) => !overlap || files.length > 0)
    .map(({ before, after, files, overlap }) => ({
      prefix: "",
      repo: workspace.history,
      base: before,
      tree: after,
      paths: overlap ? files.slice(0, MAX_FILES_LISTED) : [],
    }));
}

/** What a step changed: a patch that `git apply` takes, or with `stat` its summary. Withheld files are only named. */
export async function diffOfStep(
  run: RunSummary,
  changes: readonly StepChange[],
  { stat, isWithheld }: { stat: boolean; isWithheld: (path: string) => boolean },
  env: NodeJS.ProcessEnv,
): Promise<Buffer> {
  const flags = stat ? ["--stat"] : ["--patch", "--binary"];
  const patches: Buffer[] = [];
  const notes = new Set<string>();
  for (const { repo: history, base, tree, paths = [] } of treePairsOfStep(run, changes, env)) {
    const compared = [base, tree, "--", ...paths.map((path) => `:(literal)${path}`)];
    const withheld = stat
      ? []
      : (await history.list(["diff-tree", "-r", "-z", "--name-only", ...compared])).filter(isWithheld);
    for (const path of withheld) notes.add(`# Not shown, because it may hold secrets: ${JSON.stringify(path)}\n`);
    const excluded = withheld.map((path) => `:(exclude,literal)${path}`);
    patches.push(await history.bytes(["diff-tree", "-r", "--find-renames", ...flags, ...compared, ...excluded]));
  }
  return Buffer.concat([Buffer.from([...notes].join("")), ...patches]);
}

/** The paths whose contents differ between two snapshots, less those that checkpoints leave out. */
export function pathsChanged(
  { history }: Workspace,
  from: string,
  to: string,
  excludeGlobs: readonly string[] = [],
): Promise<string[]> {
  return history.list(["diff-tree", "-r", "-z", "--name-only", from, to, "--", ...exclusions(excludeGlobs)]);
}
