import assert from "node:assert/strict";
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { killAfter, onGitHub } from "../support/github.ts";
import { asksForDescription, commitAsUser, finishTask, respondWith } from "../support/landing.ts";
import { eventually, isAlive } from "../support/processes.ts";
import { workflow } from "../support/world.ts";

const CHANGE = 'x [script="echo new > made.txt"]; start -> x -> exit';
const AUTOMATIC = "[run.pull_request]\nenabled = true";

const branchesOf = (github) => github.git("branch", "--format=%(refname:short)").split("\n");
const filesOf = (github) => github.git("diff", "--name-only", `main...${github.head()}`).split("\n");
const commitsOf = (github) => github.git("log", "--format=%an: %s", `main..${github.head()}`).split("\n");

onGitHub(
  "a run that succeeds opens a draft that a model wrote, with what shaped the work folded away",
  async (world, github) => {
    world.settings(AUTOMATIC);
    const flow =
      'work [prompt="Work"]; gate [shape=hexagon, label="Ship it?"]; start -> work -> gate; gate -> exit [label="[Y] Yes"]';
    const attached = world.spawn([
      "run",
      world.write("../flow.fabro", workflow(flow)),
      "--goal",
      "Count quantities\ncc @everyone",
    ]);
    const request = await world.model.next();
    await world.ok(["steer", "last", "keep the signature"]);
    respondWith(world, () => [undefined, "I counted them."]);
    request.shell("echo new > made.txt");
    await attached.shows(/Ship it\?/);
    await world.ok(["answer", "last", "y", "--note", "looks right"]);
    const { code, stderr } = await attached.done;
    assert.deepEqual(
      [code, /Pull request: (.*)/.exec(stderr)?.[1]],
      [0, "https://github.com/acme/widgets/pull/1"],
      stderr,
    );
    assert.doesNotMatch(stderr, /wrote no description/);

    assert.match(
      world.model.requests.find(asksForDescription).prompt,
      /I counted them.*A commit.*## Our template.*\+new/s,
    );
    const [{ title, body, draft, baseRefName, headRefName }] = github.pulls;
    assert.deepEqual(
      [title, draft, baseRefName, headRefName],
      ["Speed up the importer", true, "main", "fabro/speed-up-the-importer"],
    );
    assert.match(
      body,
      /^## What\nIt is faster\. See #7, cc @\u200balice\n\n.*<details>.*```\nCount quantities\ncc @everyone\n```.*work@1: succeeded.*to work@1: keep the signature.*Ship it\?\n.*\[Y\] Yes \(looks right\).*Cost:\*\* \$0\.0009/s,
    );
    assert.deepEqual([commitsOf(github), filesOf(github)], [["me: Speed up the importer"], ["made.txt"]]);
    const [first, second] = await Promise.all([1, 2].map(() => world.json(["pr", "create", "last"])));
    assert.deepEqual([first.number, second.html_url, github.pulls.length], [1, github.pulls[0].url, 1]);
    assert.deepEqual(readdirSync(`${world.home}/server.pull-requests`), []);
    await world.ok(["rm", "last"]);
  },
  { files: { ".github/PULL_REQUEST_TEMPLATE.md": "## Our template\n" } },
);

onGitHub(
  "the agent's commits are replayed, a reviewer's is merged, and a later round is one more",
  async (world, github) => {
    world.write("notes.txt", "not for everyone\n");
    await commitAsUser(world, "echo unpushed > unpushed");
    await finishTask(world, "echo a > a; git add -A; git commit -qm 'Add a, closes #3'; echo b > b");
    const flags = ["--title", "Mine, fixes #1", "--body", "Ask @bob", "--branch", "mine"];
    assert.match(
      (await world.cli(["pr", "create", "last", ...flags])).stderr,
      /1 commit of yours that the base branch lacks/,
    );
    assert.deepEqual(
      [commitsOf(github), filesOf(github)],
      [
        ["me: Mine, fixes #1", "me: Add a, see #3"],
        ["a", "b"],
      ],
    );
    const [pull] = github.pulls;
    assert.deepEqual([pull.title, pull.headRefName, pull.body.split("\n")[0]], ["Mine, fixes #1", "mine", "Ask @bob"]);

    pull.body = `Edited on GitHub. ${pull.body}`;
    await github.push("alice", "echo alice > c");
    respondWith(world, () => ["echo again > b", "I changed b. Then I stopped."]);
    await world.ok(["continue", "last", "once-more"]);
    await world.ok(["pr", "create", "last"], { env: { ANTHROPIC_API_KEY: "" } });
    assert.deepEqual(
      [commitsOf(github).slice(0, 3), filesOf(github)],
      [
        ["me: I changed b", "alice: By alice", "me: Mine, fixes #1"],
        ["a", "b", "c"],
      ],
    );
    assert.match(pull.body, /^Edited on GitHub\. Ask @bob.*once-more/s);

    await github.push("alice", "echo alice > b");
    respondWith(world, () => ["echo third > b"]);
    await world.ok(["continue", "last", "a third time"]);
    assert.match(
      (await world.cli(["pr", "create", "last"])).stderr,
      /conflicts with the pull request's branch, in b\..*fabro pr sync/,
    );
    assert.equal(github.pulls.length, 1);
  },
);

onGitHub("without a key it has the agent's summary, and a name that is taken is left alone", async (world, github) => {
  world.git("push", "-q", "origin", "main:fabro/speed-up-the-importer", "main:release");
  world.git("checkout", "-qb", "local-only");
  respondWith(world, () => ["echo new > made.txt", 'It is faster, @alice.\n{"outcome": "succeeded"}']);
  await world.ok(["exec", "speed up the importer. Keep its API"]);
  for (const [flags, cause] of [
    [["--branch", "release"], /already has a branch release/],
    [["--branch", "a..b"], /does not allow/],
    [["--base", "nope"], /has no branch "nope"/],
  ])
    assert.match((await world.cli(["pr", "create", "last", ...flags])).stderr, cause);
  await world.ok(["pr", "create", "last"], { env: { ANTHROPIC_API_KEY: "" } });
  const [{ title, body, headRefName, baseRefName }] = github.pulls;
  assert.deepEqual(
    [title, body.split("\n\n")[0], baseRefName],
    ["Speed up the importer", "It is faster, @\u200balice.", "main"],
  );
  assert.match(headRefName, /^fabro\/speed-up-the-importer-\w{6}$/);
});

onGitHub("a crash after GitHub has opened it opens no second", async (world, github) => {
  world.settings(AUTOMATIC);
  const killed = killAfter(world, github, "created");
  const run = await world.finish(CHANGE);
  await killed;
  assert.match((await world.cli(["wait", run.id])).stderr, /Pull request: .*pull\/1/);
  assert.deepEqual([github.pulls.length, (await run.summary()).pull_request.number], [1, 1]);
});

onGitHub("a failure leaves the run successful, and says how to try again", async (world, github) => {
  world.settings(`${AUTOMATIC}\nauto_merge = true\nmerge_strategy = "rebase"`);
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
  assert.equal(branchesOf(github).length, 2);
});

onGitHub(
  "work that depends on uncommitted files needs --force, and a failed or idle run opens none",
  async (world, github) => {
    world.settings(AUTOMATIC);
    await world.finish('x [script="echo new > made.txt; false"]; start -> x');
    const idle = await world.finish('x [script="true"]; start -> x -> exit');
    assert.match((await world.cli(["wait", idle.id])).stderr, /changed no file/);
    for (const name of ["notes.txt", "draft.txt", "helper.py"]) world.write(name, "not for everyone\n");
    const run = await world.finish(
      'x [script="echo more >> draft.txt; echo import helper > main.py"]; start -> x -> exit',
    );
    for (const command of [["wait"], ["pr", "create"]])
      assert.match(
        (await world.cli([...command, run.id])).stderr,
        /had not committed: draft\.txt, helper\.py\..*--force/,
      );
    assert.deepEqual([branchesOf(github), github.pulls], [["main"], []]);
    await world.ok(["pr", "create", run.id, "--force"]);
    assert.deepEqual(filesOf(github), ["draft.txt", "helper.py", "main.py"]);
  },
);

onGitHub("uncommitted files stay out after an amend, and of a run that builds on that one", async (world, github) => {
  const file = world.write(`${world.project}/private.txt`, "not for everyone\n");
  const first = await world.finish(
    'x [script="echo new > made.txt; git add -A; git commit -q --amend -m Amended"]; start -> x -> exit',
  );
  const hook = world.write(`${world.project}/.git/hooks/pre-push`, "#!/bin/sh\necho a leak >&2; exit 1\n");
  chmodSync(hook, 0o755);
  assert.match((await world.cli(["pr", "create", first.id])).stderr, /git push failed: a leak/);
  assert.deepEqual(branchesOf(github), ["main"]);
  rmSync(hook);
  await world.ok(["pr", "create", first.id]);
  assert.deepEqual(filesOf(github), ["made.txt"]);

  const plain = await world.finish(CHANGE);
  rmSync(file);
  for (const source of [plain, first]) {
    await world.finish('x [script="echo more > more.txt"]; start -> x -> exit', ["--from", `fabro/run/${source.id}`]);
    await world.ok(["pr", "create", "last"]);
    assert.deepEqual([github.pulls.at(-1).baseRefName, filesOf(github)], ["main", ["made.txt", "more.txt"]]);
  }
  assert.doesNotMatch(github.git("log", "--all", "--name-only"), /private/);
});

onGitHub("work that follows a merge gets a new one", async (world, github) => {
  const run = await finishTask(world, "echo 1 > made.txt; echo 1 > first.txt");
  await world.ok(["pr", "create", run.id]);
  await github.push("alice", `git merge -q --squash origin/${github.pulls[0].headRefName}`, { branch: "main" });
  github.pulls[0].state = "MERGED";
  assert.equal((await world.json(["pr", "create", run.id])).number, 1);
  respondWith(world, () => ["echo 2 > made.txt"]);
  await world.ok(["continue", run.id, "one more thing"]);
  assert.equal((await world.json(["pr", "create", run.id])).number, 2);
  assert.deepEqual([commitsOf(github).length, filesOf(github)], [1, ["made.txt"]]);
  assert.match(github.pulls[1].body, /one more thing/);
});

onGitHub(
  "a pull request from the run's own branch, as version 0.1 opened them, gets the later work",
  async (world, github) => {
    const run = await finishTask(world, "echo 1 > made.txt");
    const headRefName = `fabro/run/${run.id}`;
    world.git("push", "-q", "origin", headRefName);
    github.pulls.push({
      number: 1,
      state: "OPEN",
      url: "https://github.com/acme/widgets/pull/1",
      headRefName,
      baseRefName: "main",
      body: "Old",
    });
    respondWith(world, () => ["echo 2 > made.txt"]);
    await world.ok(["continue", run.id, "more"]);
    assert.equal((await world.json(["pr", "create", "last"])).number, 1);
    assert.deepEqual([commitsOf(github).length, github.git("show", `${headRefName}:made.txt`)], [2, "2"]);
  },
);

onGitHub("a stop ends a push's hook, and the next start opens the pull request", async (world) => {
  world.settings(AUTOMATIC);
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
  "a secret stops the push, and with --force its file stays out and nothing merges by itself",
  async (world, github) => {
    world.settings(`${AUTOMATIC}\nauto_merge = true\n[run.env]\npass = ["MY_TOKEN"]`);
    const env = { MY_TOKEN: "dummy-token-1" };
    const run = await world.finish('a [script="echo $MY_TOKEN > leak; touch fine"]; start -> a -> exit', [], { env });
    for (const command of [["wait"], ["pr", "create"]])
      assert.match((await world.cli([...command, run.id])).stderr, /secret in leak\./);
    assert.deepEqual(branchesOf(github), ["main"]);
    await world.ok(["pr", "create", run.id, "--force"]);
    assert.match(github.pulls[0].body, /they hold a secret\*\*\n\n```\w*\nleak\n/);
    assert.deepEqual([filesOf(github), github.merges], [["fine"], []]);
  },
);

onGitHub("the steps of the GitHub Actions example work in a shallow clone", async (world, github) => {
  await commitAsUser(world, "echo later > later");
  world.git("push", "-q", "origin", "main");
  const cwd = `${world.root}/shallow`;
  world.git("clone", "-q", "--depth=1", `file://${github.remote}`, cwd);
  world.git("-C", cwd, "remote", "set-url", "origin", "https://github.com/acme/widgets.git");
  respondWith(world, () => ["echo new > made.txt"]);
  await world.ok(["exec", "--verify", "test -e made.txt", "--max-cost", "5", "--", "--since is missing"], { cwd });
  await world.ok(["pr", "create", "last"], { cwd });
  assert.deepEqual([commitsOf(github).length, filesOf(github)], [1, ["made.txt"]]);
});
