import { AnswerRequest, InterruptRequest, SteerRequest } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { CALLER_RUN_HEADER } from "@fabro/protocol/ids";
import type { WaitingQuestion } from "@fabro/protocol/reports";
import { receiptOf } from "@fabro/protocol/steers";
import { openQuestionOf, outlookOf } from "@fabro/protocol/summary";
import * as z from "zod";
import { answerQuestion } from "../requests/answers.ts";
import { acceptSteer, findSteer, interruptAgents, withdrawSteer } from "../requests/steering.ts";
import type { Run } from "../run.ts";
import { type Api, bodyOf, checked, pageOf, type RequestContext, type Services } from "./context.ts";

/** The routes by which people reach into a run: steers and answers. */
export function addSteeringRoutes(api: Api, { store }: Services): void {
  const runOf = (c: RequestContext): Promise<Run> => store.get(c.req.param("id") ?? "");

  api.post("/runs/:id/steer", async (c) => {
    const body = await bodyOf(c, z.looseObject({}));
    const run = await runOf(c);
    const known = run.state.steers.all.get(String(body.id).toUpperCase());
    return c.json(known ? receiptOf(known) : await acceptSteer(run, checked(SteerRequest, body), c.var.actor), 202);
  });

  api.get("/runs/:id/steers", async (c) => {
    const { steers } = (await runOf(c)).state;
    return c.json({ data: [...steers.all.values()].map(receiptOf) });
  });

  api.get("/runs/:id/steers/:steer", async (c) => c.json(receiptOf(findSteer(await runOf(c), c.req.param("steer")))));

  api.delete("/runs/:id/steers/:steer", async (c) => {
    await withdrawSteer(await runOf(c), c.req.param("steer"), c.var.actor);
    return c.body(null, 204);
  });

  api.get("/runs/:id/steering", async (c) => c.json(outlookOf((await runOf(c)).state)));

  api.post("/runs/:id/interrupt", async (c) => {
    const { stage } = await bodyOf(c, InterruptRequest);
    await interruptAgents(await runOf(c), stage ?? undefined, c.var.actor);
    return c.body(null, 202);
  });

  api.get("/questions", async (c) => {
    const waitingIn = (run: Run): WaitingQuestion[] =>
      [...run.state.openQuestions].map(({ question, askedAt }) => ({
        run_id: run.id,
        title: run.summary().title,
        asked_at: askedAt,
        ...openQuestionOf(question),
      }));
    return c.json({
      data: (await store.asking()).flatMap(waitingIn).sort((a, b) => a.asked_at.localeCompare(b.asked_at)),
    });
  });

  api.get("/runs/:id/questions", async (c) => {
    const open = [...(await runOf(c)).state.openQuestions];
    return c.json(
      pageOf(
        c,
        open.map(({ question }) => openQuestionOf(question)),
      ),
    );
  });

  api.post("/runs/:id/questions/:question/answer", async (c) => {
    const request = await bodyOf(c, AnswerRequest);
    const run = await runOf(c);
    if (c.req.header(CALLER_RUN_HEADER)?.toUpperCase() === run.id) {
      throw new FabroError(
        "self_answer_forbidden",
        "A run cannot answer its own question. A person has to, from outside it.",
      );
    }
    await answerQuestion(run, c.req.param("question"), request, c.var.actor);
    return c.body(null, 204);
  });
}
