// A comment or a commit can make an agent run commands, so each is judged by who wrote it.
import { excerpt, FabroError } from "@fabro/protocol";
import { type Comment, type Discussion, loginOf } from "./discussion.ts";
import { type GitHub, pathOf, type Repository } from "./github.ts";

export type Judge = (login: string) => Promise<boolean>;

/** The user, and the people in their settings. */
export function onlyListed({ viewer }: Discussion, reviewers: readonly string[]): Judge {
  const listed = [viewer, ...reviewers].map((login) => login.replace(/^@/, "").toLowerCase());
  return async (login) => login !== "" && listed.includes(login.toLowerCase());
}

/** Also those with write access. GitHub tells an outside contributor of that only through a person's review. */
export function withWriteAccess(
  github: GitHub,
  repository: Repository,
  discussion: Discussion,
  reviewers: readonly string[],
): Judge {
  const isListed = onlyListed(discussion, reviewers);
  const known = new Map<string, Promise<boolean>>();
  const ask = async (login: string): Promise<boolean> => {
    if (discussion.reviews.some((review) => review.authorCanPushToRepository && loginOf(review.author) === login))
      return true;
    const path = `${pathOf(repository)}/collaborators/${encodeURIComponent(login)}/permission`;
    const { permission = "" } = await github
      .json<{ permission?: string }>(repository, path)
      .catch(() => ({ permission: "" }));
    return ["admin", "write"].includes(permission);
  };
  return async (login) => {
    if (login === "" || (await isListed(login))) return login !== "";
    if (!known.has(login)) known.set(login, ask(login));
    return known.get(login) ?? false;
  };
}

/** Someone with write access can edit another person's comment. */
export async function isTrusted({ author, editor }: Comment, judge: Judge): Promise<boolean> {
  return (await judge(loginOf(author))) && (!editor || judge(loginOf(editor)));
}

export interface OthersCommit {
  sha: string;
  login: string;
  subject: string;
}

/** The pull request's commits that `from` lacks. Those that came from its base branch are not among them. */
export async function commitsSince(
  github: GitHub,
  repository: Repository,
  number: number,
  from: string,
  to: string,
): Promise<OthersCommit[]> {
  const fresh = new Set(await github.checkout.commits([to], [from]));
  const found: OthersCommit[] = [];
  for (let page = 1; ; page++) {
    const commits = await github.json<{ sha: string; author: { login: string } | null; commit: { message: string } }[]>(
      repository,
      `${pathOf(repository)}/pulls/${number}/commits?per_page=100&page=${page}`,
    );
    for (const { sha, author, commit } of commits)
      if (fresh.has(sha))
        found.push({ sha, login: author?.login ?? "", subject: commit.message.split("\n", 1).join() });
    if (commits.length < 100) return found;
  }
}

/** Throws unless `judge` accepts each commit's author. Anyone can write any author into a commit, so also each pusher. */
export async function checkCommits(
  github: GitHub,
  { head, branch, from, to }: { head: Repository; branch: string; from: string; to: string },
  commits: readonly OthersCommit[],
  judge: Judge,
): Promise<void> {
  const path = `${pathOf(head)}/activity?per_page=100&ref=${encodeURIComponent(`refs/heads/${branch}`)}`;
  const pushes = await github.json<{ after: string; actor: { login: string } | null }[]>(head, path);
  const since = pushes.findIndex(({ after }) => after === from);
  if (!pushes.some(({ after }) => after === to))
    throw new FabroError("pull_request_failed", "GitHub does not yet say who pushed the branch's newest commit.");
  const pushers = pushes.slice(0, since === -1 ? undefined : since).map(({ actor }) => actor?.login ?? "");
  for (const login of new Set([...commits.map((commit) => commit.login), ...pushers]))
    if (!(await judge(login)))
      throw new FabroError(
        "forbidden",
        `The branch has a commit from ${excerpt(login, 60) || "someone unknown to GitHub"}, who is not in github.reviewers.`,
      );
}
