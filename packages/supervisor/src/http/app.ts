import { STATUS_CODES } from "node:http";
import type { ApiErrorCode, ErrorBody, Route, RouteId } from "@fabro/protocol";
import { API_ERRORS, codeOf, endpointOf, FabroError, isApiErrorCode, ROUTES } from "@fabro/protocol";
import { openApiDocument, routeSchemas } from "@fabro/protocol/api";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import * as z from "zod";
import { jsonOf } from "./body.ts";
import type { Api, Handlers, Request, RequestContext, Services } from "./context.ts";
import { checked } from "./context.ts";
import { eventHandlers } from "./event-routes.ts";
import { guard, SIGN_IN_PATH } from "./guard.ts";
import { landingHandlers } from "./landing-routes.ts";
import { addPages, signInPage } from "./pages.ts";
import { projectHandlers } from "./project-routes.ts";
import { runHandlers } from "./run-routes.ts";
import { sessionHandlers } from "./session-routes.ts";
import { steeringHandlers } from "./steering-routes.ts";
import { stepHandlers } from "./step-routes.ts";
import { workHandlers } from "./work-routes.ts";

const schemas = { ...routeSchemas };

function errorResponse(c: RequestContext, code: ApiErrorCode, detail: string): Response {
  const status = API_ERRORS[code];
  const body: ErrorBody = { errors: [{ status: String(status), title: STATUS_CODES[status] ?? "", detail, code }] };
  return c.json(body, status, code === "unauthorized" ? { "www-authenticate": "Bearer" } : {});
}

function handlersFor(services: Services): Handlers {
  const { store, web, credentials } = services;
  return {
    getHealth: () => services.health(),
    getOpenApi: ({ c }) => c.json(openApiDocument()),
    verifyJournals: () => store.verify(),
    async openWeb({ body }) {
      const { bind, public_url } = await body();
      const url = await web.listen(bind, public_url);
      return { url, sign_in_url: `${url}${SIGN_IN_PATH}?code=${credentials.newCode()}` };
    },
    connectSlack: async ({ body }) => services.slack.connect((await body()).env, { replaces: true }),
    ...runHandlers(services),
    ...eventHandlers(services),
    ...steeringHandlers(services),
    ...stepHandlers(services),
    ...workHandlers(services),
    ...landingHandlers(services),
    ...sessionHandlers(services),
    ...projectHandlers(services),
  };
}

function addRoute(app: Api, id: RouteId, handler: (request: Request) => unknown, { store }: Services): void {
  const { body, query, status = 200 }: Route = ROUTES[id];
  const { method, path } = endpointOf(id);
  const schemaOf = (name: Route["body"]): z.ZodType<never> => (name ? schemas[name] : z.never()) as z.ZodType<never>;
  app.on(method, path.replace("{path}", ":path{.+}").replace(/\{(\w+)\}/g, ":$1"), async (c) => {
    const params = c.req.param() as Request["params"];
    const result = await handler({
      c,
      params,
      actor: c.var.actor,
      body: async (maxBytes) => checked(schemaOf(body), await jsonOf(c.env.incoming, store.jobs, maxBytes)),
      query: () => checked(schemaOf(query), c.req.query()),
      run: () => store.get(params.id),
    });
    if (result instanceof Response || result === RESPONSE_ALREADY_SENT) return result as Response;
    return result === undefined || status === 204 ? c.body(null, status) : c.json(result, status);
  });
}

export function createApp(services: Services): Api {
  const app: Api = new Hono();
  app.use(guard(services));
  const handlers = handlersFor(services);
  for (const id of Object.keys(ROUTES) as RouteId[])
    addRoute(app, id, handlers[id] as (request: Request) => unknown, services);
  // For the link in the app, since following a link sends only the cookie.
  app.get("/openapi.json", (c) => c.json(openApiDocument()));
  addPages(app, services);
  app.notFound((c) => errorResponse(c, "route_not_found", `There is no route ${c.req.method} ${c.req.path}.`));
  app.onError((error, c) => {
    const isPage = c.req.header("accept")?.includes("text/html") && !c.req.path.startsWith("/api/");
    if (codeOf(error) === "unauthorized" && isPage) return signInPage(c, services.home, c.req.path);
    if (error instanceof FabroError && isApiErrorCode(error.code)) return errorResponse(c, error.code, error.message);
    services.log(`${c.req.method} ${c.req.path}: ${error.stack}`);
    return errorResponse(c, "internal_error", `The supervisor had an internal error: ${error.message}`);
  });
  return app;
}
