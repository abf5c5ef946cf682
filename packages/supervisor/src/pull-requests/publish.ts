import {
  committedPartOf,
  privateFilesIn,
  Repo,
  readRunBranch,
  runRef,
  UNCOMMITTED_BASE,
  withoutRepositoryVariables,
} from "@fabro/git";
import type { Environment, PullRequest, RunState } from "@fabro/protocol";
import { excerpt, FabroError, isFinished, Redactor, shortId, summaryOf } from "@fabro/protocol";
import { PROCESS_MARKER, signalMarked } from "@fabro/system";
import { execa } from "execa";
import { pullRequestBody } from "./body.ts";

/** A push runs the user's pre-push hook, which may be a test suite. */
const TIMEOUT_MS = { gh: 120_000, git: 600_000 };
const UNATTENDED = {
  GIT_TERMINAL_PROMPT: "0",
  GH_PROMPT_DISABLED: "1",
  GH_NO_UPDATE_NOTIFIER: "1",
  NO_COLOR: "1",
  GH_FORCE_TTY: "",
  CLICOLOR_FORCE: "",
};

/** The user's uncommitted files that a push would publish, from the base of this run or of one it builds on. */
async function uncommittedFilesIn(repo: Repo, branch: string, remote: string, base: string): Promise<string[]> {
  const unpublished = [`refs/heads/${branch}`, "--not", `--remotes=${remote}`];
  const bases = await repo.text([
    "rev-list",
    `--grep=^fabro(.*): ${UNCOMMITTED_BASE}$`,
    "--basic-regexp",
    ...unpublished,
  ]);
  // The run may have amended or squashed its base commit.
  if (bases === "") {
    const committed = await committedPartOf(repo, base);
    return privateFilesIn(repo, [`refs/heads/${branch}`, `^${committed}`, "^HEAD"], { committed, base });
  }
  return repo.list(["diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--name-only"], {
    input: `${bases}\n`,
  });
}

/** The branch that the run started from, unless that was a tag, a commit or another run's. */
async function baseOf(repo: Repo, from: string | undefined): Promise<string | undefined> {
  if (from === undefined) return undefined;
  const name = await repo.text(["rev-parse", "--symbolic-full-name", "--verify", "--quiet", from], { allow: [1, 128] });
  const branch = /^refs\/(?:heads|remotes\/[^/]+)\/(.+)/.exec(name)?.[1];
  return branch?.startsWith("fabro/run/") ? undefined : branch;
}

/** A branch in a fork is named with its owner. */
async function headOf(repo: Repo, branch: string, remote: string): Promise<string> {
  const url = remote === "origin" ? "" : await repo.text(["remote", "get-url", "--", remote]);
  const owner = /^[^/].*[:/]([^/:]+)\/[^/]+$/.exec(url)?.[1];
  return owner ? `${owner}:${branch}` : branch;
}

/** Pushes the branch and opens a pull request. Safe to repeat: it kills leftovers and reuses an existing one. */
export async function publish(
  state: RunState,
  given: Environment,
  force: boolean,
  marker: string,
): Promise<PullRequest> {
  const { runId, spec } = state;
  const { workspace, git, repository_root: root, settings } = spec;
  const id = shortId(runId);
  if (!workspace || !git || root === undefined || !state.hasWorkspace)
    throw new FabroError("no_workspace", `Run ${id} has no branch of its own to push.`);
  if (!isFinished(state.phase))
    throw new FabroError("wrong_run_state", `Run ${id} has not ended. To wait for that: fabro wait ${id}`);
  await signalMarked(marker, "SIGKILL");
  const env = { ...withoutRepositoryVariables(given), [PROCESS_MARKER]: marker, ...UNATTENDED };
  const repo = new Repo(root, env);
  const { branch } = workspace;

  async function call(program: "gh" | "git", args: string[], input = ""): Promise<string> {
    const timeout = TIMEOUT_MS[program];
    // After a timeout, the program's children could still hold its output open.
    const sweeper = setTimeout(() => signalMarked(marker, "SIGKILL"), timeout + 1000);
    const result = await execa(program, args, { cwd: root, env, extendEnv: false, input, reject: false, timeout });
    clearTimeout(sweeper);
    if (result.timedOut) await signalMarked(marker, "SIGKILL");
    if (!result.failed) return result.stdout;
    const cause =
      result.code === "ENOENT" && program === "gh"
        ? "gh is not on the PATH. Install it, and log in with: gh auth login"
        : (!result.timedOut && result.stderr) || result.shortMessage;
    const command = [program, ...args.slice(0, program === "gh" ? 2 : 1)].join(" ");
    throw new FabroError(
      "pull_request_failed",
      `${command} failed: ${excerpt(new Redactor(given).text(cause ?? ""), 400)}`,
    );
  }

  const remote = (await repo.text(["config", "remote.pushDefault"], { allow: [1] })) || "origin";
  const uncommitted = force ? [] : await uncommittedFilesIn(repo, branch, remote, git.base_sha);
  if (uncommitted.length > 0)
    throw new FabroError(
      "uncommitted_base",
      `The branch holds files that you had not committed: ${excerpt(uncommitted.join(", "), 200)}. To publish them too: fabro pr create ${id} --force`,
    );
  const { tip, checkpoint } = await readRunBranch(repo, branch);
  if (tip && checkpoint && !(await repo.isAncestor(checkpoint, tip)))
    throw new FabroError(
      "pull_request_failed",
      `${branch} is missing the run's latest checkpoint. On that branch, run: git merge ${runRef("checkpoints", branch)}`,
    );
  if (tip === git.base_sha) throw new FabroError("no_workspace", `Run ${id} changed no file.`);

  const { draft = true, merge_strategy = "squash" } = settings.pull_request ?? {};
  // A branch that lacks part of the work needs a person to look at it.
  const auto_merge = settings.pull_request?.auto_merge === true && state.secretFiles.length === 0;
  async function create(): Promise<string> {
    const base = await baseOf(repo, git?.base_branch);
    const flags = [
      `--head=${await headOf(repo, branch, remote)}`,
      `--title=${summaryOf(state, null).title}`,
      "--body-file=-",
    ];
    if (base) flags.push(`--base=${base}`);
    // GitHub cannot auto-merge a draft.
    if (draft && !auto_merge) flags.push("--draft");
    return call("gh", ["pr", "create", ...flags], pullRequestBody(state));
  }

  const earlier: { number: number; url: string; state: string; headRefOid: string }[] = JSON.parse(
    await call("gh", ["pr", "list", `--head=${branch}`, "--state=all", "--json=number,url,state,headRefOid"]),
  );
  const open = earlier.find((pull) => pull.state === "OPEN");
  const done = earlier.find((pull) => pull.headRefOid === tip);
  if (!open && done) return { number: done.number, html_url: done.url };

  await call("git", ["push", "--quiet", "--no-follow-tags", "--", remote, `refs/heads/${branch}:refs/heads/${branch}`]);
  const [html_url, number] = /\S+\/pull\/(\d+)/.exec(open?.url ?? (await create())) ?? [];
  if (!html_url) throw new FabroError("pull_request_failed", "gh pr create did not print a pull request URL.");
  const warning = auto_merge
    ? await call("gh", ["pr", "merge", html_url, "--auto", `--${merge_strategy}`]).then(
        () => undefined,
        ({ message }: Error) => message,
      )
    : undefined;
  return { number: Number(number), html_url, warning };
}
