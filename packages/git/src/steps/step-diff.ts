import { FabroError, MAX_FILES_LISTED, type RunSummary, type StepChange, shortId } from "@fabro/protocol";
import { exclusions } from "../staging.ts";
import { workspaceOf } from "../work.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { joined } from "./reversal.ts";

/** What a step changed: a patch that `git apply` takes, or with `stat` its summary. */
export async function diffOfStep(
  run: RunSummary,
  changes: readonly StepChange[],
  stat: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Buffer> {
  const workspace = workspaceOf(run, env);
  if (!workspace?.hasState)
    throw new FabroError(
      "no_workspace",
      `Run ${shortId(run.run_id)} has no workspace now, so its steps cannot be read.`,
    );
  const { history } = workspace;
  const flags = stat ? ["--stat"] : ["--patch", "--binary"];
  const patches: Buffer[] = [];
  for (const { before, after, files, overlap } of joined(changes)) {
    if (overlap && files.length === 0) continue;
    const paths = overlap ? files.slice(0, MAX_FILES_LISTED).map((path) => `:(literal)${path}`) : [];
    patches.push(await history.bytes(["diff-tree", "-r", "--find-renames", ...flags, before, after, "--", ...paths]));
  }
  return Buffer.concat(patches);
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
