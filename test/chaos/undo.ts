import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { ulid } from "ulid";
import { assertInvariant } from "../support/invariant.ts";
import { eventually } from "../support/processes.ts";
import { RunHandle } from "../support/run-handle.ts";
import { toldIn, workspaceAt } from "../support/undo.ts";
import { ONE_AGENT, World } from "../support/world.ts";
import { hasEnded, killSupervisor, killWorker, randomFrom } from "./chaos.ts";

const KILLS_PER_ROUND = 15;
/** Enough for a kill to land among the renames. */
const FILES = Array.from({ length: 150 }, (_, at) => `f${at}`);

/** Each step's token, by whether the journal says that it stands or is undone. A step that was cut short is neither. */
function tokensIn(journal) {
  const [standing, undone, steps] = [new Set(), new Set(), new Map()];
  for (const { event, properties } of journal) {
    if (event === "agent.message")
      steps.set(properties.step, /token-\d+\b/.exec(JSON.stringify(properties.content))?.[0]);
    if (event === "agent.tool.completed" && !properties.is_error) standing.add([...steps.values()].at(-1));
    for (const step of event === "undo.completed" ? properties.steps : []) {
      standing.delete(steps.get(step));
      undone.add(steps.get(step));
    }
  }
  return { standing, undone };
}

function assertWhole(journal, workspace) {
  const { standing, undone } = tokensIn(journal);
  for (const file of FILES) {
    const lines = workspace.read(file).split("\n");
    assert.deepEqual(
      [...standing].filter((token) => !lines.includes(token)),
      [],
      `${file} has every step that stands`,
    );
    assert.deepEqual(
      lines.filter((token) => undone.has(token)),
      [],
      `${file} has no step that was undone`,
    );
  }
}

/** Kills the worker or the supervisor in the middle of undos, and checks that none is left half done. */
export async function undoRound(seed, tally, maxKills = KILLS_PER_ROUND) {
  const random = randomFrom(seed);
  const world = await World.create();
  try {
    world.commit(Object.fromEntries(FILES.map((file) => [file, "start\n"])));
    let [calls, mayFinish] = [0, false];
    const script = (token) =>
      `for f in f*; do echo ${token} >> $f; done; git commit -qam ${token}; echo ran-$((${calls}))`;
    world.model.respond = (request) =>
      void delay(random(60)).then(() => (mayFinish ? request.say("Done.") : request.shell(script(`token-${++calls}`))));
    const run = new RunHandle(world, (await world.ok(["run", world.write("../flow.fabro", ONE_AGENT), "-d"])).trim());
    const workspace = workspaceAt(world, (await run.summary()).workspace.directory);

    const texts = [];
    for (let kills = 0; kills < maxKills; kills++) {
      const seen = run.named("agent.tool.completed").length;
      await eventually(() => run.named("agent.tool.completed").length > seen + 1);
      const steps = (await run.api("GET", "/steps")).body.data.filter(({ undone }) => !undone);
      const body = { id: ulid(), text: `undo-${kills}`, from_step: steps.at(-1 - random(2)).step };
      const started = run.named("undo.started").length;
      const [supervisorPid, { worker_pid }] = [await world.supervisorPid(), await run.summary()];
      const sent = run.api("POST", "/undo", body).catch(() => {});
      if (random(3) > 0) await eventually(() => run.named("undo.started").length > started);
      await delay(random(40));
      if (random(2) === 0) await killWorker(run, tally);
      else await killSupervisor(world, tally, supervisorPid, worker_pid);
      await sent;
      const has = (name) => run.named(name).some(({ properties }) => properties.undo_id === body.id);
      // An accepted undo is finished without being sent again.
      if (has("run.undo")) await eventually(() => has("undo.completed"));
      const { body: receipt } = await run.api("POST", "/undo", body);
      assert.equal(receipt.status, "completed", JSON.stringify(receipt));
      texts.push(body.text);
    }
    mayFinish = true;
    await eventually(() => hasEnded(run));

    const journal = run.journal();
    assertInvariant(journal);
    assert.equal(journal.at(-1).event, "run.completed", journal.at(-1).properties.error);
    assertWhole(journal, workspace);
    const { undone } = tokensIn(journal);
    const last = world.model.requests.at(-1);
    assert.deepEqual([last.steers, run.named("undo.completed").length], [texts, maxKills], "each undo is done once");
    assert.deepEqual(
      workspace
        .sh("git log --format=%s")
        .split("\n")
        .filter((token) => undone.has(token)),
      [],
    );
    for (const token of undone) assert.doesNotMatch(toldIn(last), new RegExp(`ran-${token.slice(6)}\\b`));
    const isRelaunch = ({ event }, at) =>
      event === "worker.started" &&
      journal.slice(0, at).findLast((earlier) => earlier.event.startsWith("undo."))?.event === "undo.started";
    tally.runs++;
    tally.steers += texts.length;
    tally.undos = (tally.undos ?? 0) + maxKills;
    tally.undosCutShort = (tally.undosCutShort ?? 0) + journal.filter(isRelaunch).length;
    tally.toolCalls += calls;
  } finally {
    await world.close();
  }
}
