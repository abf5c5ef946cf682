// The part of the table of routes that takes a run's work to a pull request, and answers its review.
const RUN = "/api/v1/runs/{id}";
const OF_WORK = ["wrong_run_state", "no_workspace", "conflict", "git_failed"] as const;
const OF_GITHUB = [...OF_WORK, "uncommitted_base", "secret_in_work", "pull_request_failed"] as const;

export const LANDING_ROUTES = {
  applyRun: {
    at: `POST ${RUN}/apply`,
    summary: "Bring the run's work into the checkout, as fabro apply or fabro pick does",
    body: "ApplyRequest",
    json: "ApplyResult",
    errors: [...OF_WORK, "uncommitted_base", "secret_in_work", "person_needed", "command_failed"],
  },
  getApplyStatus: {
    at: `GET ${RUN}/apply`,
    summary: "Whether the run has been applied",
    json: "ApplyStatus",
    errors: ["git_failed"],
  },
  compareAttempts: {
    at: `GET ${RUN}/attempts`,
    summary: "The attempts of the run's group, as fabro compare gives them",
    list: "Comparison",
    errors: ["command_failed"],
  },
  updateRun: {
    at: `POST ${RUN}/update`,
    summary: "Bring the run's workspace up to a commit, and hand any conflicts to its agent",
    body: "UpdateRunRequest",
    json: "UpdateResult",
    errors: [...OF_WORK, "timed_out", "no_environment"],
  },
  describeWork: {
    at: `POST ${RUN}/description`,
    summary: "Write a title, a body and a commit message for a diff of the run's",
    body: "DescribeRequest",
    json: "Description",
    errors: ["no_workspace"],
  },
  createPullRequest: {
    at: `POST ${RUN}/pull_request`,
    summary: "Push the run's new work, and open a pull request unless it has one",
    body: "PullRequestRequest",
    json: "PullRequest",
    errors: [...OF_GITHUB, "no_environment"],
  },
  getPullRequest: {
    at: `GET ${RUN}/pull_request`,
    summary: "The pull request or its error. Waits for an attempt in progress",
    json: "PullRequestOutcome",
  },
  readReview: {
    at: `POST ${RUN}/pull_request/review`,
    summary: "The new comments, failed checks and commits. First pushes and answers a round that has ended",
    body: "ReviewRequest",
    json: "Review",
    errors: OF_GITHUB,
  },
  syncReview: {
    at: `POST ${RUN}/pull_request/sync`,
    summary: "Continue the run with those, and then push and reply",
    body: "SyncRequest",
    json: "SyncResult",
    errors: [...OF_GITHUB, "no_such_stage"],
  },
  watchReview: {
    at: `POST ${RUN}/pull_request/watch`,
    summary: "Keep doing so until the pull request closes",
    body: "WatchRequest",
    json: "PullRequestOutcome",
    errors: OF_GITHUB,
  },
  unwatchReview: { at: `DELETE ${RUN}/pull_request/watch`, summary: "Stop watching the review", status: 204 },
} as const;
