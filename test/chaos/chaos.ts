import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { ulid } from "ulid";
import { eventually } from "../support/processes.ts";
import { RunHandle } from "../support/run-handle.ts";
import { MCP_SERVER, World } from "../support/world.ts";
import {
  answerTo,
  assertRecovered,
  callsRunBy,
  PROVIDERS,
  playModel,
  SECOND_CAP,
  SUBJECT,
  settingsWith,
} from "./subject.ts";

const RUNS_AT_ONCE = 2;
/** On a slow machine, kills come faster than relaunches. A run that does not end is a fault only once the kills stop. */
const MAX_KILLS = 300;
const TO_END_MS = 120_000;
const PROGRESS = /^(agent\.message|agent\.tool\.completed|stage\.completed|stage\.failed)$/;

/** The seed fixes the choices. What each choice hits still depends on the machine's timing. */
export function randomFrom(seed) {
  let state = seed * 7919 + 1;
  return (below) => {
    state = (state * 48271) % 2147483647;
    return state % below;
  };
}

export const hasEnded = (run) => /^run\.(completed|failed)$/.test(run.journal().at(-1).event);

/** A third death without progress rightly fails a run, so the harness stops at two. */
function mayKillWorker(run) {
  const journal = run.journal();
  const since = journal.slice(journal.findLastIndex(({ event }) => PROGRESS.test(event)) + 1);
  return since.filter(({ properties }) => properties.code === "worker_crashed").length < 2;
}

export async function killWorker(run, tally) {
  const { worker_pid } = await run.summary();
  if (worker_pid === null || !mayKillWorker(run) || !sendKill(worker_pid)) return;
  tally.workerKills++;
  await eventually(async () => (await run.summary()).worker_pid !== worker_pid);
}

export async function killSupervisor(world, tally, supervisorPid, workerPid) {
  // The supervisor first, or it could count the worker's death as the third that fails a run.
  const dying = world.kill(supervisorPid);
  if (workerPid && sendKill(workerPid)) tally.workerKills++;
  await dying;
  tally.supervisorKills++;
  await world.ok(["ps"]);
}

/** Takes a few runs from start to end under SIGKILLs, steers and answers, and checks them. It adds to `tally`. */
export async function chaosRound(seed, tally, maxKills = Number.POSITIVE_INFINITY) {
  const random = randomFrom(seed);
  const world = await World.create({ FABRO_PARK_AFTER_MS: "50" }, PROVIDERS);
  try {
    world.commit({ "flow.fabro": SUBJECT });
    world.settings(settingsWith(`command = ${MCP_SERVER}`));
    playModel(world, 2, () => delay(random(40)));
    const runs = [];
    for (let count = 0; count < RUNS_AT_ONCE; count++) {
      runs.push(
        Object.assign(new RunHandle(world, (await world.ok(["run", "flow.fabro", "-d"])).trim()), {
          steers: [],
          answers: [],
          allowedCalls: 0,
        }),
      );
    }

    const steer = async (run) => {
      const id = ulid();
      const kind = [{}, { interrupt: true }, { follow_up: true }][random(3)];
      if (run.isInLastStage) return;
      if ((await run.api("POST", "/steer", { id, text: id, ...kind })).status === 202) run.steers.push(id);
    };
    const answer = async (run) => {
      if ((await run.summary()).passed_cap) await run.api("POST", "/unpause", { max_total_tokens: SECOND_CAP });
      const [question] = (await run.api("GET", "/questions")).body.data;
      if (!question) return;
      run.isInLastStage ||= question.stage === "gate";
      const { status } = await run.api("POST", `/questions/${question.id}/answer`, {
        value: answerTo(question),
        note: `note ${question.id}`,
      });
      assert.equal(status, 204);
      run.answers.push(question.id);
      if (question.permits_tool && answerTo(question) !== "D") run.allowedCalls++;
    };

    let [kills, lastKillAt] = [0, Date.now()];
    while (!runs.every(hasEnded)) {
      assert.ok(Date.now() < lastKillAt + TO_END_MS, "the runs end once they are left alone");
      await delay(random(220));
      const run = runs[random(runs.length)];
      const [supervisorPid, { worker_pid }] = [await world.supervisorPid(), await run.summary()];
      await (random(2) === 0 ? steer(run) : answer(run));
      // Straight after the acknowledgement, which is when a late write would be lost.
      const roll = random(10);
      if (roll >= 6 || kills >= MAX_KILLS || tally.workerKills + tally.supervisorKills >= maxKills) continue;
      kills++;
      if (roll < 4) await killWorker(run, tally);
      else await killSupervisor(world, tally, supervisorPid, roll === 5 && worker_pid);
      lastKillAt = Date.now();
    }

    for (const run of runs) {
      const events = run.journal();
      const recorded = (name, key) => run.named(name).map(({ properties }) => properties[key]);
      // The note on an allowed call is a steer too.
      const texts = recorded("run.steer", "text");
      assert.deepEqual(
        texts.filter((text) => !text.startsWith("note ")),
        run.steers,
        "every accepted steer is in the journal",
      );
      assert.equal(texts.length - run.steers.length, run.allowedCalls, "and so is each note on an allowed call");
      assert.deepEqual(
        recorded("interview.completed", "question_id"),
        run.answers,
        "every accepted answer is in the journal",
      );
      assertRecovered(events, callsRunBy(world, run.id));
      const heard = new Set(world.model.requests.flatMap(({ steers }) => steers));
      for (const text of recorded("agent.steering.injected", "text"))
        assert.ok(heard.has(text), "every delivered steer reached the model");
      assert.equal(world.git("show", `fabro/run/${run.id}:built`), "built");
      tally.runs++;
      tally.compactions += run.named("agent.compaction.completed").length;
      tally.steers += run.steers.length;
      tally.answers += run.answers.length;
      tally.toolCalls += run.named("agent.tool.completed").length;
    }
  } finally {
    await world.close();
  }
}

function sendKill(pid) {
  try {
    return process.kill(pid, "SIGKILL");
  } catch {
    return false;
  }
}

export const emptyTally = () => ({
  runs: 0,
  workerKills: 0,
  supervisorKills: 0,
  steers: 0,
  answers: 0,
  toolCalls: 0,
  compactions: 0,
});
