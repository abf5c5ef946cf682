import assert from "node:assert/strict";
import { inTerminal, onScreen, runOnTerminal } from "../support/terminal.ts";
import { heldUntil, ONE_AGENT, workflow } from "../support/world.ts";

const kindsOf = (run) => run.named("run.steer").map(({ properties }) => [properties.kind, properties.text]);

onScreen("a line typed while text streams waits above the composer, and reaches the model", async (world) => {
  const { terminal, request } = await runOnTerminal(world);
  request.think("Let me see.").delta("Half a sen");
  await terminal.shows(/thinking: Let me see\.\n +Half a sen\n. work@1 writing/);
  terminal.type("use the ");
  request.delta("tence.");
  terminal.type("new 日本語 fixtures");
  terminal.press("Enter");
  await terminal.shows(/Half a sentence\.\n.*waiting: use the new 日本語 fixtures\n─.*\n> +Type a correction/s);
  request.finish();
  const next = await world.model.next();
  assert.deepEqual(next.steers, ["use the new 日本語 fixtures"]);
  await terminal.shows(/delivered to work@1: use the new/);
  await terminal.shows(/work@1 working · \d+s · 110 tokens · \$0\.0003/);
  assert.doesNotMatch(terminal.screen(), /waiting:/);
  next.say("Done.");
  assert.equal(await terminal.exited(), 0);
  assert.equal(terminal.screen().match(/Half a sentence/g).length, 1);
  assert.doesNotMatch(terminal.screen(), /Enter send/);
});

onScreen("an interrupt by key clears the discarded text, and a bare one holds the agent", async (world) => {
  const { terminal, request, run } = await runOnTerminal(world);
  request.delta("A wrong idea\nin two lines");
  await terminal.shows(/in two lines/);
  terminal.type("stop, wrong file");
  terminal.press("C-x");
  const second = await world.model.next();
  assert.deepEqual([second.steers, second.assistantTexts], [["stop, wrong file"], []]);
  await terminal.shows(/interrupt delivered to work@1: stop, wrong file/);
  assert.doesNotMatch(terminal.screen(), /wrong idea|two lines/);

  second.delta("Another wrong idea");
  await terminal.shows(/Another/);
  terminal.press("Escape");
  await second.closed;
  await terminal.shows(/interrupted, waits for a steer.*\^P go on/s);
  await terminal.loses(/Another/);
  terminal.press("C-p");
  (await world.model.next()).say("Done.");
  assert.equal(await terminal.exited(), 0);
  assert.deepEqual(kindsOf(run), [["interrupt", "stop, wrong file"]]);
});

onScreen("keys follow up, pick a stage and withdraw, and a paste is one steer", async (world) => {
  const source = workflow('work [prompt="Work"]; review [prompt="Review"]; start -> work -> review -> exit');
  const { terminal, request, run } = await runOnTerminal(world, source);
  terminal.paste("first line\n\tsecond line\n");
  await terminal.shows(/> first line\n +second line/);
  terminal.press("Enter");
  await terminal.shows(/waiting: first line/);
  terminal.paste("no brackets\naround this", []);
  await terminal.shows(/> no brackets\n +around this/);
  terminal.press("C-t");
  terminal.press("Tab", "Tab");
  await terminal.shows(/to review ─/);
  terminal.type("be stern");
  terminal.press("Enter", "BTab", "BTab");
  await terminal.shows(/waiting \(for review\): be stern.*to every agent/s);
  terminal.press("C-r");
  await terminal.shows(/to review ─\n> be stern/);
  await terminal.loses(/waiting \(for review\)/);
  terminal.press("C-w");
  terminal.type("kind");
  terminal.press("Enter");
  await run.event("run.steer", ({ properties }) => properties.text === "be kind");

  world.model.respond = (later) => later.say("Done.");
  request.say("Done.");
  assert.equal(await terminal.exited(), 0);
  assert.deepEqual(
    (await run.receipts()).map(({ text, kind, stages, reason }) => [text, kind, reason ?? stages.join()]),
    [
      ["first line\n\tsecond line", "append", "work@1"],
      ["no brackets\naround this", "follow_up", "work@1"],
      ["be stern", "append", "withdrawn"],
      ["be kind", "append", "review@1"],
    ],
  );
});

const GATES = workflow(`hold [script="${heldUntil("go")}"]; work [prompt="Work"]
  first [shape=hexagon, label="Go on?"]; second [shape=hexagon, label="Really?"]
  start -> hold -> first; first -> exit [label="[N] No"]; first -> second [label="[Y] Yes"]
  second -> work [label="[S] Surely"]; second -> exit [label="[Q] Quit"]; work -> exit`);

onScreen(
  "a question takes no key meant for the composer, is answered by picker, or from another shell",
  async (world) => {
    const run = await world.start(GATES);
    const terminal = inTerminal(world, ["attach", run.id]);
    await terminal.shows(/hold@1 running/);
    world.release("go");
    await terminal.shows(/\? Go on\?\n +\[N\] No\n +\[Y\] Yes\n +\^O to answer/);
    terminal.press("Enter", "Up", "Enter", "Down", "Enter", "y", "Enter");
    await terminal.shows(/> y *\n─+\nNot sent\. The run waits for an answer/);
    assert.deepEqual([run.named("interview.completed"), run.named("run.steer")], [[], []]);

    terminal.press("C-o");
    await terminal.shows(/❯ \[N\] No/);
    await world.ok(["answer", run.id, "yes"]);
    await terminal.shows(/answered by \w+: \[Y\] Yes.*\[S\] Surely\n.*\n +\^O to answer/s);
    assert.doesNotMatch(terminal.screen(), /\[N\] No|❯/);

    terminal.press("C-u", "C-o", "Down");
    await terminal.shows(/❯ \[Q\] Quit/);
    terminal.type("nonsense");
    terminal.press("Enter");
    await terminal.shows(/❯ nonsense.*"nonsense" matches no option/s);
    terminal.press("C-u", "Tab");
    terminal.type("mind the cache");
    terminal.press("Enter");
    const request = await world.model.next();
    assert.match(request.raw, /mind the cache/);
    request.say("Done.");
    assert.equal(await terminal.exited(), 0);
    assert.deepEqual(
      run.named("interview.completed").map(({ properties }) => properties.answer),
      ["Y", "S"],
    );
  },
);

onScreen("the picker ticks several options, and shows what a permission is for", async (world) => {
  const source = workflow(`pick [shape=hexagon, label="Which?", question_type=multi_select]; work [prompt="Work"]
    start -> pick; pick -> work [label="[A] Apples"]; pick -> work [label="[B] Beans"]; pick -> work [label="[C] Corn"]; work -> exit`);
  const terminal = inTerminal(world, ["run", world.write("flow.fabro", source), "--permissions", "read-only"]);
  await terminal.shows(/○ \[A\] Apples/);
  terminal.press("C-o", "Space", "Up", "Space", "Enter");
  (await world.model.next()).shell("touch made-by-the-agent");
  await terminal.shows(/answered by \w+: A,C.*│ .*touch made-by-the-agent.*Deny.*\^O to answer/s);
  terminal.press("C-o", "Enter");
  (await world.model.next()).say("Done.");
  assert.equal(await terminal.exited(), 0);
  assert.ok(world.exists("made-by-the-agent"));
});

onScreen("one key detaches, Ctrl-C asks before it cancels, and what was typed is kept", async (world) => {
  const { terminal, request, run } = await runOnTerminal(world);
  terminal.press("C-c");
  await terminal.shows(/Cancel run \w+ \(flow\)\?/);
  terminal.press("Enter", "C-c");
  terminal.type("yes, it's half typed");
  await terminal.shows(/> yes, it's half typed/);
  terminal.press("C-d");
  assert.equal(await terminal.exited(), 0);
  assert.deepEqual([(await run.summary()).status.kind, kindsOf(run)], ["running", []]);
  assert.equal((await world.sh(/To send it:\n(.*)/.exec(terminal.screen())[1])).code, 0);
  assert.deepEqual(kindsOf(run), [["append", "yes, it's half typed"]]);

  request.delta("Said before anyone looked");
  await run.event("agent.text.delta");
  const glance = inTerminal(world, ["attach", "last"]);
  await glance.shows(/Said before anyone looked.*waiting: yes, it's half typed/s);
  glance.press("C-c", "C-c");
  assert.deepEqual([await glance.exited(), (await run.summary()).status.kind], [130, "running"]);

  const attached = inTerminal(world, ["attach", "last"]);
  await attached.shows(/Enter send/);
  attached.press("C-c", "y", "Enter", "C-d");
  assert.equal(await attached.exited(), 130);
  assert.equal((await run.ended()).properties.reason, "cancelled");
});

onScreen("text that is too long, or too late, stays with its writer", async (world) => {
  const { terminal, request, run } = await runOnTerminal(world, ONE_AGENT);
  terminal.paste(`${"word ".repeat(1700)}last`);
  terminal.press("Enter");
  await terminal.shows(/word last *\n─.*\nThe steer text has 8504 characters and the limit is 8192/);
  terminal.press("C-u");
  terminal.type("one more thing");
  await terminal.shows(/> one more thing/);
  request.say("Done.");
  assert.equal(await terminal.exited(), 0);
  assert.match(terminal.screen(), /fabro continue \w+ -- 'one more thing'/);
  assert.deepEqual(kindsOf(run), []);
});

onScreen("words for a question that closes stay one sentence, which a double Enter does not send", async (world) => {
  const run = await world.start(
    workflow(
      'gate [shape=hexagon, label="How?"]; work [prompt="Work"]; start -> gate; gate -> work [freeform=true]; work -> exit',
    ),
  );
  const terminal = inTerminal(world, ["attach", run.id]);
  await terminal.shows(/In your own words/);
  terminal.press("C-o");
  terminal.type("do not ");
  await terminal.shows(/❯ do not/);
  await run.answer("carefully");
  await terminal.shows(/> do not/);
  terminal.type("drop the table");
  terminal.press("Enter", "Enter");
  await terminal.shows(/> do not drop the table.*Press it again/s);
  assert.deepEqual(kindsOf(run), []);
  terminal.press("End", "Enter");
  assert.equal((await run.event("run.steer")).properties.text, "do not drop the table");
});

onScreen(
  "two steers that differ in stage are not withdrawn into one, and a hung supervisor loses no text",
  async (world) => {
    const { terminal, run } = await runOnTerminal(world);
    await run.steer("for one", { stage: "work" });
    await run.steer("for all");
    await terminal.shows(/waiting: for all/);
    terminal.press("C-r", "C-r");
    await terminal.shows(/for one.*> for all.*another stage or attachment/s);

    const supervisor = await world.supervisorPid();
    process.kill(supervisor, "SIGSTOP");
    world.cleanups.push(() => process.kill(supervisor, "SIGCONT"));
    terminal.press("Enter");
    await terminal.shows(/sending: for all/);
    terminal.type("a draft");
    terminal.press("C-d");
    await terminal.exited();
    assert.match(terminal.screen(), /not confirmed this steer.*-- 'for all'\n.*was not sent.*-- 'a draft'/s);
  },
);

onScreen("the composer carries on across a killed supervisor", async (world) => {
  const { terminal, request } = await runOnTerminal(world);
  request.delta("Lost with the worker");
  await terminal.shows(/Lost with/);
  await world.kill(await world.supervisorPid());
  terminal.type("still here");
  terminal.press("Enter");
  world.model.respond = (later) => (later.steers.length > 0 ? later.say("Done.") : later.shell("sleep 0.1"));
  assert.equal(await terminal.exited(), 0);
  assert.match(terminal.screen(), /delivered to work@1: still here/);
  assert.doesNotMatch(terminal.screen(), /Lost with/);
});

onScreen("Tab completes @path, and lines that it names go with the steer, also after a withdrawal", async (world) => {
  world.commit({ "src/cart.ts": "one\ntwo\n", "src/card view.ts": "card\n" });
  const { terminal, request } = await runOnTerminal(world);
  terminal.type("ask @host:8080 about @s");
  terminal.press("Tab");
  terminal.press("Tab");
  await terminal.shows(/about @src\/car\b/);
  await terminal.shows(/card view\.ts +cart\.ts/);
  terminal.type("t");
  terminal.press("Tab");
  terminal.type(":2.");
  terminal.press("Enter");
  await terminal.shows(/waiting \(on src\/cart\.ts:2\)/);
  terminal.press("C-r");
  await terminal.shows(/> ask @host/);
  terminal.press("Enter");
  await terminal.shows(/waiting \(on src\/cart\.ts:2\)/);
  request.finish();
  const { steers } = await world.model.next();
  assert.match(steers.join(), /^ask @host:8080 about @src\/cart\.ts:2\.\n\nOn src\/cart\.ts:2\.\n.*\n```\ntwo\n```$/);
});

onScreen("an agent's question shows on the terminal until it is answered", async (world) => {
  const { terminal, request } = await runOnTerminal(world);
  request.tool("ask_user", { question: "Which database?", options: ["Postgres", "SQLite"] }).finish();
  await terminal.shows(/Which database\?.*\[A\] Postgres.*\[B\] SQLite.*Enter/s);
  await world.ok(["answer", "last", "sqlite"]);
  assert.equal((await world.model.next()).toolResults[0].content, "The operator answered: SQLite");
  await terminal.loses(/\[A\] Postgres/);
});

onScreen("the agent's present and next step stay on screen", async (world) => {
  const { terminal, request } = await runOnTerminal(world);
  const todos = Object.entries({ completed: "Read it", in_progress: "Fix it", pending: "Drop the table" });
  request.tool("todo_write", { todos: todos.map(([status, content]) => ({ status, content })) }).finish();
  const next = await world.model.next();
  await terminal.shows(/todo_write 3 items.*plan 2 of 3: Fix it, then Drop the table\n. work@1/s);
  next.say("Done.");
  assert.equal(await terminal.exited(), 0);
});
