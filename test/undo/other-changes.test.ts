// What an undo must leave alone or name: people's edits, ignored files and secrets.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { totalSpendingOf } from "../../packages/cli/src/tui/top/fleet.ts";
import { eventually } from "../support/processes.ts";
import { refusal } from "../support/repository.ts";
import { FILES, playing, startAgent, toldIn } from "../support/undo.ts";
import { scenario } from "../support/world.ts";

const SECRET = "zq9Xk27dummyVb81LmPw44";

function withEnvFile(world) {
  world.commit({ ...FILES, ".gitignore": "dist/\n.env\n*.log\n" });
  world.write(".env", `API_TOKEN=${SECRET}\n`);
}

scenario("a person's file stays in a directory that was empty, new, moved or all ignored", async (world) => {
  withEnvFile(world);
  const agent = await startAgent(world);
  const cases = [
    ["mkdir -p notes/deep", "notes/deep/mine.txt"],
    ["mkdir logs; touch logs/a.log", "logs/mine.txt"],
    ["mv lib x; sleep 0.1; mv x lib", "lib/util.js"],
    ["mv notes moved", "moved/deep/other.txt"],
  ];
  for (const [command, path] of cases) {
    await agent.shell(command);
    await agent.snapshotted();
    agent.write(path, "mine\n");
    await agent.shell("echo bad > bad.txt");
    assert.deepEqual([(await agent.undo({ text: "no" })).files, agent.read(path)], [["bad.txt"], "mine\n"], command);
    await agent.next();
  }
});

scenario("an ignored file that a step moved is kept, and one that it changed or deleted is named", async (world) => {
  withEnvFile(world);
  const agent = await startAgent(world);
  await agent.shell("mkdir dist; echo built > dist/out.js; echo one > a.log; echo one > b.log; echo one > c.log");
  await agent.shell("mv .env env.old; mv dist out; rm a.log; echo two >> b.log; echo bad > bad.txt; touch d.log");
  const { files, not_restored } = await agent.undo();
  assert.deepEqual([files, not_restored], [["bad.txt"], [".env", "a.log", "b.log", "dist/", "env.old", "out/"]]);
  assert.deepEqual(["env.old", "out/out.js"].map(agent.read), [`API_TOKEN=${SECRET}\n`, "built\n"]);
});

scenario("an undo with no step named looks past a test run's caches and empty directories", async (world) => {
  withEnvFile(world);
  const agent = await startAgent(world);
  await agent.shell("echo bad >> api.js");
  await agent.shell("mkdir cache scratch; touch cache/a.log");
  const { steps, files } = await agent.undo();
  assert.deepEqual([steps, files, agent.exists("scratch")], [[1, 2], ["api.js"], false]);
});

scenario("a step's diff has no known secret, and only names a secret file", async (world) => {
  withEnvFile(world);
  const agent = await startAgent(world);
  await agent.shell("cp .env config.txt; echo unknown-value > server.key");
  await agent.finish();
  const diff = await world.ok(["diff", "last", "--step", "1"]);
  assert.match(diff, /^# Not shown.*server\.key.*\+API_TOKEN=REDACTED_API_TOKEN/s);
  assert.doesNotMatch(diff, new RegExp(`${SECRET}|unknown-value`));
});

scenario("a forced undo takes back only the lines that overlap, and says how to get them back", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("sed -i s/two/agent/ api.js");
  await agent.snapshotted();
  agent.sh("sed -i 's/agent/overlap/; s/seven/far/' api.js");
  assert.match(await world.ok(["undo", "last", "--force"]), /others made to:\n {2}api\.js\n.*fabro fork \w+ step:1/);
  assert.equal(agent.read("api.js"), FILES["api.js"].replace("seven", "far"));
});

scenario("a person's commit stays, and the steps' staging and tags are still undone", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo bad > bad.txt; git add bad.txt; git stash -q; git stash pop -q; git tag wrong");
  await agent.snapshotted();
  const head = agent.sh("echo mine >> README.md; git commit -qm mine README.md; git rev-parse HEAD");
  const { kept_commits, reversed_refs } = await agent.undo();
  assert.deepEqual([kept_commits, reversed_refs], [undefined, true]);
  assert.equal(agent.sh("git status --porcelain; git tag; git rev-parse HEAD"), head);
});

scenario("edits made between a crash and the rest of its undo stay", async (world) => {
  const agent = await startAgent(world);
  const { run } = agent;
  await agent.shell("sed -i s/two/agent/ api.js; echo bad > new.txt; echo bad > bad.txt");
  await agent.undo();
  await world.ok(["server", "stop"]);
  const kept = run.journal().slice(0, run.named("undo.started")[0].seq);
  world.write(run.journalPath, kept.map((event) => `${JSON.stringify(event)}\n`).join(""));
  agent.sh("sed -i 's/two/agent/; s/seven/mine/' api.js; printf 'bad\\nmine\\n' > new.txt; echo bad > bad.txt");

  await world.ok(["ps"]);
  await eventually(() => run.named("undo.completed").length > 0);
  assert.deepEqual(
    [agent.read("api.js"), agent.read("new.txt"), agent.exists("bad.txt")],
    [FILES["api.js"].replace("seven", "mine"), "bad\nmine\n", false],
  );
  assert.deepEqual(run.named("undo.completed")[0].properties.not_restored, ["new.txt"]);
});

scenario("a linked run names what it lacks, and its apply says that the original is applied", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("truncate -s 33M big.bin; mkdir dist; echo built > dist/out.js; echo good > good.txt");
  await agent.shell("rm big.bin; echo bad > bad.txt");
  await agent.snapshotted();
  agent.write("mine.txt", "mine\n");
  await agent.finish();
  await world.ok(["apply", "last"]);

  const receipt = await agent.undo({ from_step: 2, text: "no", env: world.env });
  const { files, others_changes, not_restored } = receipt;
  assert.deepEqual([files, others_changes, not_restored], [["bad.txt"], undefined, ["big.bin", "dist"]]);
  const linked = await playing(world, await world.handle(receipt.new_run_id));
  assert.equal(linked.read("mine.txt"), "mine\n");
  assert.match(toldIn(linked.request), /could not be restored.*big\.bin/);
  await linked.finish();
  assert.match((await world.cli(["apply", "last"])).stderr, /which you have applied too/);
});

scenario("a linked run keeps a person's edits, and is refused if they overlap the steps' own", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("sed -i s/two/agent/ api.js");
  await agent.snapshotted();
  agent.sh("sed -i s/seven/between/ api.js");
  await agent.shell("echo bad >> README.md");
  await agent.finish();
  agent.sh("sed -i s/bad/overlap/ README.md; rm lib/util.js; echo later > mine.txt; chmod 600 mine.txt");

  assert.match(await refusal(world, ["undo", "last", "--from", "1"]), /someone else has also changed.*: README\.md\./);
  assert.equal((await world.json(["ps", "-a"])).length, 1);
  const { new_run_id, others_changes } = await agent.undo({ from_step: 1, text: "no", force: true, env: world.env });
  const linked = await playing(world, await world.handle(new_run_id));
  assert.deepEqual(
    [
      others_changes,
      linked.read("api.js"),
      linked.read("README.md"),
      linked.exists("lib/util.js"),
      linked.files()["mine.txt"],
    ],
    [["README.md"], FILES["api.js"].replace("seven", "between"), FILES["README.md"], false, agent.files()["mine.txt"]],
  );
  assert.match(await world.ok(["ps"]), new RegExp(`Started by an undo of ${agent.run.id.slice(0, 12)}`));
  const runs = await world.json(["ps", "-a"]);
  assert.deepEqual(totalSpendingOf(runs), totalSpendingOf(runs.slice(0, 1)), "inherited spending counts once");
});

scenario(
  "the secrets of the environment stay masked in a step's diff after the run has ended, and in a fork",
  async (world) => {
    const agent = await startAgent(world);
    await agent.call("write_file", { file_path: "config.txt", content: `key ${SECRET}\nPGPASSWORD=hunter2\n` });
    await agent.finish();
    await eventually(() => !world.exists(`${world.home}/runs/${agent.run.id}/env.json`));
    const fork = (await world.ok(["fork", "last", "step:1"])).trim();
    for (const id of [agent.run.id, fork]) {
      if (id === fork)
        await world
          .ok(["resume", fork, "-d"], { env: { DEPLOY_TOKEN: "", PGPASSWORD: "" } })
          .then(() => world.model.next());
      assert.match(
        await world.ok(["diff", id, "--step", "1"]),
        /key REDACTED_DEPLOY_TOKEN\n\+PGPASSWORD=REDACTED_PGPASSWORD\n/,
      );
    }
    assert.doesNotMatch(world.read(`${world.home}/runs/${fork}/secret-hashes.json`), new RegExp(`${SECRET}|hunter2`));
  },
  { env: { DEPLOY_TOKEN: SECRET, PGPASSWORD: "hunter2" } },
);

scenario("a linked run is refused when the snapshots are gone", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("echo bad > bad.txt");
  await agent.finish();
  rmSync(dirname(agent.directory), { recursive: true });
  assert.match(await refusal(world, ["undo", "last", "go"]), /snapshots .* were deleted/);
  assert.equal((await world.json(["ps", "-a"])).length, 1);
});

scenario("an answer is told once in a linked run, also after a further undo there", async (world) => {
  const agent = await startAgent(world, { args: ["--permissions", "read-write"] });
  for (const name of ["a.txt", "b.txt"]) await agent.call("write_file", { file_path: name, content: "text\n" });
  agent.request.shell("deploy");
  await agent.run.event("run.blocked");
  await agent.run.answer("D", { note: "never deploy" });
  await agent.next();
  await agent.finish();

  const { new_run_id } = await agent.undo({ from_step: 2, text: "no", env: world.env });
  const linked = await playing(world, await world.handle(new_run_id));
  assert.equal(toldIn(linked.request).split("never deploy").length, 2);
  await linked.undo({ from_step: 1, text: "nor that" });
  assert.equal(toldIn(await linked.next()).split("never deploy").length, 2);
});
