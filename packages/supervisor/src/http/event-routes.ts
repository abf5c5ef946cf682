import { createReadStream, existsSync } from "node:fs";
import { Readable } from "node:stream";
import { activityDrafts, isFinished, stamp } from "@fabro/protocol";
import type { Journal } from "../storage/journal.ts";
import { stageLogPath } from "../storage/run-files.ts";
import { AS_JSON, AS_TEXT, type Handlers, type Request, type Services, written } from "./context.ts";
import { streamAllRuns, streamEvents } from "./run-streams.ts";

const MAX_EVENTS = 1000;
const MAX_PAGE_CHARACTERS = 16 * 1024 * 1024;

/** The journal's lines go out as they are stored. */
export async function eventPage(
  { c, query }: Pick<Request<"listEvents">, "c" | "query">,
  journal: Journal,
  wanted: (line: string) => boolean = () => true,
): Promise<Response> {
  const { since_seq, limit } = query();
  const lines: string[] = [];
  let characters = 0;
  let hasMore = false;
  for await (const line of journal.linesFrom(since_seq)) {
    if (!wanted(line)) continue;
    hasMore = lines.length >= Math.min(limit, MAX_EVENTS) || characters > MAX_PAGE_CHARACTERS;
    if (hasMore) break;
    lines.push(line);
    characters += line.length;
  }
  return c.body(`{"data":[${lines.join(",")}],"meta":{"has_more":${hasMore}}}`, 200, AS_JSON);
}

export function eventHandlers({
  store,
}: Services): Pick<Handlers, "listEvents" | "listStageEvents" | "getStageLog" | "followRun" | "followAll"> {
  return {
    listEvents: async (request) => eventPage(request, await store.journalOf(request.params.id)),
    listStageEvents: async (request) =>
      eventPage(request, (await request.run()).journal, (line) => JSON.parse(line).stage_id === request.params.stage),
    async getStageLog({ run, params }) {
      const path = stageLogPath((await run()).files, params.stage);
      const body = existsSync(path) ? (Readable.toWeb(createReadStream(path)) as ReadableStream) : "";
      return new Response(body, { headers: AS_TEXT });
    },
    async followRun(request) {
      const run = await request.run();
      const { since_seq: sinceSeq = run.lastSeq + 1, live, activity } = request.query();
      const lastSeq = (): number | undefined => (isFinished(run.state.phase) ? run.lastSeq : undefined);
      const missed = (): string[] => activityDrafts(run.activity).map((draft) => JSON.stringify(stamp(run.id, draft)));
      return written(request.c, (response) =>
        streamEvents(run, response, { sinceSeq, lastSeq, live, activity: activity ? missed : undefined }),
      );
    },
    followAll({ c, query }) {
      const { run_id, live } = query();
      return written(c, (response) =>
        streamAllRuns(store, response, run_id.toUpperCase().split(",").filter(Boolean), live),
      );
    },
  };
}
