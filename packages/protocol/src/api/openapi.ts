import * as z from "zod";
import { API_ERRORS, type ApiErrorCode } from "../errors.ts";
import * as sessions from "../events/ask-sessions.ts";
import { AnyEvent, AnySessionEvent, StoredEvent, StreamedEvent } from "../events/event-unions.ts";
import * as shapes from "../events/values.ts";
import { BROWSER_KEY_HEADER } from "../ids.ts";
import { Graph, RunSpec } from "../spec/run-spec.ts";
import { VERSION } from "../version.ts";
import * as api from "./messages.ts";
import * as reports from "./reports.ts";
import * as routeSchemas from "./route-schemas.ts";
import { endpointOf, ROUTES, type Route, type RouteId } from "./routes.ts";
import * as steps from "./steps.ts";

const byName = { ...routeSchemas };

const COMMON_ERRORS: ApiErrorCode[] = [
  "unauthorized",
  "forbidden",
  "forbidden_host",
  "forbidden_origin",
  "internal_error",
];

function errorsOf(method: string, path: string, { query, body, errors = [] }: Route): ApiErrorCode[] {
  const missing = path.includes("{id}") ? "run_not_found" : path.includes("{session}") && "session_not_found";
  const stored: ApiErrorCode[] = missing ? [missing, "journal_damaged", "timed_out"] : [];
  if (missing && method !== "GET") stored.push("journal_unavailable");
  return [
    ...new Set([...(query || body ? (["invalid_request"] as const) : []), ...errors, ...stored, ...COMMON_ERRORS]),
  ];
}

function errorResponses(codes: readonly ApiErrorCode[]): Record<number, object> {
  const responses: Record<number, object> = {};
  for (const status of new Set(codes.map((code) => API_ERRORS[code]))) {
    const own = codes.filter((code) => API_ERRORS[code] === status);
    const error = z.object({
      status: z.literal(String(status)),
      title: z.string(),
      detail: z.string(),
      code: z.enum(own),
    });
    const { $schema: _dialect, ...schema } = z.toJSONSchema(z.object({ errors: z.array(error) }), { io: "input" });
    responses[status] = { description: own.join(", "), content: { "application/json": { schema } } };
  }
  return responses;
}

function parametersOf(path: string, query: z.ZodObject = z.object({})): object[] {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const inQuery = Object.entries(z.toJSONSchema(query).properties ?? {}).map(([name, schema]) => ({
    name,
    in: "query",
    required: !z.safeParse(query.shape[name], undefined).success,
    schema,
  }));
  return [...inPath, ...inQuery];
}

/** Object schemas allow extra properties, so that a generated client keeps working when a field is added. */
export function openApiDocument(): object {
  const registry = z.registry<{ id: string }>();
  const named = {
    ...shapes,
    ...api,
    ...reports,
    ...steps,
    ...sessions,
    Graph,
    RunSpec,
    StoredEvent,
    StreamedEvent,
    AnyEvent,
    AnySessionEvent,
  };
  const uri = (id: string): string => `#/components/schemas/${id}`;
  const reference = (schema: z.ZodType, id: string): object => {
    if (!registry.has(schema)) registry.add(schema, { id });
    return { $ref: uri(registry.get(schema)?.id ?? id) };
  };
  for (const [id, schema] of Object.entries(named)) if (schema instanceof z.ZodType) reference(schema, id);

  const responseOf = ({ json, list, page, stream, media }: Route, id: string): object => {
    if (media) return { description: "Done", content: { [media]: { schema: { type: "string" } } } };
    if (stream) {
      const description = "Server-sent events. The schema is that of each event's data.";
      return { description, content: { "text/event-stream": { schema: reference(byName[stream], id) } } };
    }
    const items = list ?? page;
    const meta = page && { meta: z.object({ has_more: z.boolean() }) };
    const schema = items ? z.object({ data: z.array(byName[items]), ...meta }) : json && byName[json];
    return { description: "Done", content: schema && { "application/json": { schema: reference(schema, id) } } };
  };

  const paths: Record<string, object> = {};
  for (const [id, route] of Object.entries<Route>(ROUTES)) {
    const { method, path } = endpointOf(id as RouteId);
    const { summary, status = 200, partialStatus } = route;
    const name = id.replace(/^./, (first) => first.toUpperCase());
    const body = route.body && byName[route.body];
    const requestBody = body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: reference(body, `${name}Body`) } },
    };
    const success = responseOf(route, `${name}Result`);
    const responses = {
      [status]: success,
      ...(partialStatus && { [partialStatus]: success }),
      ...errorResponses(errorsOf(method, path, route)),
    };
    const parameters = parametersOf(path, route.query && (byName[route.query] as z.ZodObject));
    paths[path] = {
      ...paths[path],
      [method.toLowerCase()]: { operationId: id, summary, parameters, requestBody, responses },
    };
  }

  const schemas = Object.entries(z.toJSONSchema(registry, { io: "input", uri }).schemas).map(
    ([id, { $schema: _dialect, $id: _id, ...schema }]) => [id, schema],
  );
  const description =
    "The socket needs no credentials. TCP needs the token, or both the cookie and the key that signing in gives a browser. Any other path is 404 route_not_found.";
  return {
    openapi: "3.1.0",
    info: { title: "fabro", version: VERSION, description },
    servers: [{ url: "/" }],
    security: [{ token: [] }, { browser: [] }, {}],
    paths,
    components: {
      schemas: Object.fromEntries(schemas),
      securitySchemes: {
        token: { type: "http", scheme: "bearer" },
        browser: {
          type: "apiKey",
          in: "header",
          name: BROWSER_KEY_HEADER,
          description: "Valid only with the cookie of a sign-in.",
        },
      },
    },
  };
}
