import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { ulid } from "ulid";
import { assertInvariant } from "../support/invariant.ts";
import { eventually } from "../support/processes.ts";
import { AGENT_PROVIDERS, AGENTS, callShell, equip, timesIn } from "../support/real-agents.ts";
import { RunHandle } from "../support/run-handle.ts";
import { World, workflow } from "../support/world.ts";
import { hasEnded, killSupervisor, killWorker, randomFrom } from "./chaos.ts";
import { callsRunBy } from "./subject.ts";

const KILLS_PER_ROUND = 15;

/** Takes one real agent program, chosen by the seed, through SIGKILLs and steers. It adds to `tally`. */
export async function externalRound(seed, tally, maxKills = KILLS_PER_ROUND) {
  const random = randomFrom(seed);
  const { provider } = Object.values(AGENTS)[(seed - 1) % 3];
  const world = await World.create({}, AGENT_PROVIDERS);
  try {
    equip(world);
    let [calls, mayFinish] = [0, false];
    world.model.respond = (request) =>
      void delay(random(60)).then(() =>
        mayFinish
          ? request.say("Done.")
          : callShell(request, `echo call-${++calls} >> "$HOME/$FABRO_RUN_ID.calls"; sleep 0.1`),
      );
    const file = world.write("flow.fabro", workflow('work [prompt="the-task"]; start -> work -> exit'));
    const run = new RunHandle(
      world,
      (await world.ok(["run", file, "-d", "--backend", "cli", "--provider", provider])).trim(),
    );

    const steers = [];
    for (let kills = 0; kills < maxKills && !hasEnded(run); kills++) {
      // Most kills wait for it to be at work again, or all would fall on its start.
      const seen = run.named("agent.tool.completed").length;
      if (random(4) > 0 || kills % 2 === 1)
        await eventually(() => run.named("agent.tool.completed").length > seen + 1 || hasEnded(run));
      for (let count = 1 + random(2); count > 0; count--) {
        await delay(random(300));
        steers.push(ulid());
        await run.steer(steers.at(-1), [{}, { interrupt: true }, { follow_up: true }][random(3)]);
      }
      await delay(random(3) === 0 ? 0 : random(250));
      if (random(4) > 0) await killWorker(run, tally);
      else await killSupervisor(world, tally, await world.supervisorPid());
    }
    mayFinish = true;
    await eventually(() => hasEnded(run));

    const events = run.journal();
    assertInvariant(events);
    assert.equal(events.at(-1).event, "run.completed", events.at(-1).properties.error);
    assert.deepEqual(run.named("agent.steer.dropped"), []);
    const last = world.model.requests.at(-1);
    for (const text of ["the-task", ...steers]) assert.ok(timesIn(last, text) > 0, `the model still has ${text}`);
    const ran = callsRunBy(world, run.id);
    assert.equal(new Set(ran).size, ran.length, "no tool call runs twice");
    tally.runs++;
    tally.steers += steers.length;
    tally.repeatedSteers = (tally.repeatedSteers ?? 0) + steers.filter((text) => timesIn(last, text) > 1).length;
    tally.toolCalls += ran.length;
  } finally {
    await world.close();
  }
}
