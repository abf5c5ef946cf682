import assert from "node:assert/strict";
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { startGitHub } from "../support/github.ts";
import { eventually, isAlive } from "../support/processes.ts";
import { needs } from "../support/terminal.ts";
import { scenario, workflow } from "../support/world.ts";

const CHANGE = 'x [script="echo new > made.txt"]; start -> x -> exit';

function onGitHub(name, body) {
  const prepared = async (world) => {
    world.commit({ "old.txt": "old\n" });
    world.settings("[run.pull_request]\nenabled = true");
    const github = await startGitHub(world);
    await body(world, github, () => world.git("-C", github.remote, "branch", "--format=%(refname:short)"));
  };
  scenario(name, prepared, needs("gh"));
}

onGitHub("a run that succeeds opens a draft, whose body has what shaped the work", async (world, github, pushed) => {
  const file = world.write(
    `${world.root}/flow.fabro`,
    workflow(
      `work [prompt="Work"]; gate [shape=hexagon, label="Ship it?"]; start -> work -> gate; gate -> exit [label="[Y] Yes"]`,
    ),
  );
  const attached = world.spawn(["run", file, "--goal", "Count quantities\ncc @everyone"]);
  const request = await world.model.next();
  await world.ok(["steer", "last", "keep the signature"]);
  world.model.respond = (later) => later.say("Done.");
  request.shell("echo new > made.txt");
  await attached.shows(/Ship it\?/);
  await world.ok(["answer", "last", "y", "--note", "looks right"]);
  const { code, stderr } = await attached.done;
  assert.deepEqual(
    [code, /Pull request: (.*)/.exec(stderr)?.[1]],
    [0, "https://github.com/acme/widgets/pull/1"],
    stderr,
  );

  const [{ title, body, draft, baseRefName, headRefName }] = github.pulls;
  assert.deepEqual([title, draft, baseRefName, headRefName], ["Count quantities", true, "main", pushed()]);
  assert.match(
    body,
    /## Goal\n\n```\nCount quantities\ncc @everyone\n```.*work@1: succeeded.*to work@1: keep the signature.*Ship it\?\n.*\[Y\] Yes \(looks right\).*## Cost\n\n\$0\.0006/s,
  );
  assert.equal(world.git("-C", github.remote, "show", `${headRefName}:made.txt`), "new");
  const [first, second] = await Promise.all([1, 2].map(() => world.json(["pr", "create", "last"])));
  assert.deepEqual([first.number, second.html_url, github.pulls.length], [1, github.pulls[0].url, 1]);
  assert.deepEqual(readdirSync(`${world.home}/server.pull-requests`), []);
});

onGitHub("a crash after GitHub has opened it opens no second", async (world, github) => {
  const killed = new Promise((resolve) => {
    github.onCreated = async () => {
      github.onCreated = undefined;
      resolve(await world.kill(await world.supervisorPid()));
      await new Promise(() => {});
    };
  });
  const run = await world.finish(CHANGE);
  await killed;
  assert.match((await world.cli(["wait", run.id])).stderr, /Pull request: .*pull\/1/);
  assert.deepEqual([github.pulls.length, (await run.summary()).pull_request.number], [1, 1]);
});

onGitHub("a failure leaves the run successful, and says how to try again", async (world, github) => {
  world.settings('[run.pull_request]\nenabled = true\nauto_merge = true\nmerge_strategy = "rebase"');
  github.isDown = true;
  const run = await world.finish(CHANGE);
  const { code, stderr } = await world.cli(["wait", run.id]);
  assert.equal(code, 0);
  const [, command] = /No pull request was opened.*Down for maintenance.*To try again: (.*)/.exec(stderr);
  assert.equal((await run.api("POST", "/pull_request", { env: world.env })).code, "pull_request_failed");
  github.isDown = false;
  assert.deepEqual(await world.sh(command), {
    code: 0,
    stdout: "https://github.com/acme/widgets/pull/1\n",
    stderr: "",
  });
  assert.deepEqual(
    [github.pulls[0].draft, github.merges, (await run.summary()).pull_request_error],
    [false, ["REBASE"], null],
  );
});

onGitHub(
  "uncommitted files are not pushed without --force, and a failed or idle run opens none",
  async (world, github, pushed) => {
    await world.finish('x [script="echo new > made.txt; false"]; start -> x');
    const idle = await world.finish('x [script="true"]; start -> x -> exit');
    assert.match((await world.cli(["wait", idle.id])).stderr, /changed no file/);
    world.write("private.txt", "not for everyone\n");
    const run = await world.finish(CHANGE);
    for (const command of [["wait"], ["pr", "create"]])
      assert.match((await world.cli([...command, run.id])).stderr, /had not committed: private.txt.*--force/);
    assert.deepEqual([pushed(), github.pulls], ["", []]);
    await world.ok(["pr", "create", run.id, "--force"]);
    assert.deepEqual([pushed(), github.pulls.length], [`fabro/run/${run.id}`, 1]);
  },
);

onGitHub(
  "nor are they through a run that builds on that one, and the pre-push hook is heard",
  async (world, github, pushed) => {
    const file = world.write(`${world.project}/private.txt`, "not for everyone\n");
    const first = await world.finish(CHANGE);
    rmSync(file);
    const second = await world.finish('x [script="echo more > more.txt"]; start -> x -> exit', [
      "--from",
      `fabro/run/${first.id}`,
    ]);
    assert.match((await world.cli(["wait", second.id])).stderr, /had not committed: private.txt/);
    const hook = world.write(`${world.project}/.git/hooks/pre-push`, "#!/bin/sh\necho a leak >&2; exit 1\n");
    chmodSync(hook, 0o755);
    assert.match((await world.cli(["pr", "create", second.id, "--force"])).stderr, /git push failed: a leak/);
    assert.equal(pushed(), "");
    rmSync(hook);
    await world.ok(["pr", "create", second.id, "--force"]);
    assert.equal(github.pulls[0].baseRefName, "main");
  },
);

onGitHub("work that follows a merge gets a new one", async (world, github) => {
  world.model.respond = (request) =>
    request.rounds % 2 ? request.say("Done.") : request.shell(`echo ${request.rounds} > made.txt`);
  const run = await world.finish('work [prompt="Work"]; start -> work -> exit');
  await world.ok(["wait", run.id]);
  Object.assign(github.pulls[0], { state: "MERGED", headRefOid: world.git("rev-parse", `fabro/run/${run.id}`) });
  assert.equal((await world.json(["pr", "create", run.id])).number, 1);
  assert.match((await world.cli(["continue", run.id, "one more thing"])).stderr, /Pull request: .*pull\/2/);
  assert.match(github.pulls[1].body, /one more thing/);
});

onGitHub("a stop ends a push's hook, and the next start opens the pull request", async (world) => {
  const hook = world.write(
    `${world.project}/.git/hooks/pre-push`,
    `#!/bin/sh\necho $$ > ${world.root}/new; mv ${world.root}/new ${world.root}/pid; exec sleep 600 >&- 2>&-\n`,
  );
  chmodSync(hook, 0o755);
  const run = await world.finish(CHANGE);
  await eventually(() => world.exists("../pid"));
  assert.match((await world.cli(["wait", run.id, "--timeout", "0.1"])).stderr, /still being opened/);
  await world.ok(["server", "stop"]);
  await eventually(() => !isAlive(Number(world.read("../pid"))));
  rmSync(hook);
  assert.match((await world.cli(["wait", run.id])).stderr, /Pull request: .*pull\/1/);
});

onGitHub(
  "a file that gained a secret is not pushed, is named, and keeps the rest from merging by itself",
  async (world, github) => {
    world.settings('[run.pull_request]\nenabled = true\nauto_merge = true\n[run.env]\npass = ["MY_TOKEN"]');
    const run = await world.finish('a [script="echo $MY_TOKEN > leak; touch fine"]; start -> a -> exit', [], {
      env: { MY_TOKEN: "dummy-token-1" },
    });
    await world.ok(["wait", run.id]);
    assert.match(github.pulls[0].body, /they hold a secret\n\n```\w*\nleak\n/);
    assert.deepEqual(github.merges, []);
  },
);
