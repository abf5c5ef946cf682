// Every route, as the OpenAPI document describes it. A test holds the supervisor to this table.
import * as z from "zod";
import * as api from "./api.ts";
import type { ApiErrorCode } from "./errors.ts";
import { AnyEvent, AnySessionEvent, StoredEvent } from "./event-shapes.ts";
import * as queries from "./queries.ts";
import * as reports from "./reports.ts";
import * as sessions from "./sessions.ts";
import { Count } from "./shapes.ts";

/** A schema stands for JSON, `stream` for server-sent events, a string for a media type, and null for no body. */
export type Result = z.ZodType | { stream: z.ZodType } | string | null;

export interface Route {
  id: string;
  summary: string;
  query?: z.ZodObject;
  body?: z.ZodType;
  results: Record<number, Result>;
  /** Besides those that any route can give, and any route with a run, a session or an input. */
  errors?: ApiErrorCode[];
}

const listOf = (item: z.ZodType): z.ZodType => z.object({ data: z.array(item) });
const pageOf = (item: z.ZodType): z.ZodType =>
  z.object({ data: z.array(item), meta: z.object({ has_more: z.boolean() }) });
const route = (id: string, summary: string, results: Route["results"], more: Partial<Route> = {}): Route => ({
  id,
  summary,
  results,
  ...more,
});
const change = (id: string, summary: string, body?: z.ZodType): Route =>
  route(id, summary, { 200: reports.RunStatusBody }, { body, errors: ["wrong_run_state"] });

const paged = { query: queries.PageQuery };
const eventPaged = { query: queries.EventPageQuery };
const Rewound = api.ForkResult.extend({ archived: z.boolean(), archive_error: z.string().optional() });
const forking: Partial<Route> = {
  body: api.ForkRequest,
  errors: ["checkpoint_not_found", "wrong_run_state", "no_workspace", "git_failed"],
};
const REACHING: ApiErrorCode[] = ["run_not_steerable", "no_such_stage", "cli_agent_not_steerable"];
const [RUN, SESSION] = ["/api/v1/runs/{id}", "/api/v1/sessions/{session}"];

export const ROUTES: Record<string, Route> = {
  "GET /health": route("getHealth", "Whether the supervisor is up", { 200: api.Health }),
  "GET /api/v1/openapi.json": route("getOpenApi", "This document", { 200: z.looseObject({ openapi: z.string() }) }),
  "POST /api/v1/system/verify": route("verifyJournals", "Read again each journal that changed from outside", {
    204: null,
  }),
  "POST /api/v1/system/web": route(
    "openWeb",
    "Turn on TCP, and get a link that signs in",
    { 200: reports.WebLink },
    { body: reports.WebRequest, errors: ["cannot_listen"] },
  ),

  "GET /api/v1/runs": route(
    "listRuns",
    "List runs, newest first",
    { 200: pageOf(api.RunSummary) },
    { query: queries.PageQuery.extend(queries.ListQuery.shape) },
  ),
  "POST /api/v1/runs": route(
    "createRun",
    "Create a run. A known run_id gives that run",
    { 201: reports.RunStatusBody },
    { body: api.CreateRunRequest, errors: ["journal_unavailable", "journal_damaged"] },
  ),
  "GET /api/v1/runs/resolve": route(
    "resolveRun",
    "Find a run by name or prefix",
    { 200: api.RunSummary },
    { query: queries.ResolveQuery, errors: ["ambiguous_run", "run_not_found"] },
  ),
  "GET /api/v1/fleet": route(
    "followFleet",
    "The runs, then each that changes",
    { 200: { stream: api.FleetUpdate } },
    { query: queries.ListQuery },
  ),
  "GET /api/v1/attach": route(
    "followAll",
    "The new events of all runs",
    { 200: { stream: AnyEvent } },
    { query: queries.AttachAllQuery },
  ),
  "GET /api/v1/questions": route("listAllQuestions", "The open questions of all runs", {
    200: listOf(reports.WaitingQuestion),
  }),

  [`GET ${RUN}`]: route("getRun", "One run", { 200: reports.RunDetail }),
  [`DELETE ${RUN}`]: route(
    "deleteRun",
    "Delete a run",
    { 204: null },
    { query: queries.DeleteQuery, errors: ["wrong_run_state", "work_not_saved", "git_failed"] },
  ),
  [`DELETE ${RUN}/copies`]: route(
    "freeRunCopies",
    "Free the copied files that an ended run did not change",
    { 204: null },
    { errors: ["git_failed"] },
  ),
  [`POST ${RUN}/start`]: change("startRun", "Start or resume a run", api.StartRequest),
  [`POST ${RUN}/cancel`]: change("cancelRun", "End a run"),
  [`POST ${RUN}/pause`]: change("pauseRun", "Hold a run at its next round or stage"),
  [`POST ${RUN}/unpause`]: change("unpauseRun", "Let a run go on, or raise its cap", api.UnpauseRequest),
  [`POST ${RUN}/archive`]: change("archiveRun", "Hide a run that has ended"),
  [`POST ${RUN}/unarchive`]: change("unarchiveRun", "Bring an archived run back"),
  [`POST ${RUN}/continue`]: route(
    "continueRun",
    "Start a new run on its files and conversation",
    { 201: reports.RunStatusBody },
    { ...forking, body: api.ContinueRequest },
  ),
  [`POST ${RUN}/fork`]: route("forkRun", "Create a run from a checkpoint", { 200: api.ForkResult }, forking),
  [`POST ${RUN}/rewind`]: route(
    "rewindRun",
    "Fork a run and archive it. 207 if only the fork was made",
    { 200: Rewound, 207: Rewound },
    forking,
  ),

  [`POST ${RUN}/pull_request`]: route(
    "createPullRequest",
    "Push the branch and open a pull request, unless it has one",
    { 200: reports.PullRequest },
    {
      body: reports.PullRequestRequest,
      errors: ["wrong_run_state", "no_workspace", "uncommitted_base", "git_failed", "pull_request_failed"],
    },
  ),
  [`GET ${RUN}/pull_request`]: route("getPullRequest", "What came of it, once any try that is under way has ended", {
    200: reports.PullRequestOutcome,
  }),
  [`GET ${RUN}/state`]: route("getRunRecord", "The whole run as one document", { 200: reports.RunRecord }),
  [`GET ${RUN}/billing`]: route("getBilling", "Cost by stage and by model", { 200: reports.BillingReport }),
  [`GET ${RUN}/timeline`]: route("getTimeline", "The checkpoints", { 200: z.array(api.TimelineEntry) }),
  [`GET ${RUN}/stages`]: route("listStages", "The stages so far", { 200: pageOf(reports.StageSummary) }, paged),
  [`GET ${RUN}/stages/{stage}/log`]: route("getStageLog", "A command's whole output", { 200: "text/plain" }),
  [`GET ${RUN}/files`]: route(
    "listFiles",
    "The changed files",
    { 200: reports.FilePage },
    { ...paged, errors: ["no_workspace", "git_failed"] },
  ),
  [`GET ${RUN}/graph`]: route(
    "getGraph",
    "The workflow, drawn",
    { 200: "image/svg+xml" },
    { query: queries.GraphQuery },
  ),
  [`GET ${RUN}/graph/source`]: route("getGraphSource", "The workflow's text", { 200: "text/plain" }),
  [`GET ${RUN}/artifacts`]: route("listArtifacts", "The stored files", {
    200: listOf(z.object({ path: z.string(), bytes: Count })),
  }),
  [`GET ${RUN}/artifacts/{path}`]: route(
    "getArtifact",
    "One stored file",
    { 200: "application/octet-stream" },
    { errors: ["artifact_not_found"] },
  ),
  [`GET ${RUN}/events`]: route("listEvents", "A page of events", { 200: pageOf(StoredEvent) }, eventPaged),
  [`GET ${RUN}/stages/{stage}/events`]: route(
    "listStageEvents",
    "A page of one stage's events",
    { 200: pageOf(StoredEvent) },
    eventPaged,
  ),
  [`GET ${RUN}/attach`]: route(
    "followRun",
    "Events until the run ends",
    { 200: { stream: AnyEvent } },
    { query: queries.AttachQuery },
  ),

  [`POST ${RUN}/steer`]: route(
    "steer",
    "Send a correction. A known id gives its receipt",
    { 202: api.SteerReceipt },
    { body: api.SteerRequest, errors: [...REACHING, "use_answer_endpoint", "queue_full"] },
  ),
  [`GET ${RUN}/steers`]: route("listSteers", "Every steer's receipt", { 200: listOf(api.SteerReceipt) }),
  [`GET ${RUN}/steers/{steer}`]: route(
    "getSteer",
    "One receipt",
    { 200: api.SteerReceipt },
    { errors: ["steer_not_found"] },
  ),
  [`DELETE ${RUN}/steers/{steer}`]: route(
    "withdrawSteer",
    "Take back a waiting steer",
    { 204: null },
    { errors: ["steer_not_found", "steer_already_delivered", "worker_control_unavailable"] },
  ),
  [`GET ${RUN}/steering`]: route("getSteering", "What a steer would meet", { 200: api.SteeringOutlook }),
  [`POST ${RUN}/interrupt`]: route(
    "interrupt",
    "Stop the agent, and hold it",
    { 202: null },
    { body: api.InterruptRequest, errors: [...REACHING, "no_active_steerable_session"] },
  ),
  [`GET ${RUN}/questions`]: route("listQuestions", "The open questions", { 200: pageOf(api.OpenQuestion) }, paged),
  [`POST ${RUN}/questions/{question}/answer`]: route(
    "answer",
    "Answer a question",
    { 204: null },
    {
      body: api.AnswerRequest,
      errors: ["invalid_answer", "self_answer_forbidden", "question_not_found", "question_closed"],
    },
  ),

  [`POST ${RUN}/sessions`]: route(
    "createSession",
    "Begin an Ask Fabro conversation",
    { 201: sessions.AskSession },
    { body: sessions.CreateSessionRequest },
  ),
  [`GET ${RUN}/sessions`]: route(
    "listSessions",
    "The conversations about a run",
    { 200: pageOf(sessions.AskSession) },
    { query: queries.SessionListQuery },
  ),
  [`GET ${SESSION}`]: route("getSession", "One conversation", { 200: sessions.AskSession }),
  [`GET ${SESSION}/events`]: route(
    "listSessionEvents",
    "A page of its events",
    { 200: pageOf(AnySessionEvent) },
    eventPaged,
  ),
  [`GET ${SESSION}/attach`]: route(
    "followSession",
    "Its events, without end",
    { 200: { stream: AnySessionEvent } },
    { query: queries.SinceQuery },
  ),
  [`POST ${SESSION}/turns`]: route(
    "ask",
    "Ask, and get the turn's events. x-fabro-turn-id names it, and in a 409 x-fabro-active-turn-id names the other",
    { 200: { stream: AnySessionEvent } },
    { body: sessions.TurnRequest, errors: ["session_active_turn", "ask_unavailable"] },
  ),
  [`POST ${SESSION}/turns/{turn}/steer`]: route(
    "steerTurn",
    "Add a message to the turn that is running",
    { 202: sessions.AskSession },
    { body: sessions.TurnSteerRequest, errors: ["turn_not_active"] },
  ),
  [`POST ${SESSION}/turns/{turn}/interrupt`]: route(
    "interruptTurn",
    "End the turn that is running",
    { 202: AnySessionEvent },
    { errors: ["turn_not_active"] },
  ),
};
