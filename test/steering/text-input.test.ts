import assert from "node:assert/strict";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const GATE = workflow(`gate [shape=hexagon]; start -> gate; gate -> exit [label="[A] Approve"]`);

scenario("a word that could be an option exits 2, sends nothing, and shows a command that sends all", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  let refusal = {};
  for (const line of ["steer last go back with cd -", "exec go back with cd -", "steer last check node --version"]) {
    refusal = await world.sh(`fabro ${line}`);
    assert.deepEqual([refusal.code, refusal.stdout], [2, ""], `${line}\n${refusal.stderr}`);
    assert.match(refusal.stderr, /in quotes/, line);
  }
  assert.deepEqual([await run.receipts(), (await world.json(["ps", "-a"])).length], [[], 1]);

  await world.sh(`${/^ {2}(fabro .*)/m.exec(refusal.stderr)[1]} --follow-up`);
  assert.deepEqual(
    (await run.receipts()).map(({ text, kind }) => [text, kind]),
    [["check node --version", "follow_up"]],
  );
  assert.match(await world.ok(["steer", "last", "--help"]), /^Usage: fabro steer/);
  assert.match(await world.ok(["exec", "-h"]), /^Usage: fabro exec/);
});

scenario("stdin that is not UTF-8 text is refused with its cause, and only a newline ends a line", async (world) => {
  const run = await world.start(GATE);
  await run.event("interview.started");
  const latin1 = Buffer.from("café au lait\n", "latin1");
  for (const [args, input, cause] of [
    [["steer", "last"], Buffer.from("\uFEFFstop", "utf16le"), /it is UTF-16/],
    [["steer", "last", "see this", "-"], Buffer.from("stop", "utf16le"), /NUL bytes/],
    [["steer", "last"], Buffer.from("cut é").subarray(0, -1), /another encoding/],
    ...[
      ["answer", "last"],
      ["attach", "last"],
      ["ask", "last"],
      ["continue", "last"],
      ["exec", "-"],
    ].map((args) => [args, latin1, /another encoding/]),
  ]) {
    const { code, stderr } = await world.cli(args, { input });
    assert.equal(code, 1, `${args}\n${stderr}`);
    assert.match(stderr, /stdin is not UTF-8 text/);
    assert.match(stderr, cause);
  }
  assert.equal((await world.cli(["attach", "last"], { input: "a --note mind the cache\n" })).code, 0);
  assert.equal(run.named("interview.completed")[0].properties.note, "mind the cache");

  const working = await world.start(ONE_AGENT);
  const input = Buffer.concat([Buffer.from("one\u2028line\u2029é\n"), latin1]);
  const { code, stderr } = await world.cli(["steer", "last", "--lines"], { input });
  assert.deepEqual([code, (await working.receipts()).map(({ text }) => text)], [1, ["one\u2028line\u2029é"]]);
  assert.match(stderr, /Line 2 of stdin is not UTF-8/);
});
