import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { playing } from "../support/undo.ts";
import { ONE_AGENT } from "../support/world.ts";
import { figure, median, post, repeated, timeOf, timing } from "./measure.ts";

const MODEL_MS = 300;
const TURNS = 6;
const ROUNDS_PER_TURN = 10;
const UNDOS = 20;
const FILES_PER_DIRECTORY = 10;

const pathOf = (at) => {
  const directory = Math.floor(at / FILES_PER_DIRECTORY);
  return `src/p${Math.floor(directory / 20)}/d${directory % 20}/f${at}.js`;
};

/** Files of 4 KB. Each is written once, so a second call only adds to them. */
function fillTo(world, count) {
  for (let at = 0; at < count; at++)
    if (!world.exists(pathOf(at))) world.write(pathOf(at), `export const value = ${at}; // filler\n`.repeat(120));
  world.git("init", "-q", "--initial-branch=main");
  // A commit of this size would start a gc in the background.
  world.git("config", "gc.auto", "0");
  world.commit();
  world.git("gc", "-q");
  execFileSync("sync");
}

let edits = 0;
const edit = () => `echo ${++edits} >> ${pathOf(edits % 5000)}`;

/** From one request to the next, when the model takes 300 ms to ask for an edit by the shell. */
async function timeRound(world, agent) {
  const { receivedAt } = agent.request;
  await delay(MODEL_MS - (performance.now() - receivedAt));
  agent.request.shell(edit());
  agent.request = await world.model.next();
  return agent.request.receivedAt - receivedAt;
}

/** The first round is not counted: its request has waited since the run's last turn. */
async function timeTurn(world, agent) {
  await timeRound(world, agent);
  return repeated(ROUNDS_PER_TURN, () => timeRound(world, agent));
}

async function benchAt(world, count) {
  fillTo(world, count);
  const flow = world.write(join(world.root, "flow.fabro"), ONE_AGENT);
  const agent = await playing(world, await world.startFile(flow));
  // The first round waits for the first snapshot, which reads every file.
  const first = await timeRound(world, agent);
  await agent.snapshotted();
  const inPlace = { run: await world.startFile(flow, ["--in-place"]), request: await world.model.next() };
  // They take turns, because the machine's speed drifts by more than the difference between them.
  const [without, rounds] = [[], []];
  for (let turn = 0; turn < TURNS; turn++) {
    without.push(...(await timeTurn(world, inPlace)));
    rounds.push(...(await timeTurn(world, agent)));
    await agent.snapshotted();
  }
  await world.ok(["cancel", inPlace.run.id]);
  world.git("checkout", "-q", ".");

  const status = () => execFileSync("git", ["status", "--porcelain"], { cwd: agent.directory, env: world.env });
  const [statuses, undos] = [[], []];
  for (let trial = 0; trial < UNDOS; trial++) {
    for (let step = 0; step < 3; step++) await timeRound(world, agent);
    await agent.snapshotted();
    const from_step = (await agent.steps()).at(-3).step;
    const began = performance.now();
    const undone = post(join(world.home, "fabro.sock"), `/api/v1/runs/${agent.run.id}/undo`, { from_step, text: "no" });
    undos.push((await agent.next()).receivedAt - began);
    await undone;
  }
  await agent.finish();
  status();
  for (let trial = 0; trial < UNDOS; trial++) statuses.push(await timeOf(status));
  await world.ok(["rm", "--force", agent.run.id]);
  const files = `${count.toLocaleString("en")} files`;
  return [
    timing(`${files}: a round without snapshots`, without, ""),
    timing("The same with snapshots", rounds, ""),
    figure("The same, as a share of the first", (median(rounds) / median(without)).toFixed(3), "1.05"),
    figure("The run's first round", `${first.toFixed(0)} ms`),
    timing("`git status` there", statuses, ""),
    timing("An undo of three steps, to the next model request", undos, ""),
    figure("The same, in `git status`es", (median(undos) / median(statuses)).toFixed(1), "10"),
  ];
}

/** What 1,000 steps that each add a line to a file take on disk. */
async function benchStorage(world) {
  const sizeOf = (path) =>
    Number.parseInt(execFileSync("du", ["-sk", "--apparent-size", path], { encoding: "utf8" }), 10);
  const agent = await playing(world, await world.startFile(join(world.root, "flow.fabro")));
  await agent.shell("true");
  const places = [join(agent.directory, "../.fabro-git"), join(world.project, ".git")];
  const before = places.map(sizeOf);
  for (let step = 0; step < 1000; step++) await agent.shell(edit());
  await agent.snapshotted();
  const [store, user] = places.map((place, at) => sizeOf(place) - before[at]);
  await world.ok(["rm", "--force", agent.run.id]);
  return [
    figure("1,000 steps there: growth of the run's store", `${store} KiB`),
    figure("The same, of the user's repository", `${user} KiB`, "0"),
    figure("Left after `fabro rm`", world.exists(places[0]) ? `${sizeOf(places[0])} KiB` : "nothing", "nothing"),
  ];
}

export async function benchUndo(world) {
  return [...(await benchAt(world, 5000)), ...(await benchStorage(world)), ...(await benchAt(world, 50_000))];
}
