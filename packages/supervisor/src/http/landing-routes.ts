import { type Actor, type ApplyResult, type Comparison, type Environment, FabroError } from "@fabro/protocol";
import { describeWork } from "../pull-requests/describe.ts";
import { checkoutOf, heldEnvironment, requireEnvironment } from "../requests/held-environment.ts";
import { bareEnvironment } from "../requests/lifecycle.ts";
import { Turns } from "../turns.ts";
import { checkIsPerson, type Handlers, isBrowser, type Services } from "./context.ts";

type Ids =
  | `${"apply" | "update"}Run`
  | "getApplyStatus"
  | "compareAttempts"
  | "describeWork"
  | `${"create" | "get"}PullRequest`
  | `${"read" | "sync" | "watch" | "unwatch"}Review`;

/** The routes that apply a run's work, bring it up to date, open its pull request and answer its review. */
export function landingHandlers({ store, web, runCli, updates, pullRequests, reviews }: Services): Pick<Handlers, Ids> {
  const applies = new Turns();
  const withEnvironment = <Body extends { env?: Environment }>(body: Body, runId: string, actor: Actor): Body =>
    isBrowser(actor) && !body.env ? { ...body, env: requireEnvironment(store, web, store.summary(runId)) } : body;
  return {
    async applyRun(request) {
      checkIsPerson(request);
      const [run, { option, pick }] = [store.summary(request.params.id), await request.body()];
      const args = [pick ? "pick" : "apply", ...(option ? [`--${option}`] : []), run.run_id];
      const env = heldEnvironment(store, web, run) ?? bareEnvironment();
      const directory = checkoutOf(run);
      // A retry or a second tab would take the first one's files for the user's, and report a conflict.
      const { result, notes } = await applies.inTurn(directory, () =>
        runCli<Partial<ApplyResult>>({ args, directory, env }),
      );
      const { files = [], commit, branch, conflicts = [] } = result;
      return { files, commit, branch, conflicts, notes };
    },
    getApplyStatus: async ({ params }) => ({ is_applied: await store.jobs.run("isApplied", store.summary(params.id)) }),
    async compareAttempts({ params, actor }) {
      if (actor.kind === "user" && actor.auth_method === "run_token")
        throw new FabroError("forbidden", "This token is only for one run.");
      const args = ["compare", store.summary(params.id).run_id];
      return { data: (await runCli<Comparison[]>({ args, directory: "/", env: bareEnvironment() })).result };
    },
    updateRun: async ({ params, body, actor }) =>
      updates.update(params.id, withEnvironment(await body(), params.id, actor), actor),
    async describeWork({ run, body }) {
      const { env = bareEnvironment(), is_later: isLater, ...work } = await body();
      return describeWork(await run(), store.jobs, env, { ...work, isLater });
    },
    createPullRequest: async ({ params, body, actor }) =>
      pullRequests.open(store.summary(params.id), withEnvironment(await body(), params.id, actor)),
    getPullRequest: ({ params }) => pullRequests.settled(store.summary(params.id)),
    readReview: async ({ params, body }) => reviews.read(params.id, await body()),
    syncReview: async ({ params, body, actor }) => ({ run_id: await reviews.sync(params.id, await body(), actor) }),
    async watchReview({ params, body, actor }) {
      await reviews.watch(params.id, await body(), actor);
      return pullRequests.settled(store.summary(params.id));
    },
    unwatchReview: ({ params }) => reviews.unwatch(params.id),
  };
}
