import { describeWork } from "../pull-requests/describe.ts";
import { bareEnvironment } from "../requests/lifecycle.ts";
import type { Handlers, Services } from "./context.ts";

type Ids =
  "updateRun" | "describeWork" | `${"create" | "get"}PullRequest` | `${"read" | "sync" | "watch" | "unwatch"}Review`;

/** The routes that bring a run up to date, open its pull request and answer its review. */
export function landingHandlers({ store, updates, pullRequests, reviews }: Services): Pick<Handlers, Ids> {
  return {
    updateRun: async ({ params, body, actor }) => updates.update(params.id, await body(), actor),
    async describeWork({ run, body }) {
      const { env = bareEnvironment(), is_later: isLater, ...work } = await body();
      return describeWork(await run(), store.jobs, env, { ...work, isLater });
    },
    createPullRequest: async ({ params, body }) => pullRequests.open(store.summary(params.id), await body()),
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
