import { Repo } from "@fabro/git/repo";
import { UNCOMMITTED_BASE } from "@fabro/git/snapshot";
import { FabroError } from "@fabro/protocol/errors";
import { shortId } from "@fabro/protocol/ids";
import { PROCESS_MARKER, signalMarked } from "@fabro/protocol/node/processes";
import type { PullRequest } from "@fabro/protocol/reports";
import type { RunState } from "@fabro/protocol/run-state";
import { type Environment, Redactor } from "@fabro/protocol/secrets";
import { isFinished } from "@fabro/protocol/status";
import { summaryOf } from "@fabro/protocol/summary";
import { excerpt } from "@fabro/protocol/text";
import { execa } from "execa";
import { pullRequestBody } from "./body.ts";

const PATIENCE_MS = 120_000;

/** It can be done again at any point: it first ends what a killed try left running, and asks whether the branch has one. */
export async function publish(state: RunState, given: Environment, force: boolean): Promise<PullRequest> {
  const { runId, spec } = state;
  const { workspace, git, repository_root: root, settings } = spec;
  const id = shortId(runId);
  if (!workspace || !git || root === undefined || !state.hasWorkspace)
    throw new FabroError("no_workspace", `Run ${id} has no branch of its own to push.`);
  if (!isFinished(state.phase))
    throw new FabroError("wrong_run_state", `Run ${id} has not ended. To wait for that: fabro wait ${id}`);
  const marker = `pull-request/${runId}/`;
  await signalMarked(marker, "SIGKILL");
  const env = {
    ...given,
    [PROCESS_MARKER]: marker,
    GH_PROMPT_DISABLED: "1",
    GH_NO_UPDATE_NOTIFIER: "1",
    NO_COLOR: "1",
    GH_FORCE_TTY: "",
    CLICOLOR_FORCE: "",
  };
  const repo = new Repo(root, env);
  const { branch } = workspace;

  async function gh(args: string[], input = ""): Promise<string> {
    const result = await execa("gh", args, {
      cwd: root,
      env,
      extendEnv: false,
      input,
      reject: false,
      timeout: PATIENCE_MS,
    });
    if (!result.failed) return result.stdout;
    const cause =
      result.code === "ENOENT"
        ? "gh is not on the PATH. Install it, and log in with: gh auth login"
        : result.stderr || result.shortMessage;
    throw new FabroError(
      "pull_request_failed",
      `gh ${args.slice(0, 2).join(" ")} failed: ${excerpt(new Redactor(given).text(cause ?? ""), 400)}`,
    );
  }

  if (
    !force &&
    (await repo.text(["log", "-1", "--no-show-signature", "--format=%s", git.base_sha])).endsWith(UNCOMMITTED_BASE)
  ) {
    const files = excerpt(
      (await repo.list(["diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", git.base_sha])).join(", "),
      200,
    );
    throw new FabroError(
      "uncommitted_base",
      `The branch begins with files that you had not committed: ${files}. To publish them too: fabro pr create ${id} --force`,
    );
  }
  if ((await repo.resolve(`refs/heads/${branch}`)) === git.base_sha)
    throw new FabroError("no_workspace", `Run ${id} changed no file.`);

  const [found]: { number: number; url: string }[] = JSON.parse(
    await gh(["pr", "list", `--head=${branch}`, "--state=all", "--json=number,url"]),
  );
  const isBranch = git.base_branch !== undefined && (await repo.resolve(`refs/heads/${git.base_branch}`)) !== undefined;
  const remote = (await repo.text(["config", "remote.pushDefault"], { allow: [1] })) || "origin";
  await repo.text(["push", "--quiet", "--no-follow-tags", "--", remote, `refs/heads/${branch}:refs/heads/${branch}`]);
  if (found) return { number: found.number, html_url: found.url };

  const { draft = true, auto_merge = false, merge_strategy = "squash" } = settings.pull_request ?? {};
  const flags = [`--head=${branch}`, `--title=${summaryOf(state, null).title}`, "--body-file=-"];
  if (isBranch) flags.push(`--base=${git.base_branch}`);
  // GitHub merges no draft.
  if (draft && !auto_merge) flags.push("--draft");
  const [html_url, number] =
    /\S+\/pull\/(\d+)/.exec(await gh(["pr", "create", ...flags], pullRequestBody(state))) ?? [];
  if (!html_url) throw new FabroError("pull_request_failed", "gh pr create printed no address.");
  const warning = auto_merge
    ? await gh(["pr", "merge", html_url, "--auto", `--${merge_strategy}`]).then(
        () => undefined,
        ({ message }: Error) => message,
      )
    : undefined;
  return { number: Number(number), html_url, warning };
}
