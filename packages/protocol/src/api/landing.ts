// The bodies of the routes that take a run's work to a branch or a pull request, and answer its review.
import * as z from "zod";
import { Count } from "../events/values.ts";
import { SpendingCaps } from "../spec/agent-settings.ts";
import { RunEnvironment, RunStatus, Ulid } from "./messages.ts";

const Text = z.string();
const Given = Text.trim().min(1);

/** `lines` has markers. `deleted` was deleted on one side, and has the other's version. `whole_file` could not be merged. */
export const Conflict = z.object({ path: Text, kind: z.enum(["lines", "deleted", "whole_file"]) });
export type Conflict = z.infer<typeof Conflict>;

export const ApplyRequest = z
  .strictObject({
    option: z.enum(["3way", "commit", "undo"]).optional().describe("The flag of that name."),
    pick: z.boolean().optional().describe("Then cancel and archive the group's other attempts."),
  })
  .refine(({ option, pick }) => !(pick && option === "undo"), "A pick cannot be undone.");
export type ApplyRequest = z.infer<typeof ApplyRequest>;

export const ApplyResult = z.object({
  files: z.array(Text),
  commit: Text.optional(),
  branch: Text.optional().describe("The one that has the commit."),
  conflicts: z.array(Conflict),
  notes: z.array(Text),
});
export type ApplyResult = z.infer<typeof ApplyResult>;

export const ApplyStatus = z.object({ is_applied: z.boolean().describe("There is an apply that can be undone.") });

export const Comparison = z.object({
  run_id: Text,
  attempt: Count,
  agent: Text,
  status: RunStatus,
  verdict: Text,
  files_changed: Count,
  additions: Count,
  deletions: Count,
  duration_ms: Count.nullable(),
  total_usd_micros: Count.nullable(),
  summary: Text,
});
export type Comparison = z.infer<typeof Comparison>;

export const UpdateRunRequest = z.strictObject({
  id: Ulid.optional().describe("A repeat is the same update."),
  onto: Given.optional().describe("A branch or commit of the user's repository. Default: its HEAD."),
  env: RunEnvironment.optional(),
  unattended: z.boolean().optional(),
});
export type UpdateRunRequest = z.infer<typeof UpdateRunRequest>;

export const UpdateResult = z.object({
  run_id: Text.describe("The run that has the work now. It is a new one if an ended run had conflicts."),
  onto: Text,
  files: z.array(Text),
  conflicts: z.array(Conflict),
});
export type UpdateResult = z.infer<typeof UpdateResult>;

export const DescribeRequest = z.strictObject({
  diff: Text,
  subjects: z.array(Text).describe("Of the repository's recent commits, as examples of its style."),
  is_later: z.boolean().optional().describe("The diff follows work that is committed already."),
  env: RunEnvironment.optional(),
});

export const Description = z.object({ title: Text, body: Text, commit_message: Text, warning: Text.optional() });
export type Description = z.infer<typeof Description>;

export const PullRequest = z.object({ number: Count, html_url: Text, warning: Text.optional() });
export type PullRequest = z.infer<typeof PullRequest>;

/** The result of the last attempt to open a pull request, or to push to it. */
export const PullRequestOutcome = z.object({
  pull_request: PullRequest.nullable(),
  pull_request_error: Text.nullable(),
  review_watch: Text.optional().describe("That the review is being watched, or why that has stopped."),
});
export type PullRequestOutcome = z.infer<typeof PullRequestOutcome>;

export const PullRequestRequest = z.strictObject({
  force: z.boolean().optional(),
  overrule: Text.optional().describe(
    "The detail of a refusal. Like force, but only if that is still the whole refusal.",
  ),
  title: Given.max(256).optional(),
  body: Text.max(30_000).optional(),
  branch: Given.optional(),
  base: Given.optional(),
  env: RunEnvironment.optional(),
});
export type PullRequestRequest = z.infer<typeof PullRequestRequest>;

const Reviewers = z.array(Text).optional().describe("GitHub users whose comments and commits are always taken.");

export const ReviewRequest = z.strictObject({ env: RunEnvironment.optional(), reviewers: Reviewers });
export type ReviewRequest = z.infer<typeof ReviewRequest>;

/** What a review has that the run has not been given. */
export const Review = z.object({
  pull_request: PullRequest,
  items: z.array(
    z.object({
      key: Text.describe("It changes if the item is edited."),
      kind: z.enum(["comment", "check", "commits"]),
      author: Text,
      place: Text.optional(),
      text: Text,
    }),
  ),
  ignored_authors: z.array(Text).describe("Those whose comments are left out, since they have no write access."),
});
export type Review = z.infer<typeof Review>;

export const SyncRequest = ReviewRequest.extend({
  id: Ulid.optional().describe("The id of the run that it starts. A repeat returns that run."),
  keys: z.array(Text).describe("The items of the review to take."),
  max_cost_usd: SpendingCaps.shape.max_cost_usd,
  unattended: z.boolean().optional(),
});
export type SyncRequest = z.infer<typeof SyncRequest>;

export const SyncResult = z.object({ run_id: Text.nullable().describe("Null if the agent had nothing to do.") });

export const WatchRequest = ReviewRequest.extend({ max_cost_usd: SpendingCaps.shape.max_cost_usd });
export type WatchRequest = z.infer<typeof WatchRequest>;
