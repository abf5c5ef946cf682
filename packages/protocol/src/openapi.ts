import * as z from "zod";
import * as api from "./api.ts";
import { API_ERRORS, type ApiErrorCode } from "./errors.ts";
import { AnyEvent, AnySessionEvent, StoredEvent, StreamedEvent } from "./event-shapes.ts";
import { BROWSER_KEY_HEADER } from "./ids.ts";
import * as reports from "./reports.ts";
import { type Result, ROUTES, type Route } from "./routes.ts";
import * as sessions from "./sessions.ts";
import * as shapes from "./shapes.ts";
import { Graph, RunSpec } from "./spec.ts";
import { VERSION } from "./version.ts";

const OF_ANY_ROUTE: ApiErrorCode[] = [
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
    ...new Set([...(query || body ? (["invalid_request"] as const) : []), ...errors, ...stored, ...OF_ANY_ROUTE]),
  ];
}

function refusals(codes: readonly ApiErrorCode[]): Record<number, object> {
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

/** Objects are left open, as inputs are, so that a client built on it survives a new field. */
export function openApiDocument(): object {
  const registry = z.registry<{ id: string }>();
  const named = {
    ...shapes,
    ...api,
    ...reports,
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

  const responseOf = (result: Result, id: string): object => {
    if (result === null) return { description: "Done" };
    if (typeof result === "string")
      return { description: "Done", content: { [result]: { schema: { type: "string" } } } };
    if (result instanceof z.ZodType)
      return { description: "Done", content: { "application/json": { schema: reference(result, id) } } };
    const description = "Server-sent events. The schema is that of each event's data.";
    return { description, content: { "text/event-stream": { schema: reference(result.stream, id) } } };
  };

  const paths: Record<string, object> = {};
  for (const [key, route] of Object.entries(ROUTES)) {
    const [method = "", path = ""] = key.split(" ");
    const { id, summary, query, body, results } = route;
    const name = id.replace(/^./, (first) => first.toUpperCase());
    const requestBody = body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: reference(body, `${name}Body`) } },
    };
    const successes = Object.entries(results).map(([status, result]) => [status, responseOf(result, `${name}Result`)]);
    const responses = { ...Object.fromEntries(successes), ...refusals(errorsOf(method, path, route)) };
    const operation = { operationId: id, summary, parameters: parametersOf(path, query), requestBody, responses };
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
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
