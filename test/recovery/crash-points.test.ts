import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { ulid } from "ulid";
import { chaosRound, emptyTally } from "../chaos/chaos.ts";
import {
  answerTo,
  assertRecovered,
  callsRunBy,
  PROVIDERS,
  playModel,
  SECOND_CAP,
  SUBJECT,
  settingsWith,
} from "../chaos/subject.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { answerMcp } from "../support/mcp-server.js";
import { serve } from "../support/serve.ts";
import { scenario } from "../support/world.ts";

const NEXT_AGENT = { "pick@1": "right", "gate@1": "last" };

/** Raises the cap and answers each question, if the run has not had that done, until its end. */
async function seeThrough(run, beforeAnswering = () => undefined) {
  const raising = run.event("run.paused").then(() => run.api("POST", "/unpause", { max_total_tokens: SECOND_CAP }));
  for (let seq = 0, stage = ""; stage !== "gate@1"; ) {
    const asked = await run.event("interview.started", (event) => event.seq > seq);
    ({ seq, stage_id: stage } = asked);
    await beforeAnswering(stage);
    await run.api("POST", `/questions/${asked.properties.question_id}/answer`, { value: answerTo(asked.properties) });
  }
  await Promise.all([raising, run.ended()]);
}

async function recordJournal(world) {
  // Over HTTP, since a process for each stage of each cut would take minutes. The chaos run has one on stdio.
  const url = await serve(world, (request, response) =>
    answerMcp(request, response, join(world.root, `${request.headers["x-run"]}.calls`)),
  );
  world.settings(settingsWith(`url = "{{ env.MCP_URL }}"\nheaders.x-run = "{{ env.RUN }}"`));
  world.env.MCP_URL = url;
  const run = await world.start(SUBJECT, [], { env: { RUN: "recorded" } });
  await world.model.next();
  await run.steer("an append");
  await run.steer("a follow-up", { follow_up: true });
  await run.steer("for a child", { stage: "sub.inner" });
  playModel(world, 1);
  await run.steer("an interrupt", { interrupt: true });
  await seeThrough(run, (stage) => NEXT_AGENT[stage] && run.steer(`at ${stage}`, { stage: NEXT_AGENT[stage] }));
  for (const name of ["agent.compaction.completed", "agent.sub.completed", "hook.completed"]) await run.event(name);
  assert.equal(callsRunBy(world, "recorded").length, 1, "an MCP call is among the crash points");
  assertRecovered(run.journal(), [...callsRunBy(world, "recorded"), ...callsRunBy(world, run.id)]);
  return run.journal();
}

scenario(
  "cut after any event, a journal recovers to the same outcome",
  async (world, t) => {
    const journal = await recordJournal(world);
    await world.ok(["server", "stop"]);
    const cuts = journal.slice(2, -1).map(({ seq }) => ({ id: ulid(), kept: journal.slice(0, seq) }));
    for (const { id, kept } of cuts) {
      world.write(
        join(world.home, "runs", id, "events.jsonl"),
        kept.map((event) => `${JSON.stringify({ ...event, run_id: id })}\n`).join(""),
      );
      world.write(join(world.home, "runs", id, "env.json"), JSON.stringify({ ...world.env, RUN: id }));
    }
    await superviseInProcess(world, { maxConcurrentRuns: cuts.length });

    const recover = async ({ id, kept }) => {
      const run = await world.handle(id);
      await seeThrough(run);
      const ranBefore = kept.flatMap(
        ({ event, properties }) =>
          (event === "agent.tool.started" && /call-\d+/.exec(properties.arguments.command)) || [],
      );
      try {
        assertRecovered(run.journal(), [...ranBefore, ...callsRunBy(world, id)]);
      } catch (cause) {
        throw new Error(
          `Cut after event ${kept.length}, ${kept.at(-1).event} of ${kept.at(-1).stage_id}: ${cause.message}`,
          { cause },
        );
      }
    };
    await Promise.all(cuts.map(recover));
    assert.ok(cuts.length > 150, `${cuts.length} cuts`);
    t.diagnostic(`${cuts.length} crash points`);
  },
  { timeout: 240_000, providers: PROVIDERS },
);

test("a short chaos run breaks no promise", { timeout: 240_000 }, async () => {
  const tally = emptyTally();
  await chaosRound(1, tally, 12);
  assert.ok(tally.workerKills + tally.supervisorKills > 0 && tally.answers >= 4, JSON.stringify(tally));
});
