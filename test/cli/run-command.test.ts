import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { isAlive } from "../support/processes.ts";
import { heldUntil, ONE_AGENT, ROOT, scenario, workflow } from "../support/world.ts";

scenario(
  "an attached run shows the reply as it streams, tool calls, steers, and a steer line that works",
  async (world) => {
    const attached = world.spawn(["run", world.write("flow.fabro", ONE_AGENT)]);
    const first = (await world.model.next()).delta("Looking \u001b]0;owned\u0007\u001b[2Jaround\n");
    await attached.shows(/Looking around/);
    const line = /^ {2}(.* steer .*)$/m.exec(attached.stderr)[1];
    assert.equal((await world.sh(line, { env: { FABRO_HOME: "" }, cwd: "/" })).code, 0);
    first.shell("echo hi");
    (await world.model.next()).say("All done.");
    const { code, stdout, stderr } = await attached.done;
    assert.deepEqual([code, stdout], [0, "All done.\n"]);
    assert.match(
      stderr,
      /unsandboxed.*▸ work@1.*steer accepted.*shell: echo hi.*steer delivered to work@1.*All done.*succeeded/s,
    );
    assert.ok(!stderr.includes("\u001b"));
    assert.equal(stderr.match(/All done/g).length, 1);
  },
);

scenario("attached, --json prints what events does", async (world) => {
  world.model.respond = (request) => request.say("Done.");
  const attached = await world.ok(["run", world.write("flow.fabro", ONE_AGENT), "--json"]);
  assert.equal(attached, await world.ok(["events", "last"]));
});

scenario("Ctrl-C cancels a run but only detaches an attach, and a closed terminal only detaches", async (world) => {
  const file = world.write(
    "flow.fabro",
    workflow(`hold [script="echo pid $$; ${heldUntil("never")}"]; start -> hold -> exit`),
  );
  const hungUp = world.spawn(["run", file]);
  await hungUp.shows(/pid \d+\n/);
  hungUp.child.kill("SIGHUP");
  await hungUp.done;
  const watcher = world.spawn(["attach", "last"]);
  await watcher.shows(/hold@1/);
  watcher.child.kill("SIGINT");
  assert.equal((await watcher.done).code, 130);
  assert.deepEqual(
    (await world.json(["ps"])).map(({ status }) => status.kind),
    ["running"],
  );

  const attached = world.spawn(["run", file]);
  await attached.shows(/\$ echo/);
  const run = await world.handle(/Run (\w+)/.exec(attached.stderr)[1]);
  attached.child.kill("SIGINT");
  assert.equal((await attached.done).code, 130);
  assert.equal((await run.ended()).properties.reason, "cancelled");
  assert.equal(isAlive(run.named("command.started")[0].properties.pid), false);
});

scenario("wait exits 0 only for success, and ps shows what failed", async (world) => {
  const run = await world.start(workflow(`check [script="${heldUntil("go")}; exit 4"]; start -> check`));
  const early = await world.cli(["wait", "last", "--timeout", "0.05"]);
  assert.equal(early.code, 1);
  assert.match(early.stderr, /Timed out/);
  world.release("go");
  const { code, stdout } = await world.cli(["wait", run.id, "--json"]);
  assert.deepEqual([code, JSON.parse(stdout).status], [1, "failed"]);
  assert.match(await world.ok(["ps"]), new RegExp(`${run.id.slice(0, 12)} +flow +failed .* check `));
  assert.deepEqual([await world.json(["ps"]), (await world.json(["ps", "-a"])).length], [[], 1]);
});

scenario("a workflow that cannot run names the cause, and starts nothing", async (world) => {
  mkdirSync(join(world.project, "folder.fabro"));
  world.write("broken.fabro", 'digraph X {\n  start -> a\n  a [prompt="oops]\n}');
  world.write("binary.fabro", Buffer.from([0xff, 0xfe, 0x64, 0x00]));
  world.write("agent.fabro", ONE_AGENT);
  for (const [file, cause, env] of [
    ["missing.fabro", /missing.fabro: there is no such file/],
    ["folder.fabro", /is a directory/],
    ["binary.fabro", /not UTF-8/],
    ["broken.fabro", /broken.fabro:3:13: error: This string is never closed.*\n.*a \[prompt.*\n.*\^\n {2}fix: /],
    ["agent.fabro", /needs ANTHROPIC_API_KEY/, { ANTHROPIC_API_KEY: "" }],
  ]) {
    const { code, stderr } = await world.cli(["run", file], { env });
    assert.equal(code, 1);
    assert.match(stderr, cause);
  }
  assert.equal(world.exists(world.home), false);
  const { code, stdout } = await world.cli(["validate", "broken.fabro", "--json"]);
  assert.deepEqual([code, JSON.parse(stdout).valid, JSON.parse(stdout).diagnostics[0].line], [1, false, 3]);
  assert.equal((await world.cli(["frobnicate"])).code, 2);
});

scenario("npm start shows an undo, takes a steer from a second shell, and exits 0 by itself", async (world) => {
  const demo = world.exec(process.execPath, ["--import", "tsx", "scripts/demo.ts"], { cwd: ROOT, input: "" });
  await demo.shows(/"your correction"\n/);
  const line = /^ {2}(FABRO_HOME=(\S+) .*)$/m.exec(demo.stderr);
  assert.equal((await world.sh(line[1].replace("your correction", "keep it small"))).code, 0);
  const { code, stderr } = await demo.done;
  assert.equal(code, 0);
  assert.match(stderr, /model: scripted.*You steered me: "keep it small".*ok: counts every unit.*run succeeded/s);
  assert.match(
    stderr,
    /rm -r test.*Undid steps 3.*test\/check-total\.js.*1 file changed: src\/total\.js.*Steers: 2 delivered/s,
  );
  assert.equal(world.exists(line[2]), false);
});
