import assert from "node:assert/strict";
import { chmodSync, readdirSync, rmSync, statSync } from "node:fs";
import { killAfter, onGitHub } from "../support/github.ts";
import { asksForDescription, commitAsUser, finishTask, lastTold, respondWith } from "../support/landing.ts";
import { eventually } from "../support/processes.ts";

const LOG =
  "2027-01-02T10:00:00.1Z \u001b[31mexpected 3 rows\u001b[0m\n2027-01-02T10:00:01.1Z ##[error]Exit 1\n2027-01-02T10:00:02.1Z cleaning-up\n";
const WATCHING = { env: { FABRO_REVIEW_POLL_MS: "100" } };

const everSent = (world, text) => world.model.requests.some(({ raw }) => raw.includes(text));
const repliesOn = (thread) =>
  thread.comments.nodes.filter(({ body }) => body.includes("fabro:reply")).map(({ body }) => body.split("\n")[0]);
const duties = (world) => readdirSync(`${world.home}/server.reviews`);

onGitHub(
  "the whole way, from three attempts to an answered review, with the supervisor killed at each point",
  async (world, github) => {
    const kill = async () => world.kill(await world.supervisorPid());
    world.write("notes.txt", "not for everyone\n");
    const ids = (
      await world.ok(["exec", "speed up the importer", "--attempts", "3", "--verify", "! grep '<<<' import.js", "-d"])
    )
      .trim()
      .split("\n");
    for (const _ of ids) await world.model.next();
    assert.equal((await world.ok(["steer", "last", "--all", "use a map"])).trim().split("\n").length, 3);
    respondWith(world, (told) => {
      if (told.includes("Reviewers have commented"))
        return ["sed -i s/map/index/ import.js; echo 3 > rows", "All done.\n[1] Renamed it, @alice."];
      return told.includes("conflict markers")
        ? ["echo 'map, strict' > import.js"]
        : [told.includes("use a map") && "echo map > import.js"];
    });
    await kill();
    for (const id of ids) await world.ok(["wait", id]);
    assert.deepEqual(
      (await world.json(["compare", "last"])).map(({ verdict }) => verdict),
      Array(3).fill("verified"),
    );
    await kill();
    await world.ok(["pick", ids[1]]);
    assert.equal(world.read("import.js"), "map\n");

    await github.push("alice", "echo 'loop, strict' > import.js", { owner: "acme", branch: "main" });
    await world.sh("git checkout -q import.js; git pull -q upstream main");
    await kill();
    assert.match((await world.cli(["apply", ids[1]])).stderr, /your version stays.*fabro update/);
    await world.ok(["update", ids[1], "-d"]);
    await kill();
    await world.ok(["wait", "last"]);
    assert.deepEqual(
      [(await world.json(["apply", "last"])).files, world.read("import.js")],
      [["import.js"], "map, strict\n"],
    );

    let killed = killAfter(world, github, "created");
    assert.equal((await world.json(["pr", "create", "last"])).number, 1);
    await killed;
    const thread = github.thread("import.js", 1, "alice", "call it index");
    github.reviews.push(github.commentBy("alice", "", { state: "COMMENTED", authorCanPushToRepository: true }));
    thread.comments.nodes.push(github.commentBy("mallory", "strangers-words"));
    github.thread("import.js", 1, "mallory", "strangers-words");
    github.failCheck("tests", LOG);
    killed = killAfter(world, github, "read");
    const { stderr } = await world.cli(["pr", "sync", "last", "-d"]);
    await killed;
    assert.match(
      stderr,
      /alice, on import\.js:1:\n +call it index\nFailed check: tests\nnote: Comments by mallory are left out/,
    );
    killed = killAfter(world, github, "edited");
    await world.ok(["wait", "last"]);
    await killed;
    await world.ok(["wait", "last"]);

    assert.deepEqual([github.pulls.length, github.pulls[0].headRepositoryOwner.login], [1, "me"]);
    assert.deepEqual(github.git("log", "--format=%an", github.head()).split("\n"), ["me", "me", "alice", "Test"]);
    assert.deepEqual(github.git("ls-tree", "--name-only", github.head()).split("\n"), ["import.js", "rows"]);
    assert.equal(github.git("show", `${github.head()}:import.js`), "index, strict");
    assert.deepEqual(github.threads.map(repliesOn), [["Renamed it, @\u200balice."], []]);
    const last = world.model.requests.findLast((request) => !asksForDescription(request));
    assert.deepEqual(
      last.steers.map((text) => /use a map|has been merged|Reviewers have/.exec(text)[0]),
      ["use a map", "has been merged", "Reviewers have"],
    );
    assert.match(
      lastTold(last),
      /On import\.js:1: \[1\] alice wrote: call it index.*\nmap, strict\n.*=== tests ===\nexpected 3 rows\n##\[error\]Exit 1\n```/s,
    );
    assert.equal(everSent(world, "strangers-words"), false);
    assert.match(await world.ok(["pr", "sync", "last"]), /Nothing is new/);
    assert.deepEqual(duties(world), []);
  },
  { files: { "import.js": "loop\n" }, fork: true, timeout: 180_000 },
);

onGitHub(
  "sync takes what people with write access have submitted, once, and merges their commits",
  async (world, github) => {
    await finishTask(world, "echo run > a");
    await world.ok(["pr", "create", "last"]);
    const { commentBy } = github;
    const thread = github.thread("a", 1, "mallory", "not-this");
    thread.comments.nodes.push(commentBy("alice", "first-wish"), commentBy("me", "not-this", { state: "PENDING" }));
    github.thread("a", 1, "alice", "not-this").isResolved = true;
    github.comments.push(
      commentBy("alice", "second-wish"),
      commentBy("alice", "not-this", { editor: { login: "mallory" } }),
      commentBy("alice", "not-this", { author: { __typename: "Bot", login: "alice" } }),
      commentBy("alice", "not-this", { author: null }),
    );
    await github.push("alice", "echo moved > moved", { branch: "main" });
    await github.push("alice", "git merge -q --no-edit origin/main; echo alice > b");
    respondWith(world, () => ["cat b moved >> a", "[1] One.\n[2] Two."]);
    const killed = killAfter(world, github, "replied");
    const { code, stderr } = await world.cli(["pr", "sync", "last"]);
    await killed;
    assert.deepEqual([code, /Commits by alice/.test(stderr), everSent(world, "not-this")], [0, true, false], stderr);
    assert.deepEqual([repliesOn(thread), repliesOn({ comments: { nodes: github.comments } })], [["One."], ["Two."]]);
    assert.equal(github.git("show", `${github.head()}:a`), "run\nalice\nmoved");
    assert.deepEqual((await world.ok(["diff", "last"])).match(/(?<=^diff --git a\/)\S+/gm), ["a", "b"]);
    assert.match(await world.ok(["pr", "sync", "last"]), /Nothing is new/);
  },
);

onGitHub(
  "a reviewer's commit that conflicts goes to the agent, and an update is pushed as a merge",
  async (world, github) => {
    await finishTask(world, "echo run > a");
    await world.ok(["pr", "create", "last"]);
    respondWith(world, (told) => [told.includes("conflict markers") ? "echo both > a" : "echo later > a"]);
    await world.ok(["continue", "last", "more"]);
    await github.push("alice", "echo alice > a");
    const { respond } = world.model;
    world.model.respond = () => {};
    await world.ok(["cancel", (await world.ok(["pr", "sync", "last", "-d"])).trim()]);
    assert.match((await world.cli(["pr", "sync", "last"])).stderr, /left conflict markers in a\..*fabro update/);
    world.model.respond = respond;
    await world.ok(["update", "last"]);
    await world.ok(["pr", "sync", "last"]);
    assert.equal(github.git("show", `${github.head()}:a`), "both");
    await commitAsUser(world, "echo main > a");
    world.git("push", "-q", "origin", "main");
    await world.ok(["update", "last"]);
    await world.ok(["pr", "create", "last"]);
    assert.deepEqual(
      [github.git("rev-parse", `${github.head()}^2`), github.git("show", `${github.head()}:a`)],
      [world.git("rev-parse", "main"), "both"],
    );
  },
);

onGitHub(
  "--watch takes only the user's and listed people's comments, across restarts, for five rounds",
  async (world, github) => {
    world.settings('github.reviewers = ["Bob"]');
    world.write(".fabro/project.toml", 'github.reviewers = ["alice"]');
    await finishTask(world, "echo run > a", ["--max-cost", "3"]);
    await world.ok(["pr", "create", "last"]);
    respondWith(world, (_, { steers }) => [`echo ${steers.length} > a`]);
    github.thread("a", 1, "alice", "not-this");
    assert.match(await world.ok(["pr", "sync", "last", "--watch"], WATCHING), /5 rounds and \$3\.00/);
    assert.equal(statSync(`${world.home}/server.reviews/${duties(world)}`).mode & 0o777, 0o600);
    for (const login of ["me", "bob", "me", "me", "me"]) {
      const thread = github.thread("a", 1, login, "again");
      if (login === "bob") {
        await world.kill(await world.supervisorPid());
        await world.ok(["ps"]);
      }
      await eventually(() => repliesOn(thread).length > 0);
    }
    await eventually(() => duties(world).length === 0);
    assert.match((await world.cli(["wait", "last"])).stderr, /no longer watched\. It has had 5 rounds/);
    assert.deepEqual([github.threads.flatMap(repliesOn).length, everSent(world, "not-this")], [5, false]);
    const caps = await Promise.all(
      (await world.json(["ps", "-a"])).map(
        async ({ run_id }) => (await world.api("GET", `/api/v1/runs/${run_id}/billing`)).body.caps.max_cost_usd,
      ),
    );
    assert.deepEqual([new Set(caps).size, caps.toSorted()], [5, caps]);
  },
);

onGitHub(
  "--watch ends when the pull request closes, and at a commit that someone else pushed",
  async (world, github) => {
    await finishTask(world, "echo run > a");
    await world.ok(["pr", "create", "last"]);
    const untilStopped = async (change) => {
      await world.ok(["pr", "sync", "last", "--watch"], WATCHING);
      await change();
      await eventually(() => duties(world).length === 0);
      return (await world.cli(["wait", "last"])).stderr;
    };
    assert.doesNotMatch(await untilStopped(() => world.ok(["pr", "sync", "last", "--stop"])), /watched/);
    // The commit claims to be the user's.
    await github.push("alice", "echo planted > b", { author: "me" });
    assert.match(await untilStopped(() => {}), /a commit from alice, who is not in github\.reviewers/);
    assert.doesNotMatch(await world.ok(["diff", "last"]), /planted/);
    assert.match(await world.ok(["pr", "sync", "last"]), /Merged those commits/);
    assert.match(
      await untilStopped(() => Object.assign(github.pulls[0], { state: "MERGED" })),
      /The pull request is merged/,
    );
  },
);

onGitHub("a round that is cancelled gives its comments back, and its cap ends with it", async (world, github) => {
  await finishTask(world, "echo run > a", ["--max-cost", "3"]);
  await world.ok(["pr", "create", "last"]);
  const thread = github.thread("a", 1, "alice", "a wish");
  world.model.respond = () => {};
  await world.ok(["cancel", (await world.ok(["pr", "sync", "last", "-d", "--max-cost", "1"])).trim()]);
  respondWith(world, () => ["echo granted > a", "[2] Granted."]);
  await world.ok(["pr", "sync", "last"]);
  assert.deepEqual([repliesOn(thread), github.git("show", `${github.head()}:a`)], [["Granted."], "granted"]);
  assert.match(github.pulls[0].body, /: \(a round of this review\)/);
  const [{ run_id }] = await world.json(["ps", "-a"]);
  assert.equal((await world.api("GET", `/api/v1/runs/${run_id}/billing`)).body.caps.max_cost_usd, 3);
});

onGitHub("a round opens no second pull request if its own was closed meanwhile", async (world, github) => {
  world.settings("[run.pull_request]\nenabled = true");
  await finishTask(world, "echo run > a");
  await world.ok(["pr", "create", "last"]);
  github.thread("a", 1, "alice", "a wish");
  respondWith(world, () => {
    github.pulls[0].state = "CLOSED";
    return ["echo granted > a"];
  });
  const { code, stderr } = await world.cli(["pr", "sync", "last"]);
  assert.deepEqual([code, /no longer open.*fabro pr create/.test(stderr), github.pulls.length], [1, true, 1], stderr);
});

onGitHub("a push that keeps failing is described once, and ends the watch", async (world, github) => {
  await finishTask(world, "echo run > a");
  await world.ok(["pr", "create", "last"]);
  const hook = world.write(`${world.project}/.git/hooks/pre-push`, "#!/bin/sh\necho lint failed >&2; exit 1\n");
  chmodSync(hook, 0o755);
  const thread = github.thread("a", 1, "me", "a wish");
  respondWith(world, () => ["echo granted > a", "[1] Granted."]);
  await world.ok(["pr", "sync", "last", "--watch"], WATCHING);
  await eventually(() => duties(world).length === 0);
  assert.match((await world.cli(["wait", "last"])).stderr, /no longer watched.*lint failed/);
  assert.equal((await world.cli(["pr", "sync", "last"])).code, 1);

  // The supervisor dies after GitHub has the push, and before it has recorded that.
  rmSync(hook);
  const dying = `#!/bin/sh\nrm "$0"; kill -9 ${await world.supervisorPid()}\n`;
  chmodSync(world.write(`${github.remote}/hooks/post-receive`, dying), 0o755);
  await world.ok(["pr", "sync", "last"]);
  assert.deepEqual(
    [repliesOn(thread), github.git("rev-list", "--count", `main..${github.head()}`)],
    [["Granted."], "2"],
  );
  assert.equal(world.model.requests.filter(asksForDescription).length, 2);
});

onGitHub("--watch also ends if the pull request closes while a round waits", async (world, github) => {
  await finishTask(world, "echo run > a");
  await world.ok(["pr", "create", "last"]);
  github.thread("a", 1, "me", "a wish");
  world.model.respond = () => Object.assign(github.pulls[0], { state: "CLOSED" });
  await world.ok(["pr", "sync", "last", "--watch"], WATCHING);
  await eventually(() => duties(world).length === 0);
  await world.ok(["cancel", "last"]);
  assert.match((await world.cli(["wait", "last"])).stderr, /The pull request is closed/);
});
