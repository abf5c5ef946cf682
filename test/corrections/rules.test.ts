import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { asksForSummary } from "../support/compaction.ts";
import { ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

const RULES = ".fabro/rules.md";
const TWO_AGENTS = workflow('a [prompt="A"]; b [prompt="B", fidelity=truncate]; start -> a -> b -> exit');

onEveryFormat("a remembered steer is a rule of every later stage and run, across a killed worker", async (world) => {
  world.commit({ "a.txt": "a\n" });
  const run = await world.start(TWO_AGENTS);
  await world.model.next();
  await world.ok(["steer", "last", "--remember", "use pnpm, never npm"]);
  await world.ok(["steer", "last", "--remember-user", "write British English"]);
  assert.deepEqual(
    [world.read(RULES), world.read(join(world.home, "rules.md"))],
    ["- use pnpm, never npm\n", "- write British English\n"],
  );
  await world.kill((await run.summary()).worker_pid);
  const relaunched = await world.model.next();
  assert.deepEqual(relaunched.steers, ["use pnpm, never npm", "write British English"]);
  relaunched.say("Done.");
  const later = await world.model.next();
  assert.match(later.system, /# Rules\n.*\n```\n- write British English\n```\n```\n- use pnpm, never npm\n```$/);
  later.say("Done.");
  await run.succeeded();
  await world.start(ONE_AGENT, ["--from", "HEAD"]);
  assert.match((await world.model.next()).system, /- use pnpm, never npm\n```$/);
});

scenario("rules reach sub-agents and one-shot programs, and outlast a compaction", async (world) => {
  world.write(RULES, "- use pnpm\n");
  const requests = [];
  world.model.respond = (request) => {
    if (asksForSummary(request)) return request.say("A summary.");
    requests.push(request);
    if (requests.length === 1) return request.tool("spawn_agent", { task: "Look around" }).finish();
    if (request.prompt.includes("sub-agent")) return request.say("Looked.");
    if (request.prompt.includes("A summary.")) return request.say("Done.");
    return request.rounds < 4 ? request.shell(`echo ${requests.length}`) : request.tooLong();
  };
  const run = await world.start(
    workflow('a [prompt="A"]; b [prompt="B", backend=exec, "exec.command"=cat]; start -> a -> b -> exit'),
  );
  await run.succeeded();
  for (const text of ["sub-agent", "A summary."])
    assert.match(requests.find(({ prompt }) => prompt.includes(text)).system, /- use pnpm\n```$/, text);
  assert.match(run.named("stage.completed").at(-2).properties.response, /B\n\n# Rules\n.*\n```\n- use pnpm/);
});

scenario("a repeated correction is suggested as a rule, and can be saved from its receipt", async (world) => {
  world.commit({ [RULES]: "\uFEFF# Ours\r\n\r\n* no mocks", "a.txt": "a\n" });
  const steerNewRun = async (...texts) => {
    const run = await world.start(ONE_AGENT);
    let said = "";
    for (const text of texts) said += (await world.cli(["steer", run.id, text])).stderr;
    return said;
  };
  assert.equal(await steerNewRun("use pnpm, never npm", "use pnpm, never npm", "carry on"), "");
  const hint = await steerNewRun("Use pnpm,  never npm.", "carry on");
  const [, command] = /^hint: Run \w+ got this correction too\. To make it a rule: fabro (.*)\n$/.exec(hint);
  assert.match(await world.ok(command.split(" ")), /Saved in .*rules\.md/);
  assert.match(await world.ok(command.split(" ")), /has that rule already/);
  assert.equal(
    world.read(RULES),
    "\uFEFF# Ours\r\n\r\n* no mocks\r\n\r\n# Saved corrections\r\n\r\n- Use pnpm,  never npm.\r\n",
  );
  assert.equal(await steerNewRun("use pnpm, never npm"), "");

  await world.ok(["steer", "last", "--remember-user", "--at", "a.txt:1", "two lines:\n- like this"]);
  assert.match(
    await world.ok(["rules"]),
    /rules\.md\n +1 +no mocks\n +2 +Use pnpm.*\n\n.*home\/rules\.md\n +3 +In a\.txt, at "a": two lines:\n +- like this\n$/,
  );
  await world.ok(["rules", "--remove", "3"]);
  await world.ok(["rules", "--remove", "1"]);
  assert.equal(world.read(RULES), "\uFEFF# Ours\r\n\r\n\r\n# Saved corrections\r\n\r\n- Use pnpm,  never npm.\r\n");
  assert.equal((await world.json(["rules"])).length, 1);
  assert.match((await world.cli(["rules", "--remove", "2"])).stderr, /There is no rule 2/);
});

scenario("a rules file that links out of the repository is neither read nor written", async (world) => {
  world.write("../private.md", "- private words\n");
  world.write(".fabro/keep", "");
  symlinkSync(join(world.root, "private.md"), join(world.project, RULES));
  const run = await world.start(ONE_AGENT);
  assert.doesNotMatch((await world.model.next()).raw, /private words/);
  const { code, stderr } = await world.cli(["steer", "last", "--remember", "use pnpm"]);
  assert.equal(code, 1);
  assert.match(stderr, /was sent, but not saved as a rule\..*links to/);
  assert.equal(world.read("../private.md"), "- private words\n");
  assert.equal(run.notices("rules_unreadable").length, 1);
});

scenario("the plan that was approved, and not the one that was sent back, reaches every later stage", async (world) => {
  const run = await world.start(
    workflow(`plan [prompt="Plan"]; gate [shape=hexagon, label="Go ahead?"]; build [prompt="Build"]; fix [prompt="Fix"]
      check [shape=parallelogram, script="true"]
      start -> plan -> gate; gate -> build [label="[A] Approve"]; gate -> plan [label="[R] Revise"]; build -> check -> fix -> exit`),
  );
  for (const [at, plan, answer] of [
    [1, "the first plan", "R"],
    [2, "the second plan", "A"],
  ]) {
    (await world.model.next()).say(plan);
    await run.stage("interview.started", `gate@${at}`);
    assert.match(await world.ok(["questions"]), new RegExp(`Go ahead\\?\n +\\| ${plan}\n`));
    await run.answer(answer, { note: `note ${at}` });
  }
  const build = await world.model.next();
  assert.equal(build.prompt.split("the second plan").length, 2, "it is the latest reply, and is not repeated");
  build.say("Built.");
  const { prompt } = await world.model.next();
  assert.match(
    prompt,
    /shown this reply from plan:\n```\nthe second plan\n```\n"Go ahead\?" was answered: .*Approve\nTheir note: note 2/,
  );
  assert.doesNotMatch(prompt, /the first plan/);
});

scenario("a person's headings reach the agent, and a saved rule does not fall under one", async (world) => {
  world.write(RULES, "<!-- for us -->\n## Never do these\n1. push to main\n");
  await world.start(TWO_AGENTS);
  const first = await world.model.next();
  for (const text of ["run the tests", "use pnpm"])
    await world.ok(["steer", "last", "--stage", "b", "--remember", text]);
  first.say("Done.");
  const told = "```\n## Never do these\n1. push to main\n\n# Saved corrections\n\n- run the tests\n- use pnpm\n```";
  assert.equal((await world.model.next()).system.slice(-told.length), told);
});
