import { FabroError, stepSummaryOf } from "@fabro/protocol";
import { heldEnvironment } from "../requests/held-environment.ts";
import { findStep, whyNoSnapshots } from "../requests/step-forks.ts";
import { acceptUndo, findUndo } from "../requests/undo.ts";
import { storedEnvironment } from "../storage/run-files.ts";
import { secretHashesOf } from "../storage/secret-hashes.ts";
import { AS_TEXT, type Handlers, type Services } from "./context.ts";

/** The routes that list a run's steps, show their changes and undo them. */
export function stepHandlers({
  store,
  web,
}: Services): Pick<Handlers, "listSteps" | "getStepDiff" | "undo" | "getUndo"> {
  return {
    async listSteps({ run }) {
      const { state } = await run();
      return { data: [...state.steps.all.values()].map((step) => stepSummaryOf(state, step)) };
    },
    async getStepDiff(request) {
      const [run, { stat }] = [await request.run(), request.query()];
      const step = findStep(run, request.params.step);
      const problem = whyNoSnapshots(run, step);
      if (problem) throw new FabroError("no_workspace", problem);
      const secrets = { env: storedEnvironment(run.files) ?? {}, hashes: secretHashesOf(run.files) };
      const patch =
        step.changes.length > 0 ? await store.jobs.run("stepDiff", run.summary(), step.changes, stat, secrets) : "";
      return new Response(patch, { headers: AS_TEXT });
    },
    async undo({ run, body, actor }) {
      const request = await body();
      // A browser has no environment to send.
      if (actor.kind === "user" && actor.auth_method === "cookie") request.env ??= web.environment();
      const source = await run();
      if (actor.kind === "user" && actor.auth_method === "slack")
        request.env ??= heldEnvironment(store, web, source.summary());
      return acceptUndo(store, source, request, actor);
    },
    getUndo: async ({ run, params }) => findUndo(store, await run(), params.undo),
  };
}
