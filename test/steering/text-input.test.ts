import assert from "node:assert/strict";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const GATE = workflow(`gate [shape=hexagon]; start -> gate; gate -> exit [label="[A] Approve"]`);

scenario("a text arrives whole, with the options that stand outside it", async (world) => {
  const run = await world.start(ONE_AGENT);
  for (const [line, text, kind = "append"] of [
    ["steer last run pytest -v again", "run pytest -v again"],
    ["steer last try df -h", "try df -h"],
    ["steer last python -V", "python -V"],
    ['steer last "-Very wrong"', "-Very wrong"],
    ['steer last "- use the fixtures"', "- use the fixtures"],
    ['steer last "--verbose=1 is too noisy" --follow-up', "--verbose=1 is too noisy", "follow_up"],
    ['steer last "check node --version" -v --follow-up --stage work', "check node --version", "follow_up"],
    ["--quiet steer --follow-up last then the docs", "then the docs", "follow_up"],
    ["steer last -- npm test -- --watch", "npm test -- --watch"],
  ]) {
    const { code, stderr } = await world.sh(`fabro ${line}`);
    const sent = (await run.receipts()).at(-1);
    assert.deepEqual([code, sent.text, sent.kind], [0, text, kind], `${line}\n${stderr}`);
  }

  const gated = await world.start(GATE);
  await gated.event("interview.started");
  await world.ok(["answer", gated.id, "approve", "--note", "-v is broken"]);
  assert.equal((await gated.event("interview.completed")).properties.note, "-v is broken");
  const created = await world.json(["create", "flow.fabro", "--goal", "-Very slow tests"]);
  assert.equal((await world.api("GET", `/api/v1/runs/${created.run_id}`)).body.goal, "-Very slow tests");
});

scenario("a word that could be an option exits 2, sends nothing, and shows a command that sends all", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  for (const line of [
    "steer last use --verbose",
    "steer last use --json",
    "exec add --dry-run",
    "steer last --version",
    "steer last stop that now --interrupt",
    "steer last --force is wrong",
    "steer last go back with cd -",
    "answer last use the --json flag",
    "steer last -v is the flag to use",
    "continue last run docker compose up -d",
    "ask last what does --new do",
    "exec document the --dry-run flag",
    "exec explain git --help",
    "exec go back with cd -",
    "run flow.fabro --goal check node --version",
  ]) {
    const { code, stdout, stderr } = await world.sh(`fabro ${line}`);
    assert.deepEqual([code, stdout], [2, ""], `${line}\n${stderr}`);
    assert.match(stderr, /in quotes/, line);
  }
  assert.deepEqual([await run.receipts(), (await world.json(["ps", "-a"])).length], [[], 1]);

  const texts = ["check node --version", "rerun with --verbose", "run npm test -- --watch", "--force is wrong"];
  for (const text of texts) {
    const { code, stderr } = await world.sh(`fabro steer last ${text}`);
    assert.equal(code, 2);
    await world.sh(/^ {2}(fabro .*)/m.exec(stderr)[1]);
  }
  assert.deepEqual(
    (await run.receipts()).map(({ text }) => text),
    texts,
  );
  const capped = await world.sh("fabro exec fix this --max-cost 1");
  assert.match(
    capped.stderr,
    /them:\n {2}fabro exec --max-cost 1 'fix this'\nOr, .*\n {2}fabro exec 'fix this --max-cost 1'/,
  );
  const unquotedNote = await world.sh("fabro answer last R --note split the migration");
  assert.deepEqual(
    [unquotedNote.code, /fabro answer last R --note 'split the migration'\n/.test(unquotedNote.stderr)],
    [2, true],
  );
  assert.equal((await world.sh("fabro answer last R --note one --note two")).code, 2);
  const typo = await world.cli(["steer", "last", "stop now", "--interupt"]);
  assert.deepEqual([typo.code, /Did you mean --interrupt/.test(typo.stderr)], [2, true]);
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
