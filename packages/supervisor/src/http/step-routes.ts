import { isFinished, stepSummaryOf } from "@fabro/protocol";
import { heldEnvironment, requireEnvironment } from "../requests/held-environment.ts";
import { recordedChangesOf } from "../requests/step-forks.ts";
import { acceptUndo, findUndo } from "../requests/undo.ts";
import { knownSecretsOf } from "../storage/secret-hashes.ts";
import { AS_TEXT, type Handlers, isBrowser, type Services } from "./context.ts";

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
      const [changes, secrets] = [recordedChangesOf(run, request.params.step), knownSecretsOf(run.files)];
      const patch = changes.length > 0 ? await store.jobs.run("stepDiff", run.summary(), changes, stat, secrets) : "";
      return new Response(patch, { headers: AS_TEXT });
    },
    async undo({ run, body, actor }) {
      const [request, source] = [await body(), await run()];
      if (isBrowser(actor) && isFinished(source.state.phase))
        request.env ??= requireEnvironment(store, web, source.summary());
      if (actor.kind === "user" && actor.auth_method === "slack")
        request.env ??= heldEnvironment(store, web, source.summary());
      return acceptUndo(store, source, request, actor);
    },
    getUndo: async ({ run, params }) => findUndo(store, await run(), params.undo),
  };
}
