// Reads a pull request's comments and failed checks from GitHub, and posts replies.
import { plain } from "@fabro/format";
import { lastBytes } from "@fabro/protocol";
import { type GitHub, pathOf, type Repository } from "./github.ts";

const WHO = "{ __typename login }";
const COMMENT = `id body lastEditedAt viewerDidAuthor author ${WHO} editor ${WHO}`;
const QUERY = `query FabroReview($owner: String!, $name: String!, $number: Int!, $after: String) {
  viewer { login }
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    state
    reviews(last: 100) { nodes { ${COMMENT} state authorCanPushToRepository } }
    comments(last: 100) { nodes { ${COMMENT} isMinimized } }
    reviewThreads(first: 50, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        id isResolved path diffSide originalLine originalStartLine line startLine
        comments(last: 100) { nodes { ${COMMENT} state isMinimized diffHunk } }
      }
    }
  } }
}`;
const REPLY = `mutation FabroReply($thread: ID!, $body: String!) {
  addPullRequestReviewThreadReply(input: { pullRequestReviewThreadId: $thread, body: $body }) { comment { id } }
}`;
const FAILED = ["failure", "timed_out", "startup_failure", "error"];

/** Null for a deleted account. */
type Who = { __typename: string; login: string } | null;

export interface Comment {
  id: string;
  body: string;
  lastEditedAt: string | null;
  viewerDidAuthor: boolean;
  author: Who;
  editor: Who;
  state?: string;
  isMinimized?: boolean;
  diffHunk?: string;
  authorCanPushToRepository?: boolean;
}

export interface Thread extends Record<"line" | "startLine" | "originalLine" | "originalStartLine", number | null> {
  id: string;
  isResolved: boolean;
  path: string;
  diffSide: "LEFT" | "RIGHT";
  comments: { nodes: Comment[] };
}

export interface Discussion {
  viewer: string;
  state: string;
  threads: Thread[];
  reviews: Comment[];
  comments: Comment[];
}

interface Page {
  viewer: { login: string };
  repository: {
    pullRequest: Record<"reviews" | "comments", { nodes: Comment[] }> & {
      state: string;
      reviewThreads: { nodes: Thread[]; pageInfo: { hasNextPage: boolean; endCursor: string } };
    };
  };
}

/** GraphQL gives an app's name bare, where it could pass for the user of that name. */
export const loginOf = (who: Who): string => (who ? `${who.login}${who.__typename === "Bot" ? "[bot]" : ""}` : "");

export async function readDiscussion(github: GitHub, repository: Repository, number: number): Promise<Discussion> {
  const threads: Thread[] = [];
  for (let after: string | undefined; ; ) {
    const variables = { owner: repository.owner, name: repository.name, number, after };
    const { viewer, repository: found } = await github.graphql<Page>(repository, QUERY, variables);
    const { state, reviews, comments, reviewThreads } = found.pullRequest;
    threads.push(...reviewThreads.nodes);
    if (!reviewThreads.pageInfo.hasNextPage)
      return { viewer: viewer.login, state, threads, reviews: reviews.nodes, comments: comments.nodes };
    after = reviewThreads.pageInfo.endCursor;
  }
}

/** Without `thread`, it is a comment on the whole pull request. */
export function postReply(
  github: GitHub,
  repository: Repository,
  number: number,
  thread: string | undefined,
  body: string,
): Promise<unknown> {
  return thread
    ? github.graphql(repository, REPLY, { thread, body })
    : github.json(repository, `${pathOf(repository)}/issues/${number}/comments`, { body });
}

export interface FailedCheck {
  id: string;
  name: string;
  /** What the check itself reports. */
  report: string;
  /** For a job of GitHub Actions, which has a log. */
  jobId?: number;
}

interface CheckRun {
  id: number;
  name: string;
  conclusion: string | null;
  app?: { slug: string };
  output?: Record<"title" | "summary" | "text", string | null>;
}

/** Both kinds: check runs, and the statuses that older services set. */
export async function readFailedChecks(github: GitHub, repository: Repository, commit: string): Promise<FailedCheck[]> {
  const at = `${pathOf(repository)}/commits/${commit}`;
  const { check_runs } = await github.json<{ check_runs: CheckRun[] }>(repository, `${at}/check-runs?per_page=100`);
  const { statuses } = await github.json<{
    statuses: { id: number; state: string; context: string; description: string | null }[];
  }>(repository, `${at}/status?per_page=100`);
  return [
    ...check_runs
      .filter(({ conclusion }) => FAILED.includes(conclusion ?? ""))
      .map(({ id, name, app, output }) => ({
        id: `check ${id}`,
        name,
        report: [output?.title, output?.summary, output?.text].filter(Boolean).join("\n"),
        jobId: app?.slug === "github-actions" ? id : undefined,
      })),
    ...statuses
      .filter(({ state }) => FAILED.includes(state))
      .map(({ id, context, description }) => ({ id: `status ${id}`, name: context, report: description ?? "" })),
  ];
}

/** The part of a job's log that leads up to its last error. The clean-up steps after that tell nothing. */
export async function readLog(
  github: GitHub,
  repository: Repository,
  { jobId, report }: FailedCheck,
  maxBytes: number,
): Promise<string> {
  const whole =
    jobId && (await github.text(repository, `${pathOf(repository)}/actions/jobs/${jobId}/logs`).catch(() => ""));
  if (!whole) return report || "(GitHub has no log of it.)";
  const error = whole.lastIndexOf("##[error]");
  const end = error === -1 ? -1 : whole.indexOf("\n", error);
  return plain(lastBytes(end === -1 ? whole : whole.slice(0, end), 4 * maxBytes)).replace(
    /^\uFEFF?\d{4}-\d\d-\d\dT[\d:.]+Z /gm,
    "",
  );
}
