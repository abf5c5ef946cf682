import type { Health, Page } from "@fabro/protocol/api";
import { describeIssues, FabroError } from "@fabro/protocol/errors";
import type { Actor } from "@fabro/protocol/shapes";
import type { Graph } from "@fabro/protocol/spec";
import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import * as z from "zod";
import type { RunStore } from "../run-store.ts";

export type Api = Hono<{ Bindings: HttpBindings }>;
export type RequestContext = Context<{ Bindings: HttpBindings }>;

/** What the routes are handed. */
export interface Services {
  store: RunStore;
  /** Whoever can open the socket. */
  actor: Actor;
  health(): Health;
  /** Handed in, since the supervisor knows nothing of workflows. */
  drawGraph?(graph: Graph): Promise<string>;
  log(message: string): void;
}

const MAX_BODY_BYTES = 1024 * 1024;

export function checked<Value>(schema: z.ZodType<Value>, value: unknown): Value {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new FabroError("invalid_request", describeIssues(parsed.error.issues));
  return parsed.data;
}

/** An empty body reads as `{}`. */
export async function bodyOf<Body>(c: RequestContext, schema: z.ZodType<Body>, limit = MAX_BODY_BYTES): Promise<Body> {
  const chunks: Buffer[] = [];
  let length = 0;
  // An overlong body is read to its end, since a client that is still writing would miss the refusal.
  for await (const chunk of c.env.incoming as AsyncIterable<Buffer>) {
    length += chunk.length;
    if (length <= limit) chunks.push(chunk);
  }
  if (length > limit)
    throw new FabroError("invalid_request", `The request is ${length} bytes long and the limit is ${limit}.`);
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)).trim() || "{}");
  } catch {
    throw new FabroError("invalid_request", "The request body is not JSON.");
  }
  return checked(schema, value);
}

export function queryOf<Query>(c: RequestContext, schema: z.ZodType<Query>): Query {
  return checked(schema, c.req.query());
}

export const wholeNumber = (least: number): z.ZodType<number> => z.coerce.number().int().min(least);

const PageQuery = z.object({ "page[limit]": wholeNumber(1).default(20), "page[offset]": wholeNumber(0).default(0) });

export function pageOf<Item>(c: RequestContext, items: readonly Item[], mostPerPage = 100): Page<Item> {
  const { "page[limit]": limit, "page[offset]": offset } = queryOf(c, PageQuery);
  const end = offset + Math.min(limit, mostPerPage);
  return { data: items.slice(offset, end), meta: { has_more: end < items.length } };
}
