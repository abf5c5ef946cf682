import { createReadStream, existsSync, statSync } from "node:fs";
import { Readable } from "node:stream";
import { billingOf } from "@fabro/protocol/billing-report";
import { FabroError } from "@fabro/protocol/errors";
import { GraphQuery, PageQuery } from "@fabro/protocol/queries";
import { PullRequestRequest } from "@fabro/protocol/reports";
import { bareEnvironment } from "../requests/lifecycle.ts";
import { artifactPath } from "../storage/artifacts.ts";
import { type Api, bodyOf, queryOf, type Services } from "./context.ts";

const MOST_FILES_PER_PAGE = 100;
const AS_JSON = { "content-type": "application/json" };
const AS_TEXT = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };

/** The routes that show what a run is made of, and what it has made. */
export function addWorkRoutes(api: Api, { store, pullRequests }: Services): void {
  api.get("/runs/:id/state", async (c) => {
    const run = await store.get(c.req.param("id"));
    const { pull_request } = pullRequests.outcomeOf(run.id);
    return c.body(await store.jobs.run("record", run.journal.path, run.journal.size, { pull_request }), 200, AS_JSON);
  });

  api.post("/runs/:id/pull_request", async (c) => {
    const { env = bareEnvironment(), force = false } = await bodyOf(c, PullRequestRequest);
    return c.json(await pullRequests.open(await store.get(c.req.param("id")), env, force));
  });

  api.get("/runs/:id/pull_request", async (c) =>
    c.json(await pullRequests.settled(store.summary(c.req.param("id")).run_id)),
  );

  api.get("/runs/:id/billing", async (c) => c.json(billingOf((await store.get(c.req.param("id"))).state)));

  api.get("/runs/:id/timeline", async (c) => c.json((await store.get(c.req.param("id"))).state.checkpoints));

  api.get("/runs/:id/graph/source", async (c) =>
    c.body((await store.get(c.req.param("id"))).state.spec.workflow_source, 200, AS_TEXT),
  );

  api.get("/runs/:id/graph", async (c) => {
    const { graph } = (await store.get(c.req.param("id"))).state.spec;
    const svg = await store.jobs.drawGraph(graph, queryOf(c, GraphQuery).direction);
    return c.body(svg, 200, { "content-type": "image/svg+xml" });
  });

  api.get("/runs/:id/files", async (c) => {
    const run = store.summary(c.req.param("id"));
    const { "page[limit]": limit, "page[offset]": start } = queryOf(c, PageQuery);
    const end = start + Math.min(limit, MOST_FILES_PER_PAGE);
    return c.body(await store.jobs.run("changedFiles", run, start, end), 200, AS_JSON);
  });

  api.get("/runs/:id/artifacts", async (c) => {
    const { files } = await store.get(c.req.param("id"));
    return c.body(await store.jobs.run("artifacts", files.artifacts), 200, AS_JSON);
  });

  api.get("/runs/:id/artifacts/:path{.+}", async (c) => {
    const path = artifactPath((await store.get(c.req.param("id"))).files, c.req.param("path"));
    if (!path || !existsSync(path) || !statSync(path).isFile())
      throw new FabroError("artifact_not_found", "The run has no such artifact.");
    return new Response(Readable.toWeb(createReadStream(path)) as ReadableStream, {
      headers: { ...AS_TEXT, "content-type": "application/octet-stream" },
    });
  });
}
