import { carriesOn } from "@fabro/format";
import type { EventDraft, QueryOf, RunStatusBody, RunSummary, StageState, StageSummary } from "@fabro/protocol";
import { isFinished, withoutBytes } from "@fabro/protocol";
import { ulid } from "ulid";
import { quoteComments } from "../requests/comments.ts";
import { continueRun } from "../requests/continuation.ts";
import { type Control, control } from "../requests/controls.ts";
import { forkRun, rewindRun } from "../requests/forks.ts";
import { heldEnvironment, requireEnvironment } from "../requests/held-environment.ts";
import { deleteRun, freeCopies, setArchived, startRun } from "../requests/lifecycle.ts";
import { resolveRun } from "../requests/resolve.ts";
import { forkAfterStep } from "../requests/step-forks.ts";
import { redactorFor, redactSpec } from "../runs/redact-spec.ts";
import type { Run } from "../runs/run.ts";
import { readInherited } from "../storage/inherited-files.ts";
import { ownEnvironment } from "../storage/run-files.ts";
import { MAX_LARGE_BODY_BYTES } from "./body.ts";
import { type Handlers, isBrowser, pageOf, type Request, type Services, written } from "./context.ts";
import { streamFleet } from "./fleet-stream.ts";

const MAX_RUNS = 100_000;

function statusBody(run: Run): RunStatusBody {
  return { id: run.id, ...run.summary() };
}

function listedBy({ ended_since = "", include_archived }: QueryOf<"followFleet">): (run: RunSummary) => boolean {
  return ({ status, end_time, created_at }) =>
    (include_archived || status.kind !== "archived") &&
    (!isFinished(status) || (end_time ?? created_at) >= ended_since);
}

type Ids =
  `${"create" | "resolve" | "get" | "delete" | "start" | "continue" | "fork" | "rewind" | "archive" | "unarchive" | Control}Run`;

export function runHandlers({
  store,
  sessions,
  web,
  pullRequests,
  slack,
}: Services): Pick<Handlers, Ids | "listRuns" | "followFleet" | "freeRunCopies" | "listStages"> {
  /** Returns the run's status after the change. */
  const changing = async (
    request: Pick<Request, "run">,
    change: (run: Run) => Promise<void>,
  ): Promise<RunStatusBody> => {
    const run = await request.run();
    await change(run);
    return statusBody(run);
  };
  return {
    listRuns: ({ c, query }) => pageOf(c, store.summaries().filter(listedBy(query())), MAX_RUNS),
    followFleet: ({ c, query }) => written(c, (response) => streamFleet(store, response, listedBy(query()))),
    async createRun({ body, actor }) {
      const {
        run_id: runId = ulid(),
        spec: given,
        env,
        start,
        unattended,
        notifications: targets,
        secrets,
        images: files,
      } = await body(MAX_LARGE_BODY_BYTES);
      const images = await store.jobs.shrinkImages(files);
      const own = { workspace: undefined, images: images.length > 0 ? images.map(withoutBytes) : undefined };
      const following: EventDraft[] = [{ event: "run.submitted", properties: {} }];
      if (start) following.push({ event: "run.queued", properties: { unattended } });
      const spec = redactSpec({ ...given, ...own }, redactorFor(given, { ...env, ...secrets }));
      // A child notifies whom its parent does, and its settings name the same secrets.
      const inherited = spec.parent?.depth
        ? readInherited(store.filesOf(store.summary(spec.parent.run_id).run_id))
        : {};
      const run = await store.create({ runId, spec, secrets, env, targets, images, actor, following, ...inherited });
      if (spec.settings.slack_channel) slack.connect(env);
      return statusBody(run);
    },
    resolveRun: ({ query }) => resolveRun(store.summaries(), query()),
    getRun({ params }) {
      const run = store.summary(params.id);
      const more = { ask_fabro: sessions.availability(run), web_url: web.pageOf(run.run_id) };
      const isOfSlack = run.slack_channel !== undefined && isFinished(run.status);
      const has_environment = isOfSlack ? heldEnvironment(store, web, run) !== undefined : undefined;
      const next = isFinished(run.status) ? store.summaries().find((other) => carriesOn(other, run)) : undefined;
      return { ...run, ...pullRequests.outcomeOf(run), ...more, has_environment, continued_by: next?.run_id };
    },
    async deleteRun({ params, query, actor }) {
      const { force, dry_run: dryRun } = query();
      await deleteRun(store, params.id, { force, dryRun }, actor);
    },
    async startRun(request) {
      const [start, { actor }] = [await request.body(), request];
      return changing(request, (run) => {
        if (isBrowser(actor) && !ownEnvironment(run.files)) start.env ??= requireEnvironment(store, web, run.summary());
        return startRun(store, run, start, actor);
      });
    },
    async continueRun({ run, body, actor }) {
      const [source, request] = [await run(), await body(MAX_LARGE_BODY_BYTES)];
      if (store.has(request.new_run_id ?? "")) return statusBody(await store.get(request.new_run_id ?? ""));
      const env = request.env ?? requireEnvironment(store, web, source.summary());
      const comments = request.comments?.length ? await quoteComments(source, request, store.jobs, env) : undefined;
      return statusBody(await continueRun(store, source, { ...request, comments, env }, actor));
    },
    async forkRun({ run, body, actor }) {
      const [source, request] = [await run(), await body()];
      const ofStep = await forkAfterStep(store, source, request, actor);
      if (ofStep) return ofStep;
      const { checkpoint: _checkpoint, ...result } = await forkRun(store, source, request, actor);
      return result;
    },
    async rewindRun({ c, run, body, actor }) {
      const result = await rewindRun(store, await run(), await body(), actor);
      return c.json(result, result.archived ? 200 : 207);
    },
    archiveRun: (request) =>
      changing(request, async (run) => {
        await setArchived(run, true, request.actor);
        // The archive has succeeded. Failing to free the copied files only wastes disk space.
        await freeCopies(store, run).catch(() => {});
      }),
    unarchiveRun: (request) => changing(request, (run) => setArchived(run, false, request.actor)),
    freeRunCopies: async ({ run }) => void (await freeCopies(store, await run())),
    cancelRun: (request) => changing(request, (run) => control(run, "cancel", request.actor)),
    pauseRun: (request) => changing(request, (run) => control(run, "pause", request.actor)),
    unpauseRun: (request) =>
      changing(request, async (run) => control(run, "unpause", request.actor, await request.body())),
    listStages: async ({ c, run }) => pageOf(c, [...(await run()).state.stages.values()].map(stageSummaryOf)),
  };
}

function stageSummaryOf({ id, nodeId, scope, status, startedAt, durationMs }: StageState): StageSummary {
  return {
    id,
    name: scope.node_label ?? nodeId,
    node_id: nodeId,
    visit: Number(id.slice(nodeId.length + 1)),
    status,
    started_at: startedAt,
    duration_secs: durationMs === undefined ? null : durationMs / 1000,
  };
}
