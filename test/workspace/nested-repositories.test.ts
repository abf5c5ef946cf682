import assert from "node:assert/strict";
import { join } from "node:path";
import { runAround } from "../support/repository.ts";
import { scenario } from "../support/world.ts";

const command = (script) => `s [script="${script}"]; start -> s -> exit`;
const COMMIT = "git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm made";
const INIT = "git -c protocol.file.allow=always submodule update --init -q";

function withSubmodule(world) {
  world.write("../lib/file", "lib\n");
  for (const args of [
    ["init", "-q"],
    ["add", "."],
    ["commit", "-qm", "Lib"],
  ])
    world.git("-C", "../lib", ...args);
  world.commit();
  world.git("submodule", "add", "-q", join(world.root, "lib"), "lib");
  world.git("commit", "-qm", "Add lib");
}

async function refusal(world) {
  const { code, stderr } = await world.cli(["rm", "last"]);
  assert.equal(code, 1);
  return stderr;
}

scenario("a branch that the user makes in a submodule is there at the run's next stage", async (world) => {
  withSubmodule(world);
  const run = await runAround(
    world,
    "true",
    () => world.git("-C", "lib", "branch", "later"),
    "git -C lib branch --list later",
  );
  assert.equal(run.outputs()[2], "  later\n");
});

scenario("a repository that a run makes counts as files, and its commits hold rm back", async (world) => {
  world.commit();
  world.git("init", "-q", "unborn");
  world.write("unborn/u", "u");
  const run = await world.finish(
    command(`git init -q app; git init -q app/in; cp unborn/u app/in; git init -q old; cd old; touch o; ${COMMIT}`),
  );
  assert.equal(world.git("show", "--format=", "--name-only", `fabro/run/${run.id}`), "app/in/u\nold/o");
  await world.ok(["apply", "last"]);
  assert.equal(world.read("app/in/u"), "u");
  assert.match(await refusal(world), /\/old has commits of its own/);
  await world.sh(`cp -R "${(await run.summary()).workspace.directory}/old/.git" old`);
  await world.ok(["rm", "last"]);
});

scenario("edits in a submodule that the run checks out are seen, and wait for the user's", async (world) => {
  withSubmodule(world);
  world.git("submodule", "deinit", "-f", "lib");
  await world.finish(command(`${INIT}; echo more >> lib/file`));
  assert.match(await world.ok(["diff", "last"]), /b\/lib\/file.*\+more/s);
  assert.match(await refusal(world), /\/lib have nowhere to go.*submodule update --init/);
  world.git("submodule", "update", "--init", "-q");
  await world.ok(["apply", "last"]);
  assert.equal(world.read("lib/file"), "lib\nmore\n");
});

scenario("a submodule's commits outlive the run, and a fork has their files", async (world) => {
  withSubmodule(world);
  const run = await world.finish(command(`cd lib; echo more >> file; ${COMMIT}`));
  const { new_run_id } = await world.json(["fork", run.id, "s"]);
  await world.ok(["resume", new_run_id]);
  assert.match(await world.ok(["diff", new_run_id]), /b\/lib\/file.*\+more/s);

  world.git("merge", "-q", `fabro/run/${run.id}`);
  await world.ok(["apply", run.id]);
  await world.ok(["rm", run.id]);
  world.git("-C", "lib", "gc", "-q", "--prune=now");
  assert.equal(world.git("-C", "lib", "show", `${world.git("rev-parse", "HEAD:lib")}:file`), "lib\nmore");
});

scenario("the chosen branch's submodule edits arrive, and what cannot arrive is kept and named", async (world) => {
  withSubmodule(world);
  world.model.respond = (request) => request.say("I prefer two.");
  const run = await world.finish(`fork [shape=component, isolate=true]; join [shape=tripleoctagon, prompt=Pick]
    one [script="echo 1 > lib/1; git init -q app; cd app; touch a; ${COMMIT}"]
    two [script="cd lib; echo 2 >> file; ${COMMIT}; touch loose"]
    look [script="cd lib; git log -1 --format=%s; git status --porcelain; cat file"]
    start -> fork -> {one two} -> join -> look -> exit`);
  assert.equal(run.outputs().at(-1), "made\n?? loose\nlib\n2\n");
  const [, directory] = /brought over: app\. Copy what you need from (.*)\.$/.exec(
    run.notices("branch_work_left").join(),
  );
  assert.ok(world.exists(join(directory, "app/.git")));
  for (const verb of ["diff", "apply", "rm"])
    assert.ok((await world.cli([verb, "last"])).stderr.includes(directory), verb);
});
