import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const lastSteer = (run) => run.journal().findLast(({ event }) => event === "run.steer").properties;

scenario("text comes from the arguments, or from stdin when asked or when there is none", async (world) => {
  const run = await world.start(ONE_AGENT);
  for (const args of [[], ["-"], ["--text-stdin"]]) {
    const receipt = await world.json(["steer", "last", ...args], { input: "\uFEFF two\r\nlines é \r\n" });
    assert.equal(receipt.text, "two\nlines é");
  }
  const { stderr } = await world.sh('echo ignored | fabro steer last "typed - text"');
  assert.match(stderr, /hint: stdin was not read/);
  assert.deepEqual([lastSteer(run).text, lastSteer(run).attachment], ["typed - text", undefined]);
  const open = await world.spawn(["steer", "last", "stdin is open and never read"]).done;
  assert.deepEqual([open.code, open.stderr], [0, ""]);
});

scenario("stdin becomes an attachment, cleaned, cut to fit, and fenced as data", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const diff = "\u001b[31m-old\u001b[m\n```\n+new\n";
  const small = await world.cli(["steer", "last", "revert this", "-", "--interrupt"], { input: diff });
  assert.match(small.stderr, /Escape codes were removed/);
  assert.match((await world.model.next()).steers[0], /^revert this\n\n.*\n````\n-old\n```\n\+new\n````$/);

  const long = await world.cli(["steer", "last"], { input: `first\n${"é".repeat(60_000)}\nlast\n` });
  assert.equal(long.code, 0);
  assert.match(long.stderr, /goes as an attachment.*middle was cut/s);
  const { attachment } = lastSteer(run);
  assert.match(attachment, /^first\né+\n\[\.\.\. \d+ bytes cut \.\.\.\]\né+\nlast\n$/);
  assert.ok(Buffer.byteLength(attachment) <= 32 * 1024);
});

scenario("--lines sends each line as it arrives, and a bad line costs only itself", async (world) => {
  const run = await world.start(ONE_AGENT);
  const lines = world.spawn(["steer", "last", "--lines", "--json"]);
  lines.child.stdin.write("one\r\n\n");
  await run.event("run.steer");
  lines.child.stdin.end(`${"x".repeat(9000)}\ntwo`);
  const { code, stdout, stderr } = await lines.done;
  assert.deepEqual(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).text),
    ["one", "two"],
  );
  assert.match(stderr, /was not sent.*9000 characters/);
  assert.equal(code, 1);
});

scenario("--wait prints only the last receipt", async (world) => {
  const run = await world.start(ONE_AGENT);
  const first = await world.model.next();
  const waiting = world.spawn(["steer", "last", "use the new fixtures", "--wait", "--json"]);
  await run.event("agent.steer.queued");
  first.shell("true");
  const { code, stdout } = await waiting.done;
  assert.deepEqual([code, JSON.parse(stdout).status, JSON.parse(stdout).stages], [0, "delivered", ["work@1"]]);
});

scenario("bad steer input names its cause and sends nothing", async (world) => {
  const run = await world.start(ONE_AGENT);
  for (const [args, exitCode, cause] of [
    [["last", "  "], 1, /blank/],
    [["last"], 1, /blank/],
    [["last", "x".repeat(8193)], 1, /8193 characters/],
    [["last", "x", "--interrupt", "--follow-up"], 2, /cannot be used with/],
    [["last", "x", "--lines"], 2, /takes no TEXT/],
    [["last", "x", "--text-stdin"], 2, /not both/],
    [["nothing-like-it", "x"], 1, /No run matches "nothing-like-it"/],
    [[], 2, /missing required argument/],
  ]) {
    const { code, stdout, stderr } = await world.cli(["steer", ...args]);
    assert.deepEqual([code, stdout], [exitCode, ""], stderr);
    assert.match(stderr, cause);
  }
  assert.deepEqual(await run.receipts(), []);
});

scenario("RUN is an id, a prefix in any case, a name, a workflow or last", async (world) => {
  const source = workflow(`hold [script="${heldUntil("go")}"]; start -> hold -> exit`);
  const elsewhere = join(world.root, "elsewhere");
  const nowhere = join(world.root, "nowhere");
  for (const directory of [elsewhere, nowhere]) mkdirSync(directory);
  const here = await world.start(source, ["--name", "mine"]);
  const there = await world.startFile(join(world.project, "flow.fabro"), [], { cwd: elsewhere });
  const steered = async (selector, options) =>
    /to run (\w+)/.exec(await world.ok(["steer", selector, "x"], options))[1];

  for (const selector of [here.id, here.id.slice(0, 14).toLowerCase(), "mine", "last"]) {
    assert.ok(here.id.startsWith(await steered(selector)), selector);
  }
  assert.ok(there.id.startsWith(await steered("last", { cwd: nowhere })));
  for (const selector of ["flow", "Test", here.id.slice(0, 2)]) {
    const { code, stderr } = await world.cli(["steer", selector, "x"]);
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`fits 2 runs.*${there.id}.*${here.id}`, "s"));
  }
  await world.ok(["cancel", there.id]);
  assert.ok(here.id.startsWith(await steered("flow")), "only one is unfinished now");
});

scenario("a closed stdout loses no steer", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.sh("seq 40 | fabro steer last --lines | true");
  assert.equal((await run.receipts()).filter(({ status }) => status !== "dropped").length, 40);
});
