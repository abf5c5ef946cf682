// For tests of machines that share no disk with the supervisor.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { newMark, sleepers } from "./containers.ts";
import { eventually, processesWithHome } from "./processes.ts";
import { applied, asUser, inDiff, userState } from "./repository.ts";
import { FILES, playing, toldIn } from "./undo.ts";
import { workflow } from "./world.ts";

export const ON_FAR = ["--on", "far"];
export const QUICK = { FABRO_HEARTBEAT_MS: "1500", FABRO_PARK_AFTER_MS: "100" };
export const LOST = /machine that you were working on was lost/;

/** The home directory of another machine. Nothing may be left running there. */
export function farHome(world) {
  const home = mkdtempSync("/tmp/fabro-far-");
  world.cleanups.push(async () => {
    await world.cli(["server", "stop"]);
    await eventually(() => processesWithHome(home).length === 0);
    rmSync(home, { recursive: true, force: true });
  });
  const namesIn = (path) => (existsSync(path) ? readdirSync(path) : []);
  return {
    home,
    /** What it holds of runs. */
    left: () => ["worktrees", "checkouts"].flatMap((name) => namesIn(join(home, ".cache/fabro", name))),
    /** Kills all that runs there, and empties its disk. */
    async wipe() {
      await eventually(() => {
        const pids = processesWithHome(home);
        for (const pid of pids) existsSync(`/proc/${pid}`) && world.kill(pid).catch(() => {});
        return pids.length === 0;
      });
      for (const name of readdirSync(home)) rmSync(join(home, name), { recursive: true });
    },
  };
}

/** Defines the launcher `far`, which only changes the home directory. `before` is shell code that runs first. */
export function useFarHome(world, { before = ":", more = "" } = {}) {
  const far = farHome(world);
  const script = `${before}; exec env -i PATH="$PATH" HOME=${far.home} "$@"`;
  world.settings(
    `[launchers.far]\ncommand = ${JSON.stringify(["sh", "-c", script, "sh"])}\nshared_disk = false\n${more}`,
  );
  return far;
}

/** What the agent's next call, a shell command that succeeds, prints. */
export async function outputOf(agent, command) {
  return `${(await agent.call("shell", { command })).content.replace("Exit code: 0\n", "")}\n`;
}

export async function livedIn(world) {
  world.commit({ ...FILES, ".gitignore": "dist/\nnode_modules/\n.env\nresults/\n" });
  await asUser(
    world,
    `echo stashed > README.md; git stash -q; git branch private; echo mine > notes.txt; echo edited >> lib/util.js
     mkdir -p node_modules/dep; echo dep > node_modules/dep/index.js; echo DATABASE_PASSWORD=hunter2hunter2 > .env`,
  );
}

const STORY = workflow(`work [prompt="Work"]; gate [shape=hexagon]; more [prompt="More"]
  start -> work -> gate; gate -> more [label="Yes"]; more -> exit`);

/**
 * Steers, interrupts, undoes, parks, kills the worker, wipes the machine and applies.
 * `unseen` are paths that the machine must not have, and `whileParked` runs then.
 */
export async function wholeStory(world, far, { args, unseen = ["/none"], whileParked = async () => {} }) {
  await livedIn(world);
  const before = userState(world);
  const run = await world.startFile(world.write("../flow.fabro", STORY), args);
  const agent = await playing(world, run);
  assert.match(
    await outputOf(
      agent,
      `ls -A; git branch -a; git stash list; ls -d ${unseen.map((path) => `'${path}'`).join(" ")} 2>/dev/null; echo end`,
    ),
    /^\.git\n\.gitignore\nREADME.md\napi.js\nlib\nnotes.txt\n\* fabro\/run\/\w+\n {2}main\nend\n/,
  );

  await run.steer("first");
  await agent.shell("echo kept > kept.txt; git add kept.txt; git commit -qm 'Add kept'");
  assert.deepEqual(agent.request.steers, ["first"]);

  const mark = newMark();
  agent.request.shell(`echo bad > api.js; sh -c 'sleep ${mark}1; :'`);
  await eventually(() => sleepers(mark).length === 1);
  await run.steer("second", { interrupt: true });
  await agent.next();
  await eventually(() => sleepers(mark).length === 0);
  await agent.snapshotted();
  assert.deepEqual(await inDiff(world, run), ["api.js", "kept.txt"]);
  assert.deepEqual((await world.json(["undo", run.id, "not api.js"])).files, ["api.js"]);
  await agent.next();
  assert.deepEqual(await inDiff(world, run), ["kept.txt"]);
  await agent.shell("mkdir dist; echo built > dist/out");

  agent.request.say("Done.");
  await run.event("worker.stopped");
  await whileParked();
  await run.answer("yes");
  await agent.next();
  await agent.snapshotted();
  await world.kill(run.named("worker.connected").at(-1).properties.pid);
  await run.steer("third");
  await agent.next();
  assert.match(await outputOf(agent, "cat dist/out; echo saved > saved.txt"), /^built/);

  await agent.snapshotted();
  agent.request.shell(`echo lost > lost.txt; sleep ${mark}2`);
  await eventually(() => sleepers(mark).length === 1);
  await run.steer("fourth");
  await far.wipe();
  const request = await agent.next();
  assert.deepEqual(request.steers, ["third", "fourth"]);
  assert.match(toldIn(request), /interrupted by a restart.*was lost.*echo lost > lost.txt/);
  assert.match(
    await outputOf(agent, "ls; git log --format=%s | grep -c 'Add kept'; mkdir results; echo 42 > results/answer.csv"),
    /^README.md\napi.js\nkept.txt\nlib\nnotes.txt\nsaved.txt\n1\n/,
  );
  await agent.finish();

  assert.equal(
    run.named("agent.tool.started").filter(({ properties }) => /lost\.txt/.test(properties.arguments.command)).length,
    1,
  );
  assert.deepEqual(
    run.named("agent.steering.injected").map(({ properties }) => properties.text),
    ["first", "second", "not api.js", "third", "fourth"],
  );
  assert.deepEqual([far.left(), agent.read("results/answer.csv")], [[], "42\n"]);
  assert.deepEqual(userState(world), before);
  assert.match(world.git("log", "--format=%s", `fabro/run/${run.id}`), /^Add kept$/m);
  assert.deepEqual(await applied(world, run), ["added kept.txt", "added saved.txt"]);
  return run;
}
