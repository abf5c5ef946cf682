import { existsSync, readFileSync, statSync } from "node:fs";
import { type ChangedFile, filesIn, workOf } from "@fabro/git/work";
import { billingOf } from "@fabro/protocol/billing-report";
import { FabroError } from "@fabro/protocol/errors";
import { GraphQuery } from "@fabro/protocol/queries";
import { type FileChange, PullRequestRequest } from "@fabro/protocol/reports";
import { bareEnvironment } from "../requests/lifecycle.ts";
import { recordOf } from "../run-record.ts";
import { artifactPath, filesWithSizes } from "../storage/artifacts.ts";
import { type Api, bodyOf, pageOf, queryOf, type Services } from "./context.ts";

const MOST_FILE_BYTES = 256 * 1024;
const SENSITIVE = /(?:^|\/)(?:\.env[^/]*|id_rsa[^/]*|id_ed25519[^/]*|[^/]*\.(?:pem|key|p12))$/;
const AS_TEXT = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };

async function describeFile({ work: { repo, prefix, base, tree }, path, change }: ChangedFile): Promise<FileChange> {
  const name = prefix + path;
  const read = async (treeish: string, isThere: boolean): Promise<Buffer> =>
    isThere ? repo.bytes(["cat-file", "blob", `${treeish}:${path}`]) : Buffer.alloc(0);
  const sides = await Promise.all([read(base, change !== "added"), read(tree, change !== "deleted")]);
  const flags = {
    sensitive: SENSITIVE.test(name),
    binary: sides.some((bytes) => bytes.includes(0)),
    truncated: sides.some(({ length }) => length > MOST_FILE_BYTES),
  };
  const isShown = !Object.values(flags).includes(true);
  const side = (bytes: Buffer): FileChange["old_file"] => ({ name, contents: isShown ? bytes.toString() : null });
  const unified_patch = isShown
    ? await repo.text(["diff-tree", "--patch", base, tree, "--", `:(literal)${path}`])
    : null;
  return { old_file: side(sides[0]), new_file: side(sides[1]), change_kind: change, unified_patch, ...flags };
}

/** The routes that show what a run is made of, and what it has made. */
export function addWorkRoutes(api: Api, { store, drawGraph, pullRequests }: Services): void {
  api.get("/runs/:id/state", async (c) => {
    const run = await store.get(c.req.param("id"));
    return c.json({ ...(await recordOf(run)), pull_request: pullRequests.outcomeOf(run.id).pull_request });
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

  if (drawGraph) {
    api.get("/runs/:id/graph", async (c) => {
      const { graph } = (await store.get(c.req.param("id"))).state.spec;
      return c.body(await drawGraph(graph, queryOf(c, GraphQuery).direction), 200, { "content-type": "image/svg+xml" });
    });
  }

  api.get("/runs/:id/files", async (c) => {
    const works = await workOf(store.summary(c.req.param("id")), process.env);
    const files = await filesIn(works);
    const stats = { additions: 0, deletions: 0 };
    for (const { repo, base, tree } of works) {
      for (const line of await repo.list(["diff-tree", "-r", "-z", "--numstat", "--no-renames", base, tree])) {
        const [added, deleted] = line.split("\t");
        stats.additions += Number(added) || 0;
        stats.deletions += Number(deleted) || 0;
      }
    }
    const page = pageOf(c, files);
    const data: FileChange[] = [];
    for (const file of page.data) data.push(await describeFile(file));
    return c.json({ data, meta: { ...page.meta, stats, total_changed: files.length, truncated: page.meta.has_more } });
  });

  api.get("/runs/:id/artifacts", async (c) =>
    c.json({ data: filesWithSizes((await store.get(c.req.param("id"))).files.artifacts) }),
  );

  api.get("/runs/:id/artifacts/:path{.+}", async (c) => {
    const path = artifactPath((await store.get(c.req.param("id"))).files, c.req.param("path"));
    if (!path || !existsSync(path) || !statSync(path).isFile())
      throw new FabroError("artifact_not_found", "The run has no such artifact.");
    return new Response(readFileSync(path), { headers: { ...AS_TEXT, "content-type": "application/octet-stream" } });
  });
}
