import { pipeline } from "node:stream";
import { setImmediate as otherWork } from "node:timers/promises";
import {
  ContinueRequest,
  CreateRunRequest,
  ForkRequest,
  type Page,
  type RunSummary,
  StartRequest,
  UnpauseRequest,
} from "@fabro/protocol/api";
import type { EventDraft } from "@fabro/protocol/events";
import { DeleteQuery, ListQuery, ResolveQuery } from "@fabro/protocol/queries";
import type { RunDetail, RunStatusBody, StageSummary } from "@fabro/protocol/reports";
import { isFinished } from "@fabro/protocol/status";
import { ulid } from "ulid";
import { redactorFor, redactSpec } from "../redact-spec.ts";
import { continueRun } from "../requests/continuation.ts";
import { CONTROL_NAMES, control } from "../requests/controls.ts";
import { forkRun, rewindRun } from "../requests/forks.ts";
import { deleteRun, freeCopies, setArchived, startRun } from "../requests/lifecycle.ts";
import { resolveRun } from "../requests/resolve.ts";
import type { Run } from "../run.ts";
import { type Api, bodyOf, pageOf, queryOf, type RequestContext, type Services, written } from "./context.ts";
import { streamFleet } from "./fleet-stream.ts";

const MAX_SPEC_BYTES = 64 * 1024 * 1024;
const MOST_RUNS = 100_000;
const RUNS_PER_PIECE = 100;

export function statusBody(run: Run): RunStatusBody {
  return { id: run.id, ...run.summary() };
}

function listedBy(c: RequestContext): (run: RunSummary) => boolean {
  const { ended_since = "", include_archived } = queryOf(c, ListQuery);
  return ({ status, end_time, created_at }) =>
    (include_archived || status.kind !== "archived") &&
    (!isFinished(status) || (end_time ?? created_at) >= ended_since);
}

/** Ten thousand runs as one string would hold up every steer for 60 ms, and leave 30 MB behind. */
async function* jsonInPieces({ data, meta }: Page<RunSummary>): AsyncGenerator<string> {
  yield '{"data":[';
  for (let from = 0; from < data.length; from += RUNS_PER_PIECE) {
    yield (from > 0 ? "," : "") + JSON.stringify(data.slice(from, from + RUNS_PER_PIECE)).slice(1, -1);
    await otherWork();
  }
  yield `],"meta":${JSON.stringify(meta)}}`;
}

export function addRunRoutes(api: Api, { store, sessions, web, pullRequests }: Services): void {
  api.get("/runs", (c) => {
    const page = pageOf(c, store.summaries().filter(listedBy(c)), MOST_RUNS);
    return written(c, (response) =>
      // A client that leaves early is no fault.
      pipeline(jsonInPieces(page), response.writeHead(200, { "content-type": "application/json" }), () => {}),
    );
  });

  api.get("/fleet", (c) => written(c, (response) => streamFleet(store, response, listedBy(c))));

  api.post("/runs", async (c) => {
    const {
      run_id: runId = ulid(),
      spec,
      env,
      start,
      notifications: targets,
      secrets,
    } = await bodyOf(c, CreateRunRequest, MAX_SPEC_BYTES);
    const following: EventDraft[] = [{ event: "run.submitted", properties: {} }];
    if (start) following.push({ event: "run.queued", properties: {} });
    const redacted = redactSpec({ ...spec, workspace: undefined }, redactorFor(spec, { ...env, ...secrets }));
    return c.json(
      statusBody(
        await store.create({
          runId,
          spec: redacted,
          secrets,
          env,
          targets,
          actor: c.var.actor,
          following,
        }),
      ),
      201,
    );
  });

  api.get("/runs/resolve", (c) => c.json(resolveRun(store.summaries(), queryOf(c, ResolveQuery))));

  api.get("/runs/:id", (c) => {
    const run = store.summary(c.req.param("id"));
    return c.json({
      ...run,
      ...pullRequests.outcomeOf(run.run_id),
      ask_fabro: sessions.availability(run),
      web_url: web.pageOf(run.run_id),
    } satisfies RunDetail);
  });

  api.delete("/runs/:id", async (c) => {
    const { force, dry_run: dryRun } = queryOf(c, DeleteQuery);
    await deleteRun(store, c.req.param("id"), { force, dryRun }, c.var.actor);
    return c.body(null, 204);
  });

  api.post("/runs/:id/start", async (c) => {
    const request = await bodyOf(c, StartRequest);
    const run = await store.get(c.req.param("id"));
    // A browser has no environment to send.
    if (c.var.actor.kind === "user" && c.var.actor.auth_method === "cookie") request.env ??= web.environment();
    await startRun(store, run, request, c.var.actor);
    return c.json(statusBody(run));
  });

  api.post("/runs/:id/continue", async (c) => {
    const request = await bodyOf(c, ContinueRequest);
    return c.json(statusBody(await continueRun(store, await store.get(c.req.param("id")), request, c.var.actor)), 201);
  });

  api.post("/runs/:id/fork", async (c) => {
    const request = await bodyOf(c, ForkRequest);
    const { checkpoint: _checkpoint, ...result } = await forkRun(
      store,
      await store.get(c.req.param("id")),
      request,
      c.var.actor,
    );
    return c.json(result);
  });

  api.post("/runs/:id/rewind", async (c) => {
    const request = await bodyOf(c, ForkRequest);
    const result = await rewindRun(store, await store.get(c.req.param("id")), request, c.var.actor);
    return c.json(result, result.archived ? 200 : 207);
  });

  for (const name of ["archive", "unarchive"] as const) {
    api.post(`/runs/:id/${name}`, async (c) => {
      const run = await store.get(c.req.param("id"));
      await setArchived(run, name === "archive", c.var.actor);
      // The run is archived by now, and copies that stay cost only space.
      if (name === "archive") await freeCopies(store, run).catch(() => {});
      return c.json(statusBody(run));
    });
  }

  api.delete("/runs/:id/copies", async (c) => {
    await freeCopies(store, await store.get(c.req.param("id")));
    return c.body(null, 204);
  });

  for (const name of CONTROL_NAMES) {
    api.post(`/runs/:id/${name}`, async (c) => {
      const run = await store.get(c.req.param("id"));
      await control(run, name, c.var.actor, name === "unpause" ? await bodyOf(c, UnpauseRequest) : {});
      return c.json(statusBody(run));
    });
  }

  api.get("/runs/:id/stages", async (c) => {
    const { stages } = (await store.get(c.req.param("id"))).state;
    const listed = [...stages.values()].map(
      ({ id, nodeId, scope, status, startedAt, durationMs }): StageSummary => ({
        id,
        name: scope.node_label ?? nodeId,
        node_id: nodeId,
        visit: Number(id.slice(nodeId.length + 1)),
        status,
        started_at: startedAt,
        duration_secs: durationMs === undefined ? null : durationMs / 1000,
      }),
    );
    return c.json(pageOf(c, listed));
  });
}
