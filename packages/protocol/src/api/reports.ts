// The bodies of the routes that describe a run and its work.
import * as z from "zod";
import { AskAvailability } from "../events/ask-sessions.ts";
import { Count, Tokens } from "../events/values.ts";
import { SpendingCaps } from "../spec/agent-settings.ts";
import { PullRequestOutcome } from "./landing.ts";
import { OpenQuestion, RunStatus, RunSummary, StageStatus } from "./messages.ts";

const Text = z.string();
const Anything = z.record(Text, z.unknown());

export const RunDetail = RunSummary.extend({
  ...PullRequestOutcome.shape,
  ask_fabro: AskAvailability,
  web_url: Text.nullable(),
  continued_by: Text.optional().describe("The run that has taken over from this one, by a continuation or an undo."),
  has_environment: z
    .boolean()
    .optional()
    .describe("For an ended run that has a Slack thread: it can go on without being sent an environment."),
});
export type RunDetail = z.infer<typeof RunDetail>;

/** What the routes that create or control a run return: its summary, with `run_id` repeated as `id`. */
export const RunStatusBody = RunSummary.extend({ id: Text });
export type RunStatusBody = z.infer<typeof RunStatusBody>;

export const WaitingQuestion = OpenQuestion.extend({ run_id: Text, title: Text, asked_at: Text });
export type WaitingQuestion = z.infer<typeof WaitingQuestion>;

export const StageSummary = z.object({
  id: Text,
  name: Text,
  node_id: Text,
  visit: Count,
  status: StageStatus,
  started_at: Text,
  duration_secs: z.number().nullable(),
});
export type StageSummary = z.infer<typeof StageSummary>;

export const BillingReport = z.object({
  stages: z.array(
    z.object({
      stage: z.object({ id: Text, name: Text }),
      model: z.object({ id: Text }).nullable(),
      billing: Tokens,
      runtime_secs: z.number(),
    }),
  ),
  totals: Tokens.extend({ runtime_secs: z.number() }),
  by_model: z.array(z.object({ model: z.object({ id: Text }), stages: Count, billing: Tokens })),
  caps: SpendingCaps,
});
export type BillingReport = z.infer<typeof BillingReport>;

const FileSide = z.object({ name: Text, contents: Text.nullable() });
export const FileChange = z.object({
  old_file: FileSide,
  new_file: FileSide,
  change_kind: Text,
  /** Null if any of the three flags is set. `truncated` means that the patch is too large. */
  unified_patch: Text.nullable(),
  sensitive: z.boolean(),
  binary: z.boolean(),
  truncated: z.boolean(),
});
export type FileChange = z.infer<typeof FileChange>;

export const FilePage = z.object({
  data: z.array(FileChange),
  meta: z.object({
    has_more: z.boolean(),
    truncated: z.boolean(),
    total_changed: Count,
    stats: z.object({ additions: Count, deletions: Count }),
  }),
});
export type FilePage = z.infer<typeof FilePage>;

export const RunRecord = z.object({
  spec: Anything,
  graph_source: Text,
  start: Anything.nullable(),
  status: RunStatus,
  status_updated_at: Text,
  pending_control: RunSummary.shape.pending_control,
  checkpoint: Anything.nullable(),
  checkpoints: z.array(z.tuple([Count, Anything])),
  conclusion: Anything.nullable(),
  sandbox: Anything,
  pending_interviews: z.record(Text, Anything),
  stages: z.record(Text, Anything),
  final_patch: Text.nullable(),
  pull_request: Anything.nullable(),
  superseded_by: Text.nullable(),
});

export const RunDiff = z.object({ diff: Text, notes: z.array(Text).describe("What the diff does not show.") });
export type RunDiff = z.infer<typeof RunDiff>;

export const FileDiff = z.object({
  path: Text,
  old_path: Text.describe("It differs only for a rename."),
  old_mode: Text.nullable().describe("As git writes it. Null for a new file."),
  new_mode: Text.nullable(),
  additions: Count,
  deletions: Count,
  hunks: Text.describe("The patch from its first @@ line on, with its secrets masked."),
  hidden: z.enum(["secret", "binary", "too_large"]).optional().describe("Why there are no hunks."),
});
export type FileDiff = z.infer<typeof FileDiff>;

export const RunChanges = z.object({
  version: Text.describe("Identifies the run's files as they are now."),
  files: z.array(FileDiff).optional(),
  notes: z.array(Text).optional().describe("What the diff does not show."),
});
export type RunChanges = z.infer<typeof RunChanges>;

export const SlackRequest = z.strictObject({ env: z.record(Text, Text) });

export const WebRequest = z.strictObject({
  bind: Text.optional().describe("HOST:PORT, HOST or PORT. If TCP is already on, it must match the current address."),
  public_url: z
    .url({ protocol: /^https$/ })
    .nullish()
    .describe("The address of an HTTPS proxy in front of the supervisor. Null for none. Left out, it stays as it is."),
});
export const WebLink = z.object({ url: Text, sign_in_url: Text.describe("It works once, for ten minutes.") });
export type WebLink = z.infer<typeof WebLink>;
