import type { RunSpec } from "@fabro/protocol/spec";
import { Repo } from "./repo.ts";

const KINDS = ["applied", "bases", "starts"] as const;

/** The tree that was last applied, or a commit that the run starts from. Runs that share a branch share these. */
export function runRef(kind: (typeof KINDS)[number], branch = ""): string {
  return `refs/fabro/${kind}/${branch.split("/").at(-1)}`;
}

/** Until a run starts it has no branch, and `git gc` would take its commits. Call it only once the run exists. */
export async function pinBase(
  { git, workspace, repository_root: root }: Pick<RunSpec, "git" | "workspace" | "repository_root">,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  if (!git || !workspace || root === undefined) return;
  const pins = [`update ${runRef("bases", workspace.branch)} ${git.base_sha}\n`];
  if (git.start_sha) pins.push(`update ${runRef("starts", workspace.branch)} ${git.start_sha}\n`);
  await new Repo(root, env).text(["update-ref", "--stdin"], { input: pins.join("") });
}

export async function deleteRunRefs(checkout: Repo, branch: string): Promise<void> {
  const input = KINDS.map((kind) => `delete ${runRef(kind, branch)}\n`).join("");
  await checkout.text(["update-ref", "--stdin"], { input, allow: [1, 128] });
}
