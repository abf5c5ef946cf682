import { once } from "node:events";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { confined, defineTool, FILE_TOOLS, type Tool } from "@fabro/agent";
import type { AskTurnConfig, BillingReport, ErrorBody, JournalEvent, Page, RouteId, RunSummary } from "@fabro/protocol";
import { addressOf, keepHeadAndTail } from "@fabro/protocol";
import { isInside, realPathOf } from "@fabro/system";
import * as z from "zod";

const MAX_PAGE_BYTES = 24_000;
const MAX_TEXT_BYTES = 400;
const MAX_ITEMS = 40;
const MAX_SCANNED = 50_000;

/** JSON with the middle cut out of long strings and arrays. */
function trimmed(value: unknown, textBytes: number): string {
  return JSON.stringify(value, (key, item) => {
    if (item === null || key === "provider_metadata") return undefined;
    if (typeof item === "string") return keepHeadAndTail(item, textBytes);
    if (!Array.isArray(item) || item.length <= MAX_ITEMS) return item;
    return [...item.slice(0, MAX_ITEMS / 4), `[${item.length - MAX_ITEMS} more]`, ...item.slice((-3 * MAX_ITEMS) / 4)];
  });
}

/** The tools accept any run id. The supervisor enforces access, because the token can read only this run. */
export function askTools(runId: string, { socket, token, directory, home }: AskTurnConfig): Tool[] {
  async function read<Body>(
    route: RouteId,
    id: string | undefined,
    signal: AbortSignal,
    query?: object,
  ): Promise<Body> {
    const { path } = addressOf(route, [id || runId], query);
    const headers = { authorization: `Bearer ${token}` };
    const [response] = await once(get({ socketPath: socket, path, headers, signal, agent: false }), "response");
    const body = await json(response);
    if (response.statusCode >= 400) throw new Error(`${response.statusCode}: ${(body as ErrorBody).errors[0]?.detail}`);
    return body as Body;
  }
  const run_id = z.string().optional().describe("Default: the run that you explain.");

  const runGet = defineTool({
    name: "fabro_run_get",
    description: "The run now: its goal, status, error and cost, its stages, its steers and its open questions.",
    parameters: z.object({ run_id }),
    effect: "read",
    async run({ run_id: id }, { signal }) {
      const summary = await read<RunSummary>("getRun", id, signal);
      const [billing, steers, questions] = await Promise.all([
        read<BillingReport>("getBilling", id, signal),
        ...(["listSteers", "listQuestions"] as const).map((route) => read<Page<unknown>>(route, id, signal)),
      ]);
      const stages = billing.stages.map(
        ({ stage, model, billing: { total_tokens, total_usd_micros }, runtime_secs }) => {
          return { id: stage.id, model: model?.id, runtime_secs, total_tokens, total_usd_micros };
        },
      );
      const whole = { ...summary, stages, steers: steers?.data, open_questions: questions?.data };
      return { output: keepHeadAndTail(trimmed(whole, 4 * MAX_TEXT_BYTES), MAX_PAGE_BYTES) };
    },
  });

  const runEvents = defineTool({
    name: "fabro_run_events",
    description:
      "A page of the run's events, oldest first, one a line. Long texts are cut; with limit 1 you get that event nearly whole. " +
      "To see how a run ended, start shortly before its last_seq.",
    parameters: z.object({
      run_id,
      since_seq: z.int().optional().describe("The first event to look at. Negative counts from the end."),
      limit: z.int().positive().optional().describe("Default 50."),
      stage: z.string().optional().describe("Only this stage, as NODE or NODE@VISIT."),
      event: z.string().optional().describe("Only names that start with this, such as stage. or agent.tool."),
      search: z.string().optional().describe("Only events that hold this text, in any letter case."),
    }),
    effect: "read",
    async run({ run_id: id, since_seq = 1, limit = 50, stage, event: prefix = "", search = "" }, { signal }) {
      const { last_seq } = await read<RunSummary>("getRun", id, signal);
      const isWanted = (event: JournalEvent): boolean =>
        event.event.startsWith(prefix) &&
        (!stage || stage === event.stage_id || stage === event.node_id) &&
        (search === "" ||
          JSON.stringify(event.properties).toLowerCase().includes(JSON.stringify(search).slice(1, -1).toLowerCase()));
      const first = Math.max(1, since_seq < 0 ? last_seq + 1 + since_seq : since_seq);
      const lines: string[] = [];
      let [next, room] = [first, MAX_PAGE_BYTES];
      const isFull = (): boolean => lines.length >= limit || room <= 0;
      while (next <= last_seq && next < first + MAX_SCANNED && !isFull()) {
        for (const event of (await read<Page<JournalEvent>>("listEvents", id, signal, { since_seq: next, limit: 1000 }))
          .data) {
          if (isFull()) break;
          next = event.seq + 1;
          if (!isWanted(event)) continue;
          const { seq, ts, stage_id, properties } = event;
          const line = trimmed(
            { seq, ts, event: event.event, stage_id, properties },
            limit === 1 ? MAX_PAGE_BYTES / 2 : MAX_TEXT_BYTES,
          );
          lines.push(keepHeadAndTail(line, limit === 1 ? MAX_PAGE_BYTES : 10 * MAX_TEXT_BYTES));
          room -= Buffer.byteLength(lines.at(-1) ?? "");
        }
      }
      const rest =
        next <= last_seq ? `[Go on with since_seq ${next}. The last is ${last_seq}.]` : "[There are no more.]";
      return { output: [...lines, rest].join("\n") };
    },
  });

  /** Allows only the workspace. If that contains fabro's home, also refuses the home and its ancestors. */
  function allows(path: string): boolean {
    const [workspace, hidden] = [realPathOf(directory), realPathOf(home)];
    return (
      isInside(path, workspace) && (isInside(workspace, hidden) || !(isInside(path, hidden) || isInside(hidden, path)))
    );
  }
  const files = FILE_TOOLS.filter(({ effect }) => effect === "read");
  return [runGet, runEvents, ...files.map((tool) => confined(tool, allows))];
}
