import { Repo } from "@fabro/git";
import { excerpt } from "@fabro/protocol";
import type { StageContext } from "../run-context.ts";
import { helperEnvironment } from "../workspace/open-workspace.ts";

const MAX_FILES = 40;

function listOf(title: string, lines: readonly string[]): string {
  const more = lines.length > MAX_FILES ? [`and ${lines.length - MAX_FILES} more`] : [];
  const shown = [...lines.slice(0, MAX_FILES).map((line) => line.replace(/\p{Cc}/gu, " ")), ...more];
  return [`${title}:${shown.length > 0 ? "" : " none"}`, ...shown].join("\n  ");
}

/** For the system prompt. That of a workspace comes from the journal, so that the first request waits for no git. */
export async function describeGitStatus({ run, lane }: StageContext): Promise<string | undefined> {
  const { repository_root: root, workspace, git } = run.spec;
  if (root === undefined) return undefined;
  if (!workspace) {
    const flags = ["--porcelain", "--branch", "--ignore-submodules=all"];
    const status = new Repo(root, helperEnvironment(run)).lines(["--no-optional-locks", "status", ...flags]);
    const [branch, ...files] = await status.catch(() => []);
    return (
      branch &&
      `This is the user's own checkout.\nBranch: ${branch.slice(3)}\n${listOf("Git status at the start", files)}`
    );
  }
  const origin = git?.base_branch ? `, which was on the branch ${excerpt(git.base_branch, 200)}` : "";
  return [
    `This is a copy of the user's checkout at ${root}${origin}. Work only here: the user takes your changes from the copy.`,
    `Branch: ${lane.directory === undefined || lane.directory === workspace.directory ? workspace.branch : "none (detached)"}`,
    listOf("Files that the user had not committed, which are committed in this copy", run.runState.uncommittedFiles),
    listOf("Files that this run has changed before this stage", [...run.runState.filesChanged]),
  ].join("\n");
}
