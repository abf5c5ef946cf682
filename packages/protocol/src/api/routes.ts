// Every route of the HTTP API. The supervisor serves this table, the client calls it, and OpenAPI describes it.
// Schemas are referred to by name and not imported, so that code which only calls a route loads no zod.
import type * as z from "zod";
import type { ApiErrorCode } from "../errors.ts";
import { LANDING_ROUTES } from "./landing-routes.ts";
import type { Page } from "./messages.ts";
import { PROJECT_ROUTES } from "./project-routes.ts";
import type * as schemas from "./route-schemas.ts";
import { SESSION_ROUTES } from "./session-routes.ts";

type Schemas = typeof schemas;
type SchemaName = { [Name in keyof Schemas]: Schemas[Name] extends z.ZodType ? Name : never }[keyof Schemas];
export type Method = "GET" | "POST" | "DELETE";

export interface Route {
  at: `${Method} /${string}`;
  summary: string;
  query?: SchemaName;
  body?: SchemaName;
  /** The status of a successful response. Default 200. */
  status?: 200 | 201 | 202 | 204;
  partialStatus?: 207;
  /** Set at most one of these: a value, a list, a page, server-sent events, or another media type. */
  json?: SchemaName;
  list?: SchemaName;
  page?: SchemaName;
  stream?: SchemaName;
  media?: string;
  /** Errors specific to this route. `errorsOf` in openapi.ts adds the common ones. */
  errors?: readonly ApiErrorCode[];
}

const RUN = "/api/v1/runs/{id}";
const CHANGE = { json: "RunStatusBody", errors: ["wrong_run_state"] } as const;
const FORK = {
  body: "ForkRequest",
  errors: ["checkpoint_not_found", "step_not_found", "wrong_run_state", "no_workspace", "git_failed"],
} as const;
const UNREACHABLE = ["run_not_steerable", "no_such_stage", "cli_agent_not_steerable"] as const;

/** Of two routes that fit a path, the earlier is taken. */
export const ROUTES = {
  getHealth: { at: "GET /health", summary: "Whether the supervisor is up", json: "Health" },
  getOpenApi: { at: "GET /api/v1/openapi.json", summary: "This document", json: "OpenApiDocument" },
  verifyJournals: {
    at: "POST /api/v1/system/verify",
    summary: "Reload the journals that another program changed",
    status: 204,
  },
  openWeb: {
    at: "POST /api/v1/system/web",
    summary: "Turn on TCP, and get a link that signs in",
    body: "WebRequest",
    json: "WebLink",
    errors: ["cannot_listen"],
  },
  connectSlack: {
    at: "POST /api/v1/system/slack",
    summary: "Keep the Slack tokens of this environment, and connect with them",
    body: "SlackRequest",
    status: 204,
  },

  listRuns: { at: "GET /api/v1/runs", summary: "List runs, newest first", query: "RunListQuery", page: "RunSummary" },
  createRun: {
    at: "POST /api/v1/runs",
    summary: "Create a run. An existing run_id returns that run",
    body: "CreateRunRequest",
    status: 201,
    json: "RunStatusBody",
    errors: ["journal_unavailable", "journal_damaged", "too_many_runs", "wrong_run_state"],
  },
  resolveRun: {
    at: "GET /api/v1/runs/resolve",
    summary: "Find a run by name or prefix",
    query: "ResolveQuery",
    json: "RunSummary",
    errors: ["ambiguous_run", "run_not_found"],
  },
  followFleet: {
    at: "GET /api/v1/fleet",
    summary: "Stream all runs, then each change to a run",
    query: "ListQuery",
    stream: "FleetUpdate",
  },
  followAll: {
    at: "GET /api/v1/attach",
    summary: "The new events of all runs",
    query: "AttachAllQuery",
    stream: "AnyEvent",
  },
  listAllQuestions: { at: "GET /api/v1/questions", summary: "The open questions of all runs", list: "WaitingQuestion" },

  getRun: { at: `GET ${RUN}`, summary: "One run", json: "RunDetail" },
  deleteRun: {
    at: `DELETE ${RUN}`,
    summary: "Delete a run",
    query: "DeleteQuery",
    status: 204,
    errors: ["wrong_run_state", "work_not_saved", "git_failed"],
  },
  freeRunCopies: {
    at: `DELETE ${RUN}/copies`,
    summary: "Free the copied files that an ended run did not change",
    status: 204,
    errors: ["git_failed"],
  },
  startRun: {
    at: `POST ${RUN}/start`,
    summary: "Start or resume a run",
    ...CHANGE,
    body: "StartRequest",
    errors: ["wrong_run_state", "no_environment"],
  },
  cancelRun: { at: `POST ${RUN}/cancel`, summary: "End a run", ...CHANGE },
  pauseRun: { at: `POST ${RUN}/pause`, summary: "Pause a run at its next round or stage", ...CHANGE },
  unpauseRun: {
    at: `POST ${RUN}/unpause`,
    summary: "Unpause a run, or raise its spending cap",
    ...CHANGE,
    body: "UnpauseRequest",
  },
  archiveRun: { at: `POST ${RUN}/archive`, summary: "Hide a run that has ended", ...CHANGE },
  unarchiveRun: { at: `POST ${RUN}/unarchive`, summary: "Bring an archived run back", ...CHANGE },
  continueRun: {
    at: `POST ${RUN}/continue`,
    summary: "Start a new run from this run's files and conversation",
    ...FORK,
    body: "ContinueRequest",
    errors: [
      ...FORK.errors,
      "no_such_stage",
      "images_not_supported",
      "image_not_found",
      "no_environment",
      "too_many_runs",
    ],
    status: 201,
    json: "RunStatusBody",
  },
  forkRun: { at: `POST ${RUN}/fork`, summary: "Create a run from a checkpoint or a step", ...FORK, json: "ForkResult" },
  rewindRun: {
    at: `POST ${RUN}/rewind`,
    summary: "Fork a run and archive it. 207 if only the fork was made",
    ...FORK,
    json: "RewindResult",
    partialStatus: 207,
  },

  ...LANDING_ROUTES,
  getRunRecord: { at: `GET ${RUN}/state`, summary: "The whole run as one document", json: "RunRecord" },
  getBilling: { at: `GET ${RUN}/billing`, summary: "Cost by stage and by model", json: "BillingReport" },
  getTimeline: { at: `GET ${RUN}/timeline`, summary: "The checkpoints", json: "Timeline" },
  listStages: { at: `GET ${RUN}/stages`, summary: "The stages so far", query: "PageQuery", page: "StageSummary" },
  getStageLog: { at: `GET ${RUN}/stages/{stage}/log`, summary: "A command's whole output", media: "text/plain" },
  listFiles: {
    at: `GET ${RUN}/files`,
    summary: "The changed files",
    query: "PageQuery",
    json: "FilePage",
    errors: ["no_workspace", "git_failed"],
  },
  getChanges: {
    at: `GET ${RUN}/changes`,
    summary: "The changed files for a review: all, those since an earlier answer, or one step's",
    query: "ChangesQuery",
    json: "RunChanges",
    errors: ["no_workspace", "step_not_found", "git_failed"],
  },
  getDiff: {
    at: `GET ${RUN}/diff`,
    summary: "What the run has changed, as a patch with its secrets masked",
    query: "DiffQuery",
    json: "RunDiff",
    errors: ["no_workspace", "git_failed"],
  },
  getGraph: {
    at: `GET ${RUN}/graph`,
    summary: "The workflow as an SVG diagram",
    query: "GraphQuery",
    media: "image/svg+xml",
  },
  getGraphSource: { at: `GET ${RUN}/graph/source`, summary: "The workflow's text", media: "text/plain" },
  listArtifacts: { at: `GET ${RUN}/artifacts`, summary: "The stored files", list: "Artifact" },
  getArtifact: {
    at: `GET ${RUN}/artifacts/{path}`,
    summary: "One stored file",
    media: "application/octet-stream",
    errors: ["artifact_not_found"],
  },
  getImage: {
    at: `GET ${RUN}/images/{image}`,
    summary: "An image that an event names",
    media: "application/octet-stream",
    errors: ["image_not_found"],
  },
  listEvents: { at: `GET ${RUN}/events`, summary: "A page of events", query: "EventPageQuery", page: "StoredEvent" },
  listStageEvents: {
    at: `GET ${RUN}/stages/{stage}/events`,
    summary: "A page of one stage's events",
    query: "EventPageQuery",
    page: "StoredEvent",
  },
  followRun: {
    at: `GET ${RUN}/attach`,
    summary: "Events until the run ends",
    query: "AttachQuery",
    stream: "AnyEvent",
  },

  steer: {
    at: `POST ${RUN}/steer`,
    summary: "Send a correction. An existing id returns its receipt",
    body: "SteerRequest",
    status: 202,
    json: "SteerReceipt",
    errors: [...UNREACHABLE, "use_answer_endpoint", "queue_full", "images_not_supported", "image_not_found"],
  },
  listSteers: { at: `GET ${RUN}/steers`, summary: "Every steer's receipt", list: "SteerReceipt" },
  getSteer: {
    at: `GET ${RUN}/steers/{steer}`,
    summary: "One receipt",
    json: "SteerReceipt",
    errors: ["steer_not_found"],
  },
  withdrawSteer: {
    at: `DELETE ${RUN}/steers/{steer}`,
    summary: "Take back a waiting steer",
    status: 204,
    errors: ["steer_not_found", "steer_already_delivered", "worker_control_unavailable"],
  },
  rememberSteer: {
    at: `POST ${RUN}/steers/{steer}/remember`,
    summary: "Save a steer as a rule for later stages and runs",
    body: "RememberRequest",
    json: "Remembered",
    errors: ["steer_not_found"],
  },
  getSteering: {
    at: `GET ${RUN}/steering`,
    summary: "The stages that a steer could reach now",
    json: "SteeringStatus",
  },
  interrupt: {
    at: `POST ${RUN}/interrupt`,
    summary: "Stop the agent until a steer or an unpause",
    body: "InterruptRequest",
    status: 202,
    errors: [...UNREACHABLE, "no_active_steerable_session"],
  },
  listSteps: { at: `GET ${RUN}/steps`, summary: "Every step, and the files that it changed", list: "StepSummary" },
  getStepDiff: {
    at: `GET ${RUN}/steps/{step}/diff`,
    summary: "What one step changed, as a patch",
    query: "StepDiffQuery",
    media: "text/plain",
    errors: ["step_not_found", "no_workspace", "git_failed"],
  },
  undo: {
    at: `POST ${RUN}/undo`,
    summary: "Take back steps, with their files. An existing id returns its receipt",
    body: "UndoRequest",
    status: 202,
    json: "UndoReceipt",
    errors: [
      "step_not_found",
      "undo_conflict",
      "undo_unavailable",
      "queue_full",
      "git_failed",
      "too_many_runs",
      "no_environment",
    ],
  },
  getUndo: {
    at: `GET ${RUN}/undos/{undo}`,
    summary: "An undo's receipt",
    json: "UndoReceipt",
    errors: ["undo_not_found"],
  },
  listQuestions: {
    at: `GET ${RUN}/questions`,
    summary: "The open questions",
    query: "PageQuery",
    page: "OpenQuestion",
  },
  answer: {
    at: `POST ${RUN}/questions/{question}/answer`,
    summary: "Answer a question",
    body: "AnswerRequest",
    status: 204,
    errors: ["invalid_answer", "self_answer_forbidden", "person_needed", "question_not_found", "question_closed"],
  },

  ...SESSION_ROUTES,
  ...PROJECT_ROUTES,
} as const satisfies Record<string, Route>;

export type RouteId = keyof typeof ROUTES;

type Value<Name> = Name extends SchemaName ? z.output<Schemas[Name]> : never;
type Declared<Id extends RouteId, Key extends string> =
  (typeof ROUTES)[Id] extends Record<Key, infer Name> ? Name : never;

export type BodyOf<Id extends RouteId> = Value<Declared<Id, "body">>;
export type QueryOf<Id extends RouteId> = Value<Declared<Id, "query">>;
export type ResultOf<Id extends RouteId, Entry = (typeof ROUTES)[Id]> = Entry extends { json: infer Name }
  ? Value<Name>
  : Entry extends { page: infer Name }
    ? Page<Value<Name>>
    : Entry extends { list: infer Name }
      ? { data: Value<Name>[] }
      : undefined;

export function endpointOf(id: RouteId): { method: Method; path: string } {
  const [method, path = ""] = ROUTES[id].at.split(" ");
  return { method: method as Method, path };
}

/** A route's method and address. `params` fill its path, in order. */
export function addressOf(
  id: RouteId,
  params: readonly string[] = [],
  query: object = {},
): { method: Method; path: string } {
  const { method, path } = endpointOf(id);
  const values = params.map(encodeURIComponent);
  const given = Object.entries(query).flatMap(([name, value]): [string, string][] =>
    value === undefined ? [] : [[name, String(value)]],
  );
  const search = given.length > 0 ? `?${new URLSearchParams(given)}` : "";
  return { method, path: path.replace(/\{\w+\}/g, () => values.shift() ?? "") + search };
}
