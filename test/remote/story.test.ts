import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../support/processes.ts";
import { LOST, livedIn, ON_FAR, outputOf, QUICK, useFarHome, wholeStory } from "../support/remote.ts";
import { applied, asUser, inDiff, refusal, stages } from "../support/repository.ts";
import { playing, startAgent, toldIn } from "../support/undo.ts";
import { scenario, workflow } from "../support/world.ts";

const SLOW = { env: QUICK, timeout: 180_000 };

scenario(
  "a run is steered, undone, parked, killed, wiped and applied",
  async (world) => {
    const run = await wholeStory(world, useFarHome(world, { before: "printf 'Welcome!'" }), { args: ON_FAR });
    assert.match(run.notices("ignored_not_copied")[0], /stay on your machine: \.env, node_modules/);
    assert.match(run.notices("bad_worker_line")[0], /Welcome!/);
  },
  SLOW,
);

scenario(
  "a step whose result was journaled but whose files were not is reported as lost, and earlier ones can be undone",
  async (world) => {
    const far = useFarHome(world, {
      more: '[run.prepare]\nsteps = [{ script = "mkdir -p dist; echo tool > dist/tool" }]',
    });
    const agent = await startAgent(world, { args: ON_FAR });
    await agent.shell("echo one > one.txt; git add -A; git commit -qm One; echo x > x; git stash -qu");
    await agent.snapshotted();
    // This keeps the next step's files from being packed.
    const hook = join(far.home, ".cache/fabro/worktrees", agent.run.id, ".fabro-git/submodules-a.json");
    await agent.shell(`echo two > two.txt; mkfifo ${hook}`);
    await far.wipe();
    assert.match(toldIn(await agent.next()), /was lost.*echo two/);
    assert.match(await outputOf(agent, "ls *.txt dist; git stash list | wc -l"), /^one.txt\n\ndist:\ntool\n1\n/);
    await agent.undo({ from_step: 1, text: "start again" });
    await agent.next();
    assert.match(await outputOf(agent, "ls; git log --format=%s"), /^README.md\napi.js\ndist\nlib\nA commit\n/);
    await agent.finish();
  },
  SLOW,
);

scenario(
  "a run is continued, updated and forked from what came back",
  async (world) => {
    const far = useFarHome(world);
    await livedIn(world);
    const first = await startAgent(world, { args: ON_FAR });
    await first.shell("echo one > one.txt");
    await first.shell("echo two > two.txt");
    assert.match(await refusal(world, ["update", first.run.id]), /on another machine/);
    await first.finish();
    await asUser(world, "echo new > new.txt; git add new.txt; git commit -qm New");
    await world.ok(["update", first.run.id]);
    first.write("by-hand.txt", "by hand\n");

    const next = await playing(
      world,
      await world.handle((await world.ok(["continue", first.run.id, "more", "-d"])).trim()),
    );
    assert.doesNotMatch(toldIn(next.request), LOST);
    assert.match(
      await outputOf(next, "ls *.txt; git branch; rm one.txt"),
      /^by-hand.txt\nnew.txt\nnotes.txt\none.txt\ntwo.txt\n\* fabro\S+\n {2}main\n/,
    );
    await next.finish();
    assert.deepEqual(await inDiff(world, next.run), ["by-hand.txt", "two.txt"]);

    const id = (await world.ok(["fork", first.run.id, "step:1"])).trim();
    await world.ok(["start", id]);
    const fork = await playing(world, await world.handle(id));
    assert.match(await outputOf(fork, "ls *.txt"), /^notes.txt\none.txt\n/);
    await fork.finish();
    assert.deepEqual([await applied(world, fork.run), far.left()], [["added one.txt"], []]);
  },
  SLOW,
);

scenario(
  "isolated branches outlast a lost machine, and a command whose files were lost runs again",
  async (world) => {
    const far = useFarHome(world);
    world.commit({ a: "a\n" });
    const hold = `touch ${world.root}/waiting; until [ -e ${world.root}/go ]; do sleep 0.02; done`;
    const run = await world.start(
      workflow(`fork [shape=component, isolate=true]; join [shape=tripleoctagon]
        one [script="echo 1 > one; false"]; two [script="echo 2 > two"]; three [script="echo 3 >> three; ${hold}"]
        start -> fork -> {one two}; one -> join; two -> three -> join; join -> exit`),
      ON_FAR,
    );
    await run.event("parallel.branch.completed");
    await eventually(() => world.exists("../waiting"));
    assert.ok(
      run.named("parallel.branch.started").every(({ properties }) => properties.directory.startsWith(world.home)),
    );
    await far.wipe();
    world.release("go");
    await run.succeeded();
    assert.deepEqual(await applied(world, run), ["added three", "added two"]);
    assert.equal(world.read("three"), "3\n");
    assert.equal(world.git("for-each-ref", "refs/fabro/parallel").split("\n").length, 2);
  },
  SLOW,
);

scenario(
  "what a person edits while the run is parked reaches it, and a run that is cancelled while parked is cleaned",
  async (world) => {
    const far = useFarHome(world);
    world.commit({ a: "a\n" });
    const run = await world.start(
      workflow(`${stages("echo run > a")} first [shape=hexagon]; second [shape=hexagon]; show [script="cat a"]
        s1 -> first [weight=1]; first -> show [label=Yes]; show -> second; second -> exit [label=Yes]`),
      ON_FAR,
    );
    await run.event("worker.stopped");
    const { directory } = (await run.summary()).workspace;
    world.write(join(directory, "a"), "person\n");
    await run.answer("yes");
    await eventually(() => run.named("worker.stopped").length === 2);
    assert.deepEqual([run.outputs().at(-1), far.left().length], ["person\n", 2]);
    await world.ok(["cancel", run.id]);
    await eventually(() => far.left().length === 0);
    assert.ok(existsSync(join(directory, "a")));
  },
  SLOW,
);
