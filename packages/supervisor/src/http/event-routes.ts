import { createReadStream, existsSync } from "node:fs";
import { Readable } from "node:stream";
import { AttachAllQuery, AttachQuery, EventPageQuery } from "@fabro/protocol/queries";
import type { Journal } from "../storage/journal.ts";
import { stageLogPath } from "../storage/run-files.ts";
import { type Api, queryOf, type RequestContext, type Services, written } from "./context.ts";
import { streamAllRuns, streamRun } from "./run-streams.ts";

const MOST_EVENTS = 1000;
const MOST_PAGE_CHARACTERS = 16 * 1024 * 1024;

/** The journal's lines go out as they are stored. */
export async function eventPage(
  c: RequestContext,
  { journal }: { journal: Journal },
  wanted: (line: string) => boolean = () => true,
): Promise<Response> {
  const { since_seq, limit } = queryOf(c, EventPageQuery);
  const lines: string[] = [];
  let characters = 0;
  let hasMore = false;
  for await (const line of journal.linesFrom(since_seq)) {
    if (!wanted(line)) continue;
    hasMore = lines.length >= Math.min(limit, MOST_EVENTS) || characters > MOST_PAGE_CHARACTERS;
    if (hasMore) break;
    lines.push(line);
    characters += line.length;
  }
  return c.body(`{"data":[${lines.join(",")}],"meta":{"has_more":${hasMore}}}`, 200, {
    "content-type": "application/json",
  });
}

export function addEventRoutes(api: Api, { store }: Services): void {
  api.get("/runs/:id/events", async (c) => eventPage(c, { journal: await store.journalOf(c.req.param("id")) }));

  api.get("/runs/:id/stages/:stage/events", async (c) =>
    eventPage(c, await store.get(c.req.param("id")), (line) => JSON.parse(line).stage_id === c.req.param("stage")),
  );

  api.get("/runs/:id/stages/:stage/log", async (c) => {
    const path = stageLogPath((await store.get(c.req.param("id"))).files, c.req.param("stage"));
    const headers = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };
    return new Response(existsSync(path) ? (Readable.toWeb(createReadStream(path)) as ReadableStream) : "", {
      headers,
    });
  });

  api.get("/runs/:id/attach", async (c) => {
    const run = await store.get(c.req.param("id"));
    const { since_seq = run.state.lastSeq + 1, live, activity } = queryOf(c, AttachQuery);
    return written(c, (response) => streamRun(run, response, Math.max(1, since_seq), { live, activity }));
  });

  api.get("/attach", (c) => {
    const { run_id, live } = queryOf(c, AttachAllQuery);
    return written(c, (response) =>
      streamAllRuns(store, response, run_id.toUpperCase().split(",").filter(Boolean), live),
    );
  });
}
