// The other machine is cleaned only once all of the run's work has come back.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../support/processes.ts";
import { LOST, ON_FAR, outputOf, QUICK, useFarHome } from "../support/remote.ts";
import { refusal, runScripts } from "../support/repository.ts";
import { startAgent, toldIn } from "../support/undo.ts";
import { scenario } from "../support/world.ts";

const SLOW = { env: QUICK, timeout: 180_000 };
const farFile = (far, run, path) =>
  readFileSync(join(far.home, ".cache/fabro/worktrees", run.id, "my project", path), "utf8");

scenario("logs, small builds and artifacts come back, and a large build is named", async (world) => {
  const far = useFarHome(world, { more: '[run.artifacts]\ninclude = ["target/app.tar"]' });
  world.commit({ ".gitignore": "*.log\nlogs/\ntmp/\ndist/\ntarget/\nnode_modules/\n.hidden\n" });
  const wanted = ["train.log", "logs/a.csv", "tmp/sim.out", "dist/app.js", ".hidden"];
  const run = await runScripts(
    world,
    `mkdir logs tmp dist target node_modules; for file in ${wanted.join(" ")} node_modules/a; do echo x > $file; done; truncate -s 11M target/app.tar; truncate -s 70M target/junk`,
    ON_FAR,
  );
  const isHere = (path) => world.exists(join(run.directory, path));
  assert.deepEqual([...wanted, "target/app.tar", "target/junk", "node_modules"].filter(isHere), [
    ...wanted,
    "target/app.tar",
  ]);
  assert.match(run.notices("remote_files_dropped").join(), /too large to bring back, and is deleted: target\./);
  assert.deepEqual(far.left(), []);
});

for (const [what, script, named] of [
  ["a result over the limit", "truncate -s 2G out/model.pt", "out/model.pt"],
  [
    "a nested repository",
    "git init -q app; git -C app -c user.name=a -c user.email=a@b commit -qm A --allow-empty; touch app/f",
    "app/.git",
  ],
  ["an ignored repository", "git init -q out/app", "out/app/"],
])
  scenario(`${what} keeps the machine's directory, and rm says where that is`, async (world) => {
    const far = useFarHome(world);
    world.commit({ ".gitignore": "out/\n" });
    const run = await runScripts(world, `mkdir out; echo 1 > out/metrics.csv; ${script}`, ON_FAR);
    assert.ok(run.notices("remote_files_kept").join().includes(`cannot be brought back: ${named}.`));
    assert.deepEqual([world.read(join(run.directory, "out/metrics.csv")), far.left().length], ["1\n", 2]);
    assert.ok((await refusal(world, ["rm", run.id])).includes(`may be only in ${far.home}`));
  });

for (const [how, stop] of [
  [
    "paused",
    async (_world, { run, request }) => {
      await run.api("POST", "/pause");
      request.shell("echo 2 > last.txt");
      await run.event("worker.stopped");
    },
  ],
  [
    "cut off",
    async (world, { run, request }) => {
      request.shell(`echo 2 > last.txt; touch ${world.root}/written; sleep 1000`);
      await eventually(() => world.exists("../written"));
      await world.kill(run.named("worker.connected")[0].properties.pid);
      await eventually(async () => (await run.summary()).awaits_machine);
    },
  ],
])
  scenario(
    `cancelling a run that is ${how} fetches its files first`,
    async (world) => {
      const far = useFarHome(world);
      const agent = await startAgent(world, { args: ON_FAR });
      await agent.shell("mkdir dist; echo 1 > dist/out");
      await stop(world, agent);
      await world.ok(["cancel", agent.run.id]);
      assert.deepEqual([agent.read("dist/out"), agent.read("last.txt"), far.left()], ["1\n", "2\n", []]);
    },
    SLOW,
  );

scenario(
  "a run whose machine is down can be cancelled, and resuming it finds its files there",
  async (world) => {
    const far = useFarHome(world, { before: `[ ! -e ${world.root}/down ] || exit 255` });
    const agent = await startAgent(world, { args: ON_FAR });
    await agent.run.api("POST", "/pause");
    agent.request.shell("mkdir dist; echo 1 > dist/out");
    await agent.run.event("worker.stopped");
    world.release("down");
    await world.ok(["cancel", agent.run.id]);
    assert.match(agent.run.notices("remote_files_kept")[0], /stay on its machine.*fabro resume/);
    rmSync(join(world.root, "down"));
    await world.ok(["resume", agent.run.id, "-d"]);
    (await world.model.next()).say("Done.");
    await world.ok(["wait", agent.run.id]);
    assert.deepEqual([agent.read("dist/out"), far.left()], ["1\n", []]);
  },
  SLOW,
);

scenario("a save that fails leaves the machine's copy alone", async (world) => {
  const far = useFarHome(world);
  const agent = await startAgent(world, { args: ON_FAR });
  await agent.snapshotted();
  const transfer = join(world.home, "worktrees", agent.run.id, ".fabro-git/transfer");
  rmSync(transfer, { recursive: true, force: true });
  world.write(transfer, "not a directory");
  agent.request.shell("echo precious > result.txt");
  assert.match((await agent.run.ended()).properties.error, /could not be brought back/);
  await world.ok(["server", "stop"]);
  assert.equal(farFile(far, agent.run, "result.txt"), "precious\n");
});

scenario(
  "files that are deleted under a living worker are sent again, and the agent is told",
  async (world) => {
    const far = useFarHome(world);
    const agent = await startAgent(world, { args: ON_FAR });
    await agent.shell("echo one > one.txt");
    await agent.snapshotted();
    agent.request.shell(`echo two > two.txt; rm -rf ${far.home}/.cache`);
    while (!LOST.test(toldIn(await agent.next())));
    assert.equal(await outputOf(agent, "ls *.txt"), "one.txt\n");
    await agent.finish();
    assert.deepEqual(agent.run.named("stage.failed"), []);
  },
  SLOW,
);
