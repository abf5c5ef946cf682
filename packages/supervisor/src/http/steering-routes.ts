import type { WaitingQuestion } from "@fabro/protocol";
import { CALLER_RUN_HEADER, FabroError, openQuestionOf, receiptOf, steeringStatusOf } from "@fabro/protocol";
import { SteerRequest } from "@fabro/protocol/api";
import * as z from "zod";
import { answerQuestion } from "../requests/answers.ts";
import { acceptSteer, findSteer, interruptAgents, withdrawSteer } from "../requests/steering.ts";
import type { Run } from "../runs/run.ts";
import { jsonOf, MAX_LARGE_BODY_BYTES } from "./body.ts";
import { checked, type Handlers, pageOf, type Services } from "./context.ts";

type Ids =
  | "steer"
  | "listSteers"
  | "getSteer"
  | "withdrawSteer"
  | "rememberSteer"
  | "getSteering"
  | "interrupt"
  | "listAllQuestions"
  | "listQuestions"
  | "answer";

/** The routes for steers, interrupts, questions and answers. */
export function steeringHandlers({ store, rules }: Services): Pick<Handlers, Ids> {
  return {
    async steer(request) {
      const sent = await jsonOf(request.c.env.incoming, store.jobs, MAX_LARGE_BODY_BYTES);
      // A retry with a known id returns the existing receipt, without validating the rest of the body.
      const [body, run] = [checked(z.looseObject({}), sent), await request.run()];
      const known = run.state.steers.all.get(String(body.id).toUpperCase());
      if (known) return receiptOf(known);
      const receipt = await acceptSteer(run, checked(SteerRequest, body), request.actor, store.jobs);
      return { ...receipt, also_given_to: rules.earlierRunWith(run, findSteer(run, receipt.steer_id)) };
    },
    async rememberSteer(request) {
      const [{ scope = "project" }, run] = [await request.body(), await request.run()];
      return rules.remember(run, findSteer(run, request.params.steer), scope);
    },
    listSteers: async ({ run }) => ({ data: [...(await run()).state.steers.all.values()].map(receiptOf) }),
    getSteer: async ({ run, params }) => receiptOf(findSteer(await run(), params.steer)),
    withdrawSteer: async ({ run, params, actor }) => withdrawSteer(await run(), params.steer, actor),
    getSteering: async ({ run }) => steeringStatusOf((await run()).state),
    async interrupt({ run, body, actor }) {
      const { stage } = await body();
      await interruptAgents(await run(), stage ?? undefined, actor);
    },
    async listAllQuestions() {
      const waitingIn = (run: Run): WaitingQuestion[] =>
        [...run.state.openQuestions].map(({ question, askedAt }) => ({
          run_id: run.id,
          title: run.summary().title,
          asked_at: askedAt,
          ...openQuestionOf(question),
        }));
      return { data: (await store.asking()).flatMap(waitingIn).sort((a, b) => a.asked_at.localeCompare(b.asked_at)) };
    },
    async listQuestions({ c, run }) {
      const open = [...(await run()).state.openQuestions].map(({ question }) => openQuestionOf(question));
      return pageOf(c, open);
    },
    async answer(request) {
      const [answer, run] = [await request.body(), await request.run()];
      if (request.c.req.header(CALLER_RUN_HEADER)?.toUpperCase() === run.id)
        throw new FabroError(
          "self_answer_forbidden",
          "A run cannot answer its own question. A person must answer it from outside the run.",
        );
      await answerQuestion(run, request.params.question, answer, request.actor);
    },
  };
}
