import { excerpt, type JournalEvent, keepHeadAndTail } from "@fabro/protocol";
import * as z from "zod";
import { defineTool, findRun, MAX_RESULT_CHARACTERS, RunId } from "./call.ts";

const MAX_DETAIL_BYTES = 6000;
const EXCERPT_LENGTH = 200;
/** What says most about an event, where it has one of these. */
const TELLING = [
  "text",
  "message",
  "error",
  "question",
  "answer",
  "output",
  "arguments",
  "script",
  "response",
  "status",
];

function lineOf({ seq, ts, event, stage_id, properties }: JournalEvent, query: string): object {
  const all = JSON.stringify(properties);
  const fields = properties as Record<string, unknown>;
  const telling = TELLING.map((name) => fields[name]).find(Boolean);
  const found = query ? all.toLowerCase().indexOf(query) : -1;
  const text =
    found >= 0
      ? all.slice(Math.max(0, found - EXCERPT_LENGTH / 2))
      : typeof telling === "object"
        ? JSON.stringify(telling)
        : `${telling ?? ""}`;
  return {
    id: seq,
    ts,
    event,
    stage: stage_id,
    tool: fields.tool_name,
    text: excerpt(text, EXCERPT_LENGTH) || undefined,
  };
}

function detailOf({ seq, ts, event, stage_id, actor, properties }: JournalEvent): object {
  const text = JSON.stringify(properties);
  const shown = text.length > MAX_DETAIL_BYTES ? keepHeadAndTail(text, MAX_DETAIL_BYTES) : properties;
  return { id: seq, ts, event, stage: stage_id, actor, properties: shown };
}

export const eventsTool = defineTool({
  name: "fabro_run_events",
  description:
    "What happened in a run, oldest first. list gives a line for each event, search those that contain `query`, and details the content of `event_ids`.",
  input: z.strictObject({
    run_id: RunId,
    action: z.enum(["list", "details", "search"]).optional(),
    event_types: z
      .array(z.string())
      .optional()
      .describe("Names, or their starts, such as agent.message, agent.tool or stage."),
    event_ids: z.array(z.union([z.string(), z.int()])).optional(),
    query: z.string().optional(),
    first: z.int().min(1).max(100).optional().describe("How many. Default 30."),
    after: z
      .union([z.int(), z.string().regex(/^\d+$/)])
      .optional()
      .describe("The next_cursor of the last page."),
  }),
  annotations: { readOnlyHint: true },
  async run({ run_id, action = "list", event_types = [], event_ids = [], first = 30, after = 0, ...args }, call) {
    const run = await findRun(run_id, call);
    // As it stands in JSON, so that a quote or a backslash is found.
    const query = JSON.stringify(args.query ?? "")
      .slice(1, -1)
      .toLowerCase();
    const isWanted = ({ event, seq, id, properties }: JournalEvent): boolean =>
      (event_types.length === 0 || event_types.some((type) => event.startsWith(type))) &&
      (event_ids.length === 0 || event_ids.some((wanted) => [id, String(seq)].includes(String(wanted)))) &&
      (query === "" || `${event} ${JSON.stringify(properties)}`.toLowerCase().includes(query));
    const events: object[] = [];
    let room = MAX_RESULT_CHARACTERS;
    for await (const event of call.client.events(run.run_id, Number(after) + 1)) {
      if (!isWanted(event)) continue;
      const shown = action === "details" ? detailOf(event) : lineOf(event, query);
      room -= JSON.stringify(shown).length;
      if (events.length === first || room < 0) return { events, next_cursor: event.seq - 1 };
      events.push(shown);
    }
    return { events };
  },
});
