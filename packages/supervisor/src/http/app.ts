import { STATUS_CODES } from "node:http";
import type { ErrorBody } from "@fabro/protocol/api";
import { API_ERRORS, type ApiErrorCode, codeOf, FabroError, isApiErrorCode } from "@fabro/protocol/errors";
import { type WebLink, WebRequest } from "@fabro/protocol/reports";
import { Hono } from "hono";
import { type Api, bodyOf, type RequestContext, type Services } from "./context.ts";
import { addEventRoutes } from "./event-routes.ts";
import { guard, SIGN_IN_PATH } from "./guard.ts";
import { addPages, signInPage } from "./pages.ts";
import { addRunRoutes } from "./run-routes.ts";
import { addSessionRoutes } from "./session-routes.ts";
import { addSteeringRoutes } from "./steering-routes.ts";
import { addWorkRoutes } from "./work-routes.ts";

function refusal(c: RequestContext, code: ApiErrorCode, detail: string): Response {
  const status = API_ERRORS[code];
  const body: ErrorBody = { errors: [{ status: String(status), title: STATUS_CODES[status] ?? "", detail, code }] };
  return c.json(body, status, code === "unauthorized" ? { "www-authenticate": "Bearer" } : {});
}

async function openApi(c: RequestContext): Promise<Response> {
  return c.json((await import("@fabro/protocol/openapi")).openApiDocument());
}

function addSystemRoutes(api: Api, { store, web, credentials }: Services): void {
  api.get("/openapi.json", openApi);

  api.post("/system/verify", async (c) => {
    await store.verify();
    return c.body(null, 204);
  });

  api.post("/system/web", async (c) => {
    const url = await web.listen((await bodyOf(c, WebRequest)).bind);
    return c.json({ url, sign_in_url: `${url}${SIGN_IN_PATH}?code=${credentials.newCode()}` } satisfies WebLink);
  });
}

export function createApp(services: Services): Api {
  const api: Api = new Hono();
  for (const add of [addSystemRoutes, addRunRoutes, addEventRoutes, addSteeringRoutes, addWorkRoutes, addSessionRoutes])
    add(api, services);

  const app: Api = new Hono();
  app.use(guard(services));
  app.get("/health", (c) => c.json(services.health()));
  app.route("/api/v1", api);
  // For the link in the app, since following a link sends only the cookie.
  app.get("/openapi.json", openApi);
  addPages(app, services);
  app.notFound((c) => refusal(c, "route_not_found", `There is no route ${c.req.method} ${c.req.path}.`));
  app.onError((error, c) => {
    const isPage = c.req.header("accept")?.includes("text/html") && !c.req.path.startsWith("/api/");
    if (codeOf(error) === "unauthorized" && isPage) return signInPage(c, c.req.path);
    if (error instanceof FabroError && isApiErrorCode(error.code)) return refusal(c, error.code, error.message);
    services.log(`${c.req.method} ${c.req.path}: ${error.stack}`);
    return refusal(c, "internal_error", `The supervisor met an internal error: ${error.message}`);
  });
  return app;
}
