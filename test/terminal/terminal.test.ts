import assert from "node:assert/strict";
import { eventually } from "../support/processes.ts";
import { inTerminal, onScreen, onTerminal, runOnTerminal } from "../support/terminal.ts";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const ESC = "\u001b";
const BRANCHES = workflow(`fork [shape=component]; join [shape=tripleoctagon]; a [prompt="Left"]; b [prompt="Right"]
  start -> fork; fork -> a -> join; fork -> b -> join; join -> exit`);

async function branches(world, first) {
  const both = [first ?? (await world.model.next()), await world.model.next()];
  return ["Left", "Right"].map((side) => both.find(({ prompt }) => prompt.includes(side)));
}

onScreen("tools show the tail of their output, and edits a coloured diff", async (world) => {
  world.write("notes.txt", "one\ntwo\nthree\n");
  const { terminal, request } = await runOnTerminal(world);
  request.shell(`seq 100 140; ${heldUntil("go")}`);
  await terminal.shows(/▸ shell seq 100.*\n +│ 133\n(.*\n){6} +│ 140\n. work@1 running shell/);
  world.release("go");
  for (const last of [2000, 200_000]) (await world.model.next()).shell(`seq ${last}`);
  (await world.model.next()).tool("read_file", { file_path: "notes.txt" }).finish();
  const edit = { file_path: `${world.project}/notes.txt`, old_string: "one\ntwo\n", new_string: "one\n2\n" };
  (await world.model.next()).tool("edit_file", edit).finish();
  (await world.model.next()).say("Done.");
  await terminal.exited();
  assert.match(terminal.screen(), /✓ shell seq 100.*\n +│ … 39 earlier lines\n +│ 138\n/);
  assert.match(terminal.screen(), /✓ shell seq 2000 {2}\(step 2\)\n +│ … 1998 earlier lines\n +│ 1998\n/);
  assert.match(terminal.screen(), /✓ shell seq 200000.*\n +│ … earlier lines\n +│ 199998\n/);
  assert.match(terminal.screen(), /✓ edit_file notes.txt.*\n +one\n +- two\n +\+ 2\n/);
  for (const coloured of ["[31mtwo", "[32m2"]) assert.ok(terminal.received().includes(ESC + coloured), coloured);
});

onScreen("branches stream in rows of their own", async (world) => {
  const { terminal, request } = await runOnTerminal(world, BRANCHES, { size: [60, 20] });
  const [left, right] = await branches(world, request);
  for (const word of ["one", "two"])
    for (const side of [left, right]) side.delta(`${side === left ? "L" : "R"}-${word} `);
  await terminal.shows(/a@1 writing.*\n +L-one L-two\n. b@1 writing.*\n +R-one R-two\n/);
  left.delta("\nline".repeat(100));
  await terminal.shows(/a@1 writing.*\n( +line\n)+. b@1 writing.*\n +R-one R-two\n/);
  for (const side of [left, right]) side.finish();
  await terminal.exited();
  assert.equal(terminal.screen().match(/\[a@1\] line\n/g).length, 100);
  assert.match(terminal.screen(), /\[b@1\] R-one R-two\n/);
});

// A title, a clipboard write, a mode, a reset, an 8-bit sequence, a bell and a change of direction.
const HOSTILE = `${ESC}]0;owned\u0007${ESC}]52;c;b3duZWQ=${ESC}\\${ESC}[?1000h${ESC}c\u009b5m\u0007\u202e`;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are all that a view itself may send.
const OUR_CODES = /\x1b\[(?:\?(?:7|25|1049|2004|2026)[hl]|\d*[AmK]|[CJH])/g;

onScreen(
  "no escape sequence in a reply, a tool's output, a goal, a label or a steer reaches the terminal",
  async (world) => {
    const source = workflow(`work [prompt="Work", label="label${ESC}]0;owned\u0007\u009b5m"]
    gate [shape=hexagon, label="question${ESC}c"]; start -> work -> gate; gate -> exit [label="[Y] option${ESC}c"]`);
    const args = ["--goal", `goal${HOSTILE}`, "--name", `name${HOSTILE}`];
    const { terminal, request, run } = await runOnTerminal(world, source, { args });
    const others = [["top"], ["attach", "last", "-v"], ["events", "last", "--live", "--pretty"]].map((command) =>
      inTerminal(world, command),
    );
    const [top] = others;
    await top.shows(/running/);
    top.press("Enter");
    await top.shows(/work@1 +agent/);
    top.press("Enter");
    await top.shows(/characters\/s/);

    await run.steer(`steer${HOSTILE}`);
    terminal.paste(`pasted${HOSTILE}`);
    request.think(`thought${HOSTILE}`);
    for (const character of `reply${HOSTILE}end`) request.delta(character);
    for (const view of [terminal, top]) await view.shows(/reply.*end/);
    world.write("hostile", `output${HOSTILE}\n`);
    request.tool("write_file", { file_path: `file${ESC}c`, content: `diff${HOSTILE}` });
    request.shell(`cat hostile; ${heldUntil("go")} # ${ESC}c`);
    for (const view of [terminal, top]) await view.shows(/│ output/);
    world.release("go");
    (await world.model.next()).say("Done.");
    await top.shows(/1 for you/);
    top.press("C-o");
    for (const view of [terminal, top]) await view.shows(/\[Y\] option/);
    await run.answer("y");
    top.press("C-c");
    others.push(
      ...["ps", "steers last", "events last", "inspect last"].map((command) => inTerminal(world, command.split(" "))),
    );
    for (const view of [terminal, ...others]) {
      await view.exited();
      assert.doesNotMatch(view.received().replace(OUR_CODES, ""), /[^\P{Cc}\r\n]|\u202e/u);
    }
    for (const word of ["goal", "label", "steer", "pasted", "thought", "diff"])
      assert.match(terminal.screen(), new RegExp(`${word}5m`));
  },
);

onScreen("a narrow window, a resize and wide characters leave one whole view", async (world) => {
  const { terminal, request } = await runOnTerminal(world, ONE_AGENT, { size: [70, 40], env: { NO_COLOR: "1" } });
  const wide = "日本語のテキスト🙂".repeat(5);
  request.delta("Said earlier.\n".repeat(40)).shell("true");
  const next = (await world.model.next()).delta(`${wide}|`);
  terminal.type(`${wide}.`);
  await terminal.shows(/🙂\|.*🙂\./s);
  for (const width of [31, 120, 45]) {
    terminal.resize([width, 40]);
    await terminal.shows(new RegExp(`^─{${width}}\nEnter send`, "m"));
    const screen = terminal.screen();
    assert.equal(screen.match(/Enter send|\^C cancel|work@1 writing/g).length, 3, screen);
    assert.equal(screen.replace(/\s/g, "").split(wide).length, 3, screen);
  }
  terminal.resize([8, 3]);
  terminal.press("C-u");
  next.finish();
  await eventually(() => terminal.received().includes("exit code 0"));
  assert.doesNotMatch(terminal.received(), /\[(?:3[0-8]|9\d)m/);
});

onScreen("the terminal is restored after a signal, and while the view is suspended", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const pidIn = (terminal) => {
    const shell = terminal.tmux("display", "-p", "#{pane_pid}").trim();
    return world.exec("pgrep", ["-P", shell]).done.then(({ stdout }) => Number(stdout));
  };
  for (const [command, signal, code] of [
    ["attach last", "SIGTERM", 143],
    ["attach last", "SIGINT", 130],
    ["top", "SIGHUP", 129],
    ["top", "SIGINT", 130],
  ]) {
    const terminal = inTerminal(world, command.split(" "));
    await terminal.shows(/\^P pause/);
    terminal.press("C-s", "unsent");
    await terminal.shows(/> unsent/);
    process.kill(await pidIn(terminal), signal);
    assert.equal(await terminal.exited(), code, `${command}, ${signal}`);
    assert.match(terminal.screen(), /was not sent.*\n.* -- unsent/);
  }

  const shell = onTerminal(world, ["bash", "--norc"]);
  shell.press("fabro attach last", "Enter");
  await shell.shows(/Enter send/);
  shell.type("kept");
  shell.press("C-z");
  await shell.shows(/Stopped/);
  assert.doesNotMatch(shell.screen(), /Enter send/);
  assert.equal(shell.tmux("display", "-p", "#{cursor_flag}"), "1\n");
  shell.press("fg", "Enter");
  await shell.shows(/> kept/);
  shell.press("Enter");
  await run.event("run.steer");
  shell.close();
  assert.equal((await run.summary()).status.kind, "running");
});

onScreen("in CI, on a dumb terminal, into a pipe and in the background, a run is plain lines", async (world) => {
  world.model.respond = (request) => request.say("Done.");
  world.write("flow.fabro", ONE_AGENT);
  for (const line of [
    "CI=true fabro run flow",
    "TERM=dumb fabro run flow",
    "fabro run flow 2>&1 | cat",
    "set -m; NO_COLOR=1 fabro run flow & wait",
  ]) {
    const terminal = onTerminal(world, ["bash", "-c", `${line}; sleep 600`]);
    await eventually(() => /The run succeeded/.test(terminal.received()), line);
    assert.ok(!terminal.received().includes(ESC), line);
  }
});

onScreen("without a view, a terminal answers a question with a line", async (world) => {
  const file = world.write(
    "flow.fabro",
    workflow('gate [shape=hexagon, label="Go on?"]; start -> gate; gate -> exit [label="[Y] Yes"]'),
  );
  const terminal = inTerminal(world, ["run", file, "--quiet"]);
  await terminal.shows(/Go on\?/);
  // What arrives in the first instant is taken for keys typed ahead.
  await eventually(() => {
    terminal.press("what", "Enter");
    return /"what" matches no option/.test(terminal.screen());
  });
  terminal.press("y", "Enter");
  assert.equal(await terminal.exited(), 0);
});

scenario("piped, a run prints whole lines, and a closed pipe detaches", async (world) => {
  const attached = world.spawn(["run", world.write("flow.fabro", BRANCHES)]);
  const [left, right] = await branches(world);
  left.delta("left be");
  right.delta("right whole\nright be");
  await attached.shows(/\[b@1\] right whole\n/);
  assert.ok(attached.stderr.endsWith("\n"));
  left.delta("gun\n");
  await attached.shows(/\n {2}\[a@1\] left begun\n/);

  const talk = setInterval(() => left.delta("more\n"), 20);
  const lines = ["attach last 2>&1", "events last --live", "events last --pretty", "ps", "top", "completion bash"];
  const codes = await Promise.all(
    lines.map(async (line) => (await world.sh(`fabro ${line} | head -1; exit \${PIPESTATUS[0]}`)).code),
  );
  clearInterval(talk);
  assert.deepEqual(codes, [141, 0, 0, 0, 0, 0]);
  for (const side of [left, right]) side.finish();
  assert.equal((await attached.done).code, 0);
  assert.match(attached.stderr, /\n {2}\[b@1\] right be\n/);
});
