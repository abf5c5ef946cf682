import * as z from "zod";
import {
  Count,
  DropReason,
  ImageId,
  LineComment,
  Outcome,
  QuestionOption,
  QuestionType,
  RunFailureReason,
  RunSuccessReason,
  SteerKind,
  StoredImage,
} from "../events/values.ts";
import { ULID_PATTERN } from "../ids.ts";
import { MAX_ATTACHMENT_BYTES, MAX_COMMENT_LINES, MAX_COMMENTS, MAX_IMAGES, MAX_STEER_CHARACTERS } from "../limits.ts";
import { SpendingCaps } from "../spec/agent-settings.ts";
import { LauncherSettings, NodeKind, RunSpec } from "../spec/run-spec.ts";
import { byteLength } from "../text.ts";
import { steerTextProblem } from "./steer-text.ts";

export const Ulid = z.string().regex(ULID_PATTERN, "must be a ULID").toUpperCase();
const StageSelector = z.string().trim().min(1).max(1024);

const ActorName = z.string().min(1).max(200);

/** Whom a request is recorded as coming from, in place of the home's owner. */
export const ActingFor = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("agent"), name: ActorName.optional(), run_id: Ulid.optional() }),
  z.strictObject({ kind: z.literal("slack"), user_id: ActorName, name: ActorName }),
]);
export type ActingFor = z.infer<typeof ActingFor>;

const NotificationFields = { name: z.string(), events: z.array(z.string()).optional() };

/** A URL is a secret, so these are kept beside the journal and never in it. */
export const NotificationTarget = z.discriminatedUnion("provider", [
  z.object({ ...NotificationFields, provider: z.enum(["webhook", "slack"]), url: z.string() }),
  z.object({ ...NotificationFields, provider: z.literal("command"), command: z.array(z.string()).min(1) }),
]);
export type NotificationTarget = z.infer<typeof NotificationTarget>;

const ImageName = z.string().trim().min(1).max(255).optional();

export const NewImage = z.strictObject({
  base64: z.string().describe("A PNG, JPEG, GIF or WebP file."),
  name: ImageName,
});
export type NewImage = z.infer<typeof NewImage>;

const ImageOfSteer = z.strictObject({ id: ImageId.describe("Of an image in one of the run's earlier steers.") });

const listOfImages = <Item extends z.ZodType>(item: Item): z.ZodArray<Item> =>
  z.array(item).max(MAX_IMAGES, `The limit is ${MAX_IMAGES} images.`);

const Unattended = z.boolean().optional().describe("Nobody could answer, so agents are not offered a way to ask.");

export const CreateRunRequest = z.strictObject({
  images: listOfImages(NewImage).optional(),
  notifications: z.array(NotificationTarget).optional(),
  /** Variables that the spec's settings refer to. Unlike `env`, they last as long as the run is kept. */
  secrets: z.record(z.string(), z.string()).optional(),
  run_id: Ulid.optional(),
  spec: RunSpec,
  env: z.record(z.string(), z.string()),
  /** Queues the run in the same write that creates it. */
  start: z.boolean().optional(),
  unattended: Unattended,
});
export type CreateRunRequest = z.input<typeof CreateRunRequest>;

export const RunEnvironment = z.record(z.string(), z.string());

export const StartRequest = z.object({
  /** Picks up a run that failed or was cancelled. */
  resume: z.boolean().nullish(),
  unattended: Unattended,
  /** Used if the run has none: it is deleted when a run ends, and a fork starts without one. */
  env: RunEnvironment.optional(),
  /** A resumed run uses the entry that has the same name as its launcher. */
  launchers: z.array(LauncherSettings).optional(),
});
export type StartRequest = z.infer<typeof StartRequest>;

export const ForkRequest = z.object({ target: z.string().trim().min(1).nullish(), new_run_id: Ulid.optional() });
export type ForkRequest = z.infer<typeof ForkRequest>;

export const ForkResult = z.object({
  source_run_id: z.string(),
  new_run_id: z.string(),
  target: z.string(),
  missing_files: z
    .array(z.string())
    .describe("Ignored files that the source run made or changed, and that the new run lacks."),
});
export type ForkResult = z.infer<typeof ForkResult>;

export const TimelineEntry = z.object({
  ordinal: Count,
  node_name: z.string(),
  visit: Count,
  checkpoint_seq: Count,
  run_commit_sha: z.string().nullable(),
});
export type TimelineEntry = z.infer<typeof TimelineEntry>;

export const SteerText = z
  .string()
  .trim()
  .superRefine((text, context) => {
    const problem = steerTextProblem(text);
    if (problem) context.addIssue(problem);
  });

const CommentRequest = z
  .strictObject({
    path: z.string().min(1).max(4096).describe("From the root of the repository."),
    line: z.int().min(1),
    end_line: z.int().min(1).optional(),
    side: LineComment.shape.side,
    text: SteerText.optional(),
    quote: z.string().optional().describe("The lines as the sender saw them. Without it, fabro reads them now."),
  })
  .refine(({ line, end_line = line }) => end_line >= line, "The last line is before the first.")
  .refine(
    ({ line, end_line = line }) => end_line - line < MAX_COMMENT_LINES,
    `A comment covers ${MAX_COMMENT_LINES} lines at most.`,
  );

const SteerContent = z.strictObject({
  text: SteerText.optional().describe("Required, unless there are images, or comments that each have a text."),
  images: listOfImages(z.union([NewImage, ImageOfSteer])).nullish(),
  comments: z.array(CommentRequest).max(MAX_COMMENTS).nullish(),
  attachment: z
    .string()
    .refine((text) => byteLength(text) <= MAX_ATTACHMENT_BYTES, `is over the limit of ${MAX_ATTACHMENT_BYTES} bytes`)
    .nullish(),
});
export type SteerContent = z.infer<typeof SteerContent>;

const saysSomething = ({ text, comments, images }: SteerContent): unknown =>
  text !== undefined || (comments?.length ? comments.every((each) => each.text) : images?.length);
const SAYS_NOTHING = { path: ["text"], error: "A steer needs a text, an image, or comments that each have a text." };

export const SteerRequest = SteerContent.extend({
  interrupt: z.boolean().nullish(),
  follow_up: z.boolean().nullish(),
  stage: StageSelector.nullish(),
  id: Ulid.nullish(),
})
  .refine(saysSomething, SAYS_NOTHING)
  .refine(({ interrupt, follow_up }) => !(interrupt && follow_up), "A steer is an interrupt or a follow-up, not both.");
export type SteerRequest = z.infer<typeof SteerRequest>;

export const ContinueRequest = SteerContent.extend({
  unattended: Unattended,
  env: RunEnvironment.optional().describe("By default, one that the supervisor holds for the run's repository."),
  new_run_id: Ulid.optional().describe("It is also the id of the new run's first steer."),
}).refine(saysSomething, SAYS_NOTHING);
export type ContinueRequest = z.infer<typeof ContinueRequest>;

export const UnpauseRequest = SpendingCaps;

export const InterruptRequest = z.strictObject({ stage: StageSelector.nullish() });

/** Accepts `kind` with its fields, or `selected_option_key(s)` and `value`. Unknown keys are ignored. */
export const AnswerRequest = z
  .object({
    kind: z.enum(["yes", "no", "selected", "multi_selected", "text"]).nullable(),
    option_key: z.string().nullable(),
    option_keys: z.array(z.string()).nullable(),
    text: z.string().max(MAX_STEER_CHARACTERS).nullable(),
    selected_option_key: z.string().nullable(),
    selected_option_keys: z.array(z.string()).nullable(),
    value: z.string().max(MAX_STEER_CHARACTERS).nullable(),
    note: z.string().trim().max(MAX_STEER_CHARACTERS).nullable(),
    /** A name to record beside the authenticated actor. */
    by: z.string().trim().max(200).nullable(),
    /** Lets a client repeat a request whose reply it lost. */
    answer_id: Ulid.nullable(),
  })
  .partial();
export type AnswerRequest = z.infer<typeof AnswerRequest>;

export const SteerReceipt = z.object({
  steer_id: z.string(),
  text: z.string(),
  kind: SteerKind,
  status: z.enum(["accepted", "buffered", "queued", "delivered", "dropped"]),
  stages: z.array(z.string()),
  reason: DropReason.optional(),
  images: z.array(StoredImage).optional(),
  /** Only when a steer is accepted: an earlier run of this repository that got the same correction. */
  also_given_to: z.string().optional(),
});
export type SteerReceipt = z.infer<typeof SteerReceipt>;

export const RememberRequest = z.strictObject({ scope: z.enum(["project", "user"]).optional() });

/** `is_new` is false if the file already had the rule. */
export const Remembered = z.object({ rule: z.string(), file: z.string(), is_new: z.boolean() });
export type Remembered = z.infer<typeof Remembered>;

const BlockedReason = z.literal("human_input_required");
const UnarchivedStatus = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(["submitted", "queued", "starting", "running", "dead"]) }),
  z.object({ kind: z.literal("blocked"), blocked_reason: BlockedReason }),
  z.object({ kind: z.literal("paused"), prior_block: BlockedReason.nullable() }),
  z.object({ kind: z.literal("succeeded"), reason: RunSuccessReason }),
  z.object({ kind: z.literal("failed"), reason: RunFailureReason }),
]);
export const RunStatus = z.union([
  UnarchivedStatus,
  z.object({ kind: z.literal("archived"), prior: UnarchivedStatus }),
]);
export type UnarchivedStatus = z.infer<typeof UnarchivedStatus>;
export type RunStatus = z.infer<typeof RunStatus>;

export const ActiveStage = z.object({
  stage_id: z.string(),
  handler_type: NodeKind,
  /** The names of the stage's tool calls that have no result yet. */
  tools: z.array(z.string()),
  held: z.boolean(),
  /** The stage is waiting to retry a model request. */
  retrying: z.boolean(),
  /** The provider outage or usage limit that the stage is waiting out. */
  outage: z.object({ error: z.string(), next_try_at: z.string() }).optional(),
});
export type ActiveStage = z.infer<typeof ActiveStage>;

export const RunSummary = z.object({
  run_id: z.string(),
  name: z.string().nullable(),
  workflow_name: z.string(),
  workflow_slug: z.string(),
  goal: z.string(),
  title: z.string(),
  labels: z.record(z.string(), z.string()),
  group: RunSpec.shape.group,
  parent: RunSpec.shape.parent,
  slack_channel: z.string().optional().describe("Where the run is announced."),
  source_directory: z.string(),
  repository_root: z.string().nullable(),
  repository: z.object({ name: z.string() }),
  in_place: z.boolean(),
  dry_run: z.boolean(),
  workspace: RunSpec.shape.workspace.unwrap().nullable(),
  git: RunSpec.shape.git.unwrap().nullable(),
  workspace_ready: z.boolean(),
  exclude_globs: z.array(z.string()),
  forked_from: z.string().nullable(),
  is_continuation: z.boolean().optional(),
  /** For a run that an undo started: the part of its totals that `forked_from` spent. */
  inherited: RunSpec.shape.fork_source_ref.unwrap().shape.inherited,
  /** The run has no workspace yet, and will fill it from a step's snapshot. */
  is_from_step: z.boolean().optional(),
  superseded_by: z.string().nullable(),
  keeps_container: z.boolean().optional().describe("Its container stays after it has ended."),
  created_at: z.string(),
  start_time: z.string().nullable(),
  end_time: z.string().nullable(),
  duration_ms: Count.nullable(),
  stopped_ms: Count.optional().describe("How long it lay ended before it was resumed. Its duration leaves that out."),
  status: RunStatus,
  error: z.object({ message: z.string() }).nullable(),
  pending_control: z.enum(["cancel", "pause"]).nullable(),
  worker_pid: z.int().nullable(),
  awaits_machine: z.boolean().optional().describe("It has work, and its launcher has no worker connected."),
  last_seq: Count,
  models: z.array(z.string()),
  /** Null if a price is unknown. */
  total_usd_micros: Count.nullable(),
  total_tokens: Count,
  /** Why the run paused itself, if it reached a spending cap. */
  passed_cap: z.string().nullable(),
  held_by_parent: z.string().optional().describe("Why the run that started this one keeps it paused."),
  /** Why the run paused itself, if an agent was stuck in a loop. */
  loop: z.string().optional(),
  /** Changed files that are left out of the run's branch because they contain a secret. */
  secret_files: z.array(z.string()).optional(),
  /** Some of the tokens or of the cost is an estimate. */
  estimated: z.boolean().optional(),
  active_stages: z.array(ActiveStage),
  /** The text of each question that waits for a person, cut to a line. */
  open_questions: z.array(z.string()),
  /** Nodes whose last outcome failed. */
  failed_stages: z.array(z.string()),
  files_changed: Count,
});
export type RunSummary = z.infer<typeof RunSummary>;

/** One message of `GET /fleet`. The first on a connection is `whole`, and replaces all that the watcher knew. */
export const FleetUpdate = z.object({ whole: z.boolean(), runs: z.array(RunSummary), removed: z.array(z.string()) });
export type FleetUpdate = z.infer<typeof FleetUpdate>;

/** The stages that a steer sent now could reach. */
export const SteeringStatus = z.object({
  status: RunStatus,
  active_stages: z.array(ActiveStage),
  /** The nodes with a model that the run can still reach. */
  ahead: z.array(z.object({ node_id: z.string(), handler_type: NodeKind })),
});
export type SteeringStatus = z.infer<typeof SteeringStatus>;

export const OpenQuestion = z.object({
  id: z.string(),
  text: z.string(),
  stage: z.string(),
  question_type: QuestionType,
  options: z.array(QuestionOption),
  allow_freeform: z.boolean(),
  timeout_seconds: z.number().nullable(),
  context_display: z.string().nullable(),
  /** For a permission question, whose `context_display` is the call. */
  permits_tool: z.string().optional(),
  is_from_agent: z.boolean().optional().describe("The agent itself asks, so another agent may answer."),
  to: z.string().nullable(),
});
export type OpenQuestion = z.infer<typeof OpenQuestion>;

export const StageStatus = z.enum([...Outcome.options, "running", "retrying", "cancelled"]);
export type StageStatus = z.infer<typeof StageStatus>;

export const Health = z.object({
  status: z.literal("ok"),
  pid: z.int(),
  version: z.string(),
  /** `changed`: the install was moved or replaced since the supervisor started. `fault`: why no worker can start. */
  install: z.object({ directory: z.string(), changed: z.boolean(), fault: z.string().nullable() }).optional(),
  bind: z.string(),
  /** Null while TCP is off. */
  web_url: z.string().nullable(),
  started_at: z.string(),
  uptime_seconds: Count,
  max_concurrent_runs: Count,
  /** Runs that have a worker or wait for one. */
  active_runs: Count,
});
export type Health = z.infer<typeof Health>;

export interface Page<Item> {
  data: Item[];
  meta: { has_more: boolean };
}

export interface ErrorBody {
  errors: { status: string; title: string; detail: string; code: string }[];
}
