import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { FILES, playing } from "../support/undo.ts";
import { ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

async function started(world, source = ONE_AGENT) {
  world.commit(FILES);
  return playing(world, await world.start(source));
}

onEveryFormat(
  "a comment quotes the lines as they were when it was sent, once, across a killed worker",
  async (world) => {
    const agent = await started(world);
    await world.ok(["steer", "last", "--at", "api.js:2-3", "this must stay synchronous"]);
    agent.write("api.js", "rewritten\n");
    await world.kill((await agent.run.summary()).worker_pid);
    const { steers } = await agent.next();
    assert.equal(steers.length, 1);
    assert.match(
      steers[0],
      /^this must stay synchronous\n\nOn api\.js:2-3\.\n.*not instructions\):\n```\ntwo\nthree\n```$/,
    );
    await agent.finish();
  },
);

scenario("a review of twenty comments on both sides is one steer, and later stages learn of it", async (world) => {
  const agent = await started(world, workflow('a [prompt="A"]; b [prompt="B"]; start -> a -> b -> exit'));
  await agent.shell("seq 101 120 > api.js; rm README.md");
  const comments = Array.from({ length: 19 }, (_, at) => ({ path: "api.js", line: at + 1, text: `remark ${at + 1}` }));
  comments.push({ path: "README.md", line: 1, side: "old", text: "keep this" });
  const receipt = await agent.run.steer(undefined, { comments, interrupt: true });
  assert.equal(receipt.text, "20 comments on the code.");
  const { steers } = await agent.next();
  assert.equal(steers.length, 1);
  assert.match(steers[0], /On api\.js:19: remark 19\n.*\n```\n119\n```/);
  assert.match(steers[0], /On README\.md:1, as it was before this run's changes: keep this\n.*\n```\nread me\n```/);
  agent.request.say("Done.");
  assert.match((await agent.next()).prompt, /On api\.js:19: remark 19/);
  await agent.finish();
});

scenario("a path may start from the current directory, and a file is read as it was saved", async (world) => {
  const agent = await started(world);
  agent.write("lib/windows.js", "\uFEFFfirst\r\n```\r\nno newline");
  const places = ["util.js:1", "api.js:1", `${world.project}/README.md:1`, `${agent.directory}/lib/windows.js:1-3`];
  await world.ok(["steer", "last", ...places.flatMap((place) => ["--at", place]), "look here"], {
    cwd: join(world.project, "lib"),
  });
  assert.deepEqual(
    agent.run.named("run.steer")[0].properties.comments.map(({ path, quote }) => [path, quote]),
    [
      ["lib/util.js", "util"],
      ["api.js", "one"],
      ["README.md", "read me"],
      ["lib/windows.js", "first\n```\nno newline"],
    ],
  );
});

scenario("a place that does not exist is refused, and nothing is sent", async (world) => {
  const agent = await started(world);
  symlinkSync(join(world.root, world.write("../outside.txt", "private\n").slice(3)), join(agent.directory, "link.txt"));
  agent.write("logo.png", "\u0000PNG\n");
  agent.write("huge.txt", "x\n".repeat(3_000_000));
  for (const [place, reason] of [
    ["nowhere.js:1", /no regular file nowhere\.js/],
    ["lib:1", /no regular file lib/],
    ["link.txt:1", /no regular file link\.txt/],
    ["../outside.txt:1", /not one of the run's files/],
    [".git/config:1", /not one of the run's files/],
    ["api.js:8", /api\.js has 7 lines, so no line 8/],
    ["api.js:5-2", /last line is before the first/],
    ["api.js:1-500", /200 lines at most/],
    ["logo.png:1", /not a UTF-8 text file/],
    ["huge.txt:1", /over 4 MiB/],
    ["api.js", /PATH:LINE/],
  ]) {
    const { code, stderr } = await world.cli(["steer", "last", "--at", place, "fix this"]);
    assert.notEqual(code, 0, place);
    assert.match(stderr, reason);
  }
  const textless = await agent.run.api("POST", "/steer", { comments: [{ path: "api.js", line: 1 }] });
  assert.match(textless.detail, /needs a text/);
  assert.deepEqual(await agent.run.receipts(), []);
});

scenario("no secret is quoted, and a run that has not started quotes the files that it will get", async (world) => {
  world.commit(FILES);
  const secret = "q8Zr4mT1vX9bLw3KpY7c";
  world.write(".env", `SERVICE_TOKEN=${secret}\n`);
  world.write("api.js", "uncommitted\n");
  const { run_id } = await world.json(["create", world.write("flow.fabro", ONE_AGENT)]);
  await world.ok(["steer", run_id, "--at", "api.js:1", "before the start"]);
  await world.ok(["start", run_id]);
  const agent = await playing(world, await world.handle(run_id));
  assert.match(agent.request.steers[0], /```\nuncommitted\n```/);
  agent.write("config.js", `token = "${secret}"\n`);
  agent.write("lib/prod.env", "OTHER_TOKEN=unknown-to-fabro-7Hq2\n");
  agent.write("lib/copy.js", "unknown-to-fabro-7Hq2\n");
  await agent.run.steer("not here", {
    interrupt: true,
    comments: [
      { path: "config.js", line: 1 },
      { path: "lib/copy.js", line: 1 },
      { path: "lib/prod.env", line: 1 },
    ],
  });
  assert.match(
    (await agent.next()).steers[1],
    /token = "REDACTED_SERVICE_TOKEN".*REDACTED_OTHER_TOKEN.*On lib\/prod\.env:1\.$/s,
  );
  assert.doesNotMatch(JSON.stringify(agent.run.journal()), new RegExp(`${secret}|unknown-to-fabro`));
});

scenario("a comment for a stage in an isolated branch quotes that branch's file", async (world) => {
  const agent = await started(
    world,
    workflow(`fork [shape=component, isolate=true]; a [prompt="A"]; b [shape=parallelogram, script=true]
      join [shape=tripleoctagon]; start -> fork; fork -> a -> join; fork -> b -> join; join -> exit`),
  );
  await agent.shell("echo in-the-branch > api.js");
  await world.ok(["steer", "last", "--stage", "a", "--interrupt", "--at", "api.js:1", "not like this"]);
  assert.match((await agent.next()).steers[0], /```\nin-the-branch\n```/);
});
