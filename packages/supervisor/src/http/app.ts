import { STATUS_CODES } from "node:http";
import type { ErrorBody } from "@fabro/protocol/api";
import { API_ERRORS, type ApiErrorCode, FabroError, isApiErrorCode } from "@fabro/protocol/errors";
import { Hono } from "hono";
import type { Api, Services } from "./context.ts";
import { addEventRoutes } from "./event-routes.ts";
import { addRunRoutes } from "./run-routes.ts";
import { addSteeringRoutes } from "./steering-routes.ts";
import { addWorkRoutes } from "./work-routes.ts";

function refusal(code: ApiErrorCode, detail: string): Response {
  const status = API_ERRORS[code];
  const body: ErrorBody = { errors: [{ status: String(status), title: STATUS_CODES[status] ?? "", detail, code }] };
  return new Response(JSON.stringify(body), { status, headers: { "content-type": "application/json" } });
}

export function createApp(services: Services): Api {
  const api: Api = new Hono();
  addRunRoutes(api, services);
  addEventRoutes(api, services);
  addSteeringRoutes(api, services);
  addWorkRoutes(api, services);

  const app: Api = new Hono();
  app.get("/health", (c) => c.json(services.health()));
  app.route("/api/v1", api);
  app.notFound((c) => refusal("route_not_found", `There is no route ${c.req.method} ${c.req.path}.`));
  app.onError((error, c) => {
    if (error instanceof FabroError && isApiErrorCode(error.code)) return refusal(error.code, error.message);
    services.log(`${c.req.method} ${c.req.path}: ${error.stack}`);
    return refusal("internal_error", `The supervisor met an internal error: ${error.message}`);
  });
  return app;
}
