import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { asUser } from "../support/repository.ts";
import { ONE_AGENT, ROOT } from "../support/world.ts";
import { figure, median, timeOf, timing } from "./measure.ts";

const TRIALS = 20;

/** Makes the world's project a clone of this one, with its node_modules and some uncommitted files. */
export async function moveIn(world) {
  // Until a `git status` in a later second, git reads every file of a new clone each time, as it does in no real checkout.
  await asUser(
    world,
    `git clone -q --no-local "$FROM" .; cp -a "$FROM/node_modules" .; echo edit >> README.md; touch notes .env
     sleep 1; git status`,
    {
      env: { FROM: ROOT },
    },
  );
}

/** Starts one attempt and three in turn, and times each to the last of their first model requests. */
export async function benchAttempts(world, { repetitions }) {
  await moveIn(world);
  const timeAttempts = async (count) => {
    execFileSync("sync");
    // For the supervisor to start its next spare workers.
    await setTimeout(3000);
    const began = performance.now();
    const started = world.ok(["exec", "task", "--attempts", `${count}`, "-d"]);
    const requests = [];
    while (requests.length < count) requests.push(await world.model.next());
    const time = performance.now() - began;
    for (const request of requests) request.say("Done.");
    for (const id of (await started).trim().split("\n")) {
      await world.ok(["wait", id]);
      await world.ok(["rm", id]);
    }
    return time;
  };
  const [cold, first] = [
    { 1: [], 3: [] },
    { 1: [], 3: [] },
  ];
  for (let trial = 0; trial < 5; trial++)
    for (const count of trial % 2 ? [3, 1] : [1, 3]) {
      await world.cli(["server", "stop"]);
      cold[count].push(await timeAttempts(count));
      await setTimeout(7000);
      // After a single run comes a first group, and the other way round.
      first[4 - count].push(await timeAttempts(4 - count));
    }
  const times = { 1: [], 3: [] };
  for (let trial = 0; trial < Number(repetitions); trial++)
    for (const count of trial % 2 ? [1, 3] : [3, 1]) times[count].push(await timeAttempts(count));
  const states = { "With no supervisor": cold, "As a supervisor's second command": first, "In steady use": times };
  return Object.entries(states).flatMap(([state, { 1: one, 3: three }]) => [
    timing(`${state}: one attempt, to its first model request`, one, ""),
    timing("Three attempts, to the last of their first requests", three, ""),
    figure("The same, as a multiple of one", (median(three) / median(one)).toFixed(2), "1.5"),
  ]);
}

/** Starts runs there, in turn with making a worktree by hand. */
export async function benchRepository(world) {
  await moveIn(world);
  const modules = join(world.project, "node_modules");
  const entries = readdirSync(modules, { recursive: true }).map((path) => lstatSync(join(modules, path)).size);
  const flow = world.write(join(world.root, "flow.fabro"), ONE_AGENT);
  const [byHand, requests, commands] = [[], [], []];
  await world.ok(["ps"]);

  const timeByHand = async () => {
    byHand.push(
      await timeOf(() => asUser(world, "git worktree add -q --detach ~/by-hand; cp -a node_modules ~/by-hand")),
    );
    await asUser(world, "git worktree remove --force ~/by-hand");
  };
  const timeRun = async () => {
    const began = performance.now();
    const started = world.startFile(flow);
    const request = await world.model.next();
    requests.push(performance.now() - began);
    request.shell("test -e node_modules/zod/package.json");
    const next = await world.model.next();
    commands.push(performance.now() - began);
    if (next.toolResults.at(-1).is_error) throw new Error("The command ran without node_modules.");
    next.say("Done.");
    const run = await started;
    await run.succeeded();
    await world.ok(["rm", run.id]);
  };
  for (let trial = 0; trial < TRIALS; trial++)
    for (const measure of trial % 2 ? [timeByHand, timeRun] : [timeRun, timeByHand]) {
      // Neither is to pay for writing out the other's files.
      execFileSync("sync");
      await measure();
    }

  const megabytes = Math.round(entries.reduce((sum, size) => sum + size) / 1e6);
  const share = (samples) => (median(samples) / median(byHand)).toFixed(2);
  return [
    timing(`\`git worktree add\` and \`cp -a node_modules\` (${megabytes} MB, ${entries.length} entries)`, byHand, ""),
    timing("`fabro run` there, to the first model request", requests, ""),
    figure("The same, as a share of the first", share(requests), "0.5"),
    timing("`fabro run` there, to the end of the first command", commands, ""),
    figure("The same, as a share of the first", share(commands), "1.3"),
  ];
}
