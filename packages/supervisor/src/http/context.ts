import type { ServerResponse } from "node:http";
import type { Actor, BodyOf, Health, Page, QueryOf, ResultOf, RouteId } from "@fabro/protocol";
import { CALLER_RUN_HEADER, describeIssues, FabroError } from "@fabro/protocol";
import { PageQuery } from "@fabro/protocol/api";
import type { Home } from "@fabro/system";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context, Hono } from "hono";
import type * as z from "zod";
import type { Credentials } from "../access/credentials.ts";
import type { Web } from "../access/web.ts";
import type { Sessions } from "../ask/sessions.ts";
import type { SlackProcess } from "../notifications/slack-process.ts";
import type { RunCli } from "../own-processes.ts";
import type { PullRequests } from "../pull-requests/pull-requests.ts";
import type { Reviews } from "../pull-requests/reviews.ts";
import type { Rules } from "../requests/rules.ts";
import type { Updates } from "../requests/updates.ts";
import type { Run } from "../runs/run.ts";
import type { RunStore } from "../runs/run-store.ts";

export interface HonoEnv {
  Bindings: HttpBindings & { isTcp: boolean };
  Variables: { actor: Actor };
}
export type Api = Hono<HonoEnv>;
export type RequestContext = Context<HonoEnv>;

/** The route handlers' dependencies. */
export interface Services {
  home: Home;
  runCli: RunCli;
  store: RunStore;
  sessions: Sessions;
  pullRequests: PullRequests;
  reviews: Reviews;
  updates: Updates;
  rules: Rules;
  credentials: Credentials;
  web: Web;
  slack: SlackProcess;
  /** Where the built web app is. */
  appDirectory?: string;
  health(): Health;
  log(message: string): void;
}

/** What a route's handler is given. `body` and `query` check the request against the route's schemas. */
export interface Request<Id extends RouteId = RouteId> {
  c: RequestContext;
  actor: Actor;
  params: Record<
    "id" | "stage" | "path" | "image" | "steer" | "step" | "undo" | "question" | "session" | "turn",
    string
  >;
  body(maxBytes?: number): Promise<BodyOf<Id>>;
  query(): QueryOf<Id>;
  /** The run that the path names. */
  run(): Promise<Run>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a handler with no result may return a Promise<void>.
type Answer<Id extends RouteId> = Response | (ResultOf<Id> extends undefined ? void : ResultOf<Id>);

/** A handler returns the route's result, or builds the Response itself. */
export type Handlers = { [Id in RouteId]: (request: Request<Id>) => Answer<Id> | Promise<Answer<Id>> };

export const AS_JSON = { "content-type": "application/json" };
export const AS_TEXT = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };

/** A browser has no environment to send. */
export const isBrowser = (actor: Actor): boolean => actor.kind === "user" && actor.auth_method === "cookie";

/** For requests that use the user's keys or checkout with none of a run's bounds. */
export function checkIsPerson({ c, actor }: Pick<Request, "c" | "actor">): void {
  if (actor.kind !== "user" || c.req.header(CALLER_RUN_HEADER))
    throw new FabroError("person_needed", "Only a person can do this, from outside any run.");
}

export function checked<Value>(schema: z.ZodType<Value>, value: unknown): Value {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new FabroError("invalid_request", describeIssues(parsed.error.issues));
  return parsed.data;
}

/** For a route that writes to the raw response. HEAD is skipped, because Hono would answer it a second time. */
export function written(c: RequestContext, write: (response: ServerResponse) => void): Response {
  if (c.req.method === "HEAD") return c.body(null);
  write(c.env.outgoing);
  return RESPONSE_ALREADY_SENT;
}

export function pageOf<Item>(c: RequestContext, items: readonly Item[], maxPerPage = 100): Page<Item> {
  const { "page[limit]": limit, "page[offset]": offset } = checked(PageQuery, c.req.query());
  const end = offset + Math.min(limit, maxPerPage);
  return { data: items.slice(offset, end), meta: { has_more: end < items.length } };
}
