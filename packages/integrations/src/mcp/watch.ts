// The tools that find runs and wait for them.
import { briefStatus, needsPerson } from "@fabro/format";
import { excerpt, FabroError, isFinished, messageOf, type RunSummary } from "@fabro/protocol";
import { withTimeLimit } from "@fabro/system";
import * as z from "zod";
import {
  type Call,
  defineTool,
  findRun,
  isTimeUp,
  isVisible,
  MAX_RESULT_CHARACTERS,
  MAX_WAIT_SECONDS,
  RunId,
} from "./call.ts";
import { briefOf, listedOf, outcomeOf } from "./views.ts";

const READS = { readOnlyHint: true };
const MAX_TEXT_BYTES = 4000;
const Time = z
  .string()
  .refine((text) => !Number.isNaN(Date.parse(text)), "must be a date, such as 2026-05-01T12:00:00Z");

const Status = z.enum([
  "submitted",
  "queued",
  "starting",
  "running",
  "blocked",
  "paused",
  "succeeded",
  "failed",
  "cancelled",
  "archived",
  "dead",
]);

const Search = z
  .strictObject({
    run_ids: z.array(RunId),
    workflow: z.string(),
    labels: z.record(z.string(), z.string()),
    status: z.union([Status, z.array(Status)], `must be one of ${Status.options.join(", ")}, or a list of them`),
    archived: z.boolean().describe("True lists only archived runs, which are otherwise left out."),
    created_after: Time,
    created_before: Time,
    parent_id: RunId,
    first: z.int().min(1).max(50).describe("How many. Default 20."),
    after: z.string().describe("The next_cursor of the last page."),
  })
  .partial();

function fits(run: RunSummary, search: z.infer<typeof Search>): boolean {
  const { run_ids, workflow, labels = {}, status, archived, created_after, created_before, parent_id } = search;
  const createdAt = Date.parse(run.created_at);
  const statuses = [status ?? []].flat();
  return [
    !run_ids?.length || run_ids.some((id) => run.run_id.startsWith(id.toUpperCase()) || run.name === id),
    workflow === undefined || [run.workflow_slug, run.workflow_name].includes(workflow),
    Object.entries(labels).every(([name, value]) => run.labels[name] === value),
    statuses.length === 0 || statuses.includes(run.status.kind) || statuses.some((each) => each === briefStatus(run)),
    (run.status.kind === "archived") === (archived ?? statuses.includes("archived")),
    created_after === undefined || createdAt > Date.parse(created_after),
    created_before === undefined || createdAt < Date.parse(created_before),
    parent_id === undefined || run.parent?.run_id === parent_id,
  ].every(Boolean);
}

export const searchTool = defineTool({
  name: "fabro_run_search",
  description: "List fabro's runs, newest first.",
  input: Search,
  annotations: READS,
  async run({ first = 20, after, ...search }, call) {
    const { client, host } = call;
    if (search.parent_id !== undefined)
      search.parent_id = host.ownRun?.run_id ?? (await findRun(search.parent_id, call)).run_id;
    const all = (await client.runs()).filter((run) => isVisible(run, host));
    const start = after === undefined ? 0 : all.findIndex(({ run_id }) => run_id === after) + 1;
    if (after !== undefined && start === 0)
      throw new FabroError("usage", "`after` is no cursor of this list. Start again without it.");
    const found = all.slice(start).filter((run) => fits(run, search));
    return {
      runs: found.slice(0, first).map(listedOf),
      next_cursor: found.length > first ? found[first - 1]?.run_id : undefined,
    };
  },
});

export async function detailsOf(run: RunSummary, { client }: Call): Promise<object> {
  const receipts = run.status.kind === "dead" ? [] : await client.receipts(run.run_id);
  const undelivered = receipts
    .filter(({ status }) => status !== "delivered")
    .slice(-10)
    .map(({ steer_id, status, reason, text }) => ({ steer_id, status, reason, text: excerpt(text, 100) }));
  return {
    ...listedOf(run),
    running_tools: run.active_stages.flatMap(({ tools }) => tools).join(", ") || undefined,
    undelivered_steers: undelivered.length > 0 ? undelivered : undefined,
    ...(await outcomeOf(client, run, MAX_TEXT_BYTES)),
  };
}

export const getTool = defineTool({
  name: "fabro_run_get",
  description: "A run's status and cost, its open questions, and its agent's final reply once it has ended.",
  input: z.strictObject({ run_id: RunId }),
  annotations: READS,
  run: async ({ run_id }, call) => detailsOf(await findRun(run_id, call), call),
});

/** What the run cannot go on without, or "". It changes when a new question opens. */
async function needOf(run: RunSummary, { client }: Call): Promise<string> {
  if (isFinished(run.status) || !(needsPerson(run) || run.status.kind === "submitted")) return "";
  if (run.open_questions.length === 0) return briefStatus(run).replace("pausing", "paused");
  return (await client.questions(run.run_id)).map(({ id }) => id).join();
}

/** A steer or a pause for the waiting agent's own run takes effect only once this call has returned. */
async function isWanted({ run_id, pending_control }: RunSummary, { client }: Call): Promise<boolean> {
  const receipts = await client.receipts(run_id);
  return pending_control !== null || receipts.some(({ status, kind }) => status === "queued" && kind !== "follow_up");
}

/** A need ends only the first wait that meets it, or an agent that cannot answer would spend its money asking again. */
async function untilEndOrNeed(ids: readonly string[], call: Call, signal: AbortSignal): Promise<void> {
  const { client, memory, host } = call;
  let lastOwn: RunSummary | undefined;
  for await (const fleet of client.fleet({ endedSince: new Date(), signal })) {
    const live = ids.flatMap((id) => fleet.get(id) ?? []).filter(({ status }) => !isFinished(status));
    if (live.length === 0) return;
    const own = fleet.get(host.ownRun?.run_id ?? "");
    if (own && own !== lastOwn && (await isWanted(own, call))) return;
    lastOwn = own;
    for (const run of live) {
      const need = await needOf(run, call);
      if (need === "") memory.reported.delete(run.run_id);
      else if (need !== memory.reported.get(run.run_id)) return;
    }
  }
}

export const gatherTool = defineTool({
  name: "fabro_run_gather",
  description: `Wait until all these runs have ended, or one newly needs an answer or a person. It returns after ${MAX_WAIT_SECONDS} s at most, with timed_out: then call it again.`,
  input: z.strictObject({
    run_ids: z.array(RunId).min(1).max(50),
    timeout_seconds: z.number().nonnegative().optional(),
  }),
  annotations: READS,
  async run({ run_ids, timeout_seconds = MAX_WAIT_SECONDS }, call) {
    const { client, memory, timeUp } = call;
    const startedAt = performance.now();
    const found = await Promise.all(
      run_ids.map((run_id) =>
        findRun(run_id, call).catch((error: unknown) => ({ run_id, error: messageOf(error), isLate: isTimeUp(error) })),
      ),
    );
    const ids = found.flatMap((run) => ("isLate" in run ? [] : run.run_id));
    const [missing] = found.filter((run) => "isLate" in run && !run.isLate);
    if (ids.length === 0 && missing) throw new FabroError("run_not_found", String(missing.error));
    const hasTimedOut = await withTimeLimit(Math.max(1, timeout_seconds * 1000), timeUp, (signal) =>
      untilEndOrNeed(ids, call, signal).then(
        () => found.some((run) => "isLate" in run && run.isLate),
        (error: unknown) => signal.aborted || Promise.reject(error),
      ),
    );
    call.cancelled.throwIfAborted();
    const maxBytes = Math.max(200, Math.min(MAX_TEXT_BYTES, Math.floor(MAX_RESULT_CHARACTERS / 2 / found.length)));
    const runs = found.map(async (given) => {
      if ("isLate" in given) return { run_id: given.run_id, error: given.error };
      const run = await client.summary(given.run_id);
      memory.reported.set(run.run_id, await needOf(run, call));
      return { ...briefOf(run), ...(await outcomeOf(client, run, maxBytes)) };
    });
    return {
      runs: await Promise.all(runs),
      timed_out: hasTimedOut,
      elapsed_seconds: Math.round((performance.now() - startedAt) / 100) / 10,
    };
  },
});
