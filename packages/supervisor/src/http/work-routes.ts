import { createReadStream, existsSync, statSync } from "node:fs";
import { Readable } from "node:stream";
import { billingOf, FabroError, type RunSummary } from "@fabro/protocol";
import { recordedChangesOf } from "../requests/step-forks.ts";
import { artifactPath } from "../storage/artifacts.ts";
import { readImage } from "../storage/images.ts";
import { type KnownSecrets, knownSecretsOf } from "../storage/secret-hashes.ts";
import { AS_JSON, AS_TEXT, type Handlers, type Services } from "./context.ts";

const MAX_FILES_PER_PAGE = 100;

type Ids =
  | `get${"RunRecord" | "Billing" | "Changes" | "Diff" | "Timeline" | "Graph" | "GraphSource" | "Artifact" | "Image"}`
  | "listFiles"
  | "listArtifacts";

/** The routes for a run's graph and results: state, billing, changed files, artifacts and images. */
export function workHandlers({ store, pullRequests }: Services): Pick<Handlers, Ids> {
  const { jobs } = store;
  const secretsOf = ({ run_id }: RunSummary): KnownSecrets => knownSecretsOf(store.filesOf(run_id));
  return {
    async getRunRecord({ c, run }) {
      const { id, journal } = await run();
      const { pull_request } = pullRequests.outcomeOf(store.summary(id));
      return c.body(await jobs.run("record", journal.path, journal.size, { pull_request }), 200, AS_JSON);
    },
    getBilling: async ({ run }) => billingOf((await run()).state),
    getTimeline: async ({ run }) => (await run()).state.checkpoints,
    getGraphSource: async ({ c, run }) => c.body((await run()).state.spec.workflow_source, 200, AS_TEXT),
    async getGraph({ c, run, query }) {
      const svg = await jobs.drawGraph((await run()).state.spec.graph, query().direction);
      return c.body(svg, 200, { "content-type": "image/svg+xml" });
    },
    async listFiles({ c, params, query }) {
      const run = store.summary(params.id);
      const { "page[limit]": limit, "page[offset]": start } = query();
      const end = start + Math.min(limit, MAX_FILES_PER_PAGE);
      return c.body(await jobs.run("changedFiles", run, start, end, secretsOf(run)), 200, AS_JSON);
    },
    async getChanges(request) {
      const [{ c }, run, { step, ...query }] = [request, store.summary(request.params.id), request.query()];
      if (step === undefined) return c.body(await jobs.run("runChanges", run, query, secretsOf(run)), 200, AS_JSON);
      const changes = recordedChangesOf(await request.run(), String(step));
      return c.body(await jobs.run("stepChanges", run, changes, secretsOf(run)), 200, AS_JSON);
    },
    async getDiff({ c, params, query }) {
      const run = store.summary(params.id);
      return c.body(await jobs.run("runDiff", run, query(), secretsOf(run)), 200, AS_JSON);
    },
    listArtifacts: async ({ c, run }) =>
      c.body(await jobs.run("artifacts", (await run()).files.artifacts), 200, AS_JSON),
    async getImage({ c, run, params }) {
      const bytes = await readImage((await run()).files, params.image);
      if (!bytes) throw new FabroError("image_not_found", "The run has no such image.");
      return c.body(bytes, 200, { ...AS_TEXT, "content-type": "application/octet-stream" });
    },
    async getArtifact({ run, params }) {
      const path = artifactPath((await run()).files, params.path);
      if (!path || !existsSync(path) || !statSync(path).isFile())
        throw new FabroError("artifact_not_found", "The run has no such artifact.");
      const headers = { ...AS_TEXT, "content-type": "application/octet-stream" };
      return new Response(Readable.toWeb(createReadStream(path)) as ReadableStream, { headers });
    },
  };
}
