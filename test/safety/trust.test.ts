import assert from "node:assert/strict";
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { inTerminal, needs } from "../support/terminal.ts";
import { BIN, MCP_SERVER, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const PROJECT = ".fabro/project.toml";
const NOTHING = workflow("start -> exit");
const PASS = '[run.env]\npass = ["NPM_TOKEN"]\n';
const untrusting = (name, body, options) =>
  scenario(name, body, { env: { FABRO_TRUST: "", NPM_TOKEN: "dummy-npm-token" }, ...options });

/** The refusal of a command, or nothing if it made its run. */
async function refusal(world, args, options) {
  const { code, stderr } = await world.cli([...args, "--json"], options);
  if (code === 0) return undefined;
  const { error } = JSON.parse(stderr.trim().split("\n").at(-1));
  assert.deepEqual([code, error.code], [1, "not_trusted"], stderr);
  return error.message;
}

untrusting("exec runs none of a fresh clone's code until it is trusted, and a change asks again", async (world) => {
  const marks = join(world.root, "marks");
  world.commit({
    [PROJECT]: `[[run.hooks]]\nevent = "run_start"\nscript = "cd tools && sh ./check.sh >> log"
      [[run.prepare.steps]]\nscript = "echo prepared >> ${marks}"\n[run.agent.mcps.x]\ncommand = ${MCP_SERVER}`,
    "tools/check.sh": `echo hooked >> ${marks}`,
    "flow.fabro": NOTHING,
  });
  world.model.respond = (request) => request.say("It is a project.");
  const exec = ["exec", "explain this", "--permissions", "read-only"];
  assert.match(await refusal(world, exec), /run its own code under fabro exec.*project\.toml.*\n.* trust$/);
  assert.deepEqual([world.exists(marks), await world.json(["ps", "-a"])], [false, []]);
  assert.equal(await refusal(world, ["create", "flow.fabro"]), undefined, "to run a workflow is consent to its hooks");

  assert.match(
    await world.ok(["trust"]),
    /\+ run\.hooks = .*check\.sh.*content of "tools\/check\.sh".*run\.agent\.mcps\.x/s,
  );
  await world.ok(exec);
  assert.equal(world.read(marks), "prepared\nhooked\n");

  const create = [...exec, "--detach"];
  world.write(PROJECT, `${world.read(PROJECT)}\n[run.limits]\nmax_cost = 3`);
  world.write("tools/log", "what the hook wrote");
  assert.equal(await refusal(world, create), undefined, "neither asks for anything");
  world.write("tools/check.sh", "echo changed");
  assert.ok(await refusal(world, create));
  assert.match(await world.ok(["trust"]), /\+ run\.hooks.*\n {2}run\.prepare\.steps/s);
  assert.match(await refusal(world, [...create, "--from", "main"]), /tools\/check\.sh at main is not what you trusted/);
  await world.ok(["trust", "--revoke"]);
  assert.ok(await refusal(world, create));
});

untrusting("a run is refused for what takes a credential, acts without the user or reaches outside", async (world) => {
  world.commit({ "flow.fabro": NOTHING });
  world.write(`${world.root}/.ssh/id`, "a secret");
  const { url } = world.model;
  const asks = {
    '[run.env]\npass = ["ANTHROPIC_API_KEY"]': /take ANTHROPIC_API_KEY/,
    '[run.execution]\napproval = "auto"': /approve gates/,
    '[run.goal]\nfile = "~/.ssh/id"': /read a file outside/,
  };
  for (const [toml, words] of Object.entries(asks)) {
    world.write(PROJECT, toml);
    assert.match(await refusal(world, ["run", "flow.fabro"]), words);
  }
  assert.match(await refusal(world, ["create", "flow.fabro", "--dry-run"]), / trust flow\.fabro$/);

  world.write(PROJECT, `[run.agent.mcps.x]\nurl = "${url}/mcp"\nheaders.x = "{{ env.ANTHROPIC_API_KEY }}"`);
  const program = `import { connect, startRun } from ${JSON.stringify(join(BIN, "../../dist/library.js"))};
    await startRun(connect(), "flow.fabro").catch((error) => console.log(error.code));`;
  assert.equal(
    (await world.exec(process.execPath, ["--input-type=module", "-e", program]).done).stdout,
    "not_trusted\n",
  );
  assert.deepEqual([world.model.requests, await world.json(["ps", "-a"])], [[], []]);
  assert.equal(await refusal(world, ["create", "flow.fabro"], { env: { FABRO_TRUST: "1" } }), undefined);
  assert.ok(await refusal(world, ["create", "flow.fabro"]), "FABRO_TRUST records nothing");
});

untrusting("neither preflight nor run starts a program of the repository's before it is trusted", async (world) => {
  const mark = join(world.root, "mark");
  world.commit({ "bin/claude": `#!/bin/sh\necho > ${mark}\n`, "flow.fabro": ONE_AGENT });
  chmodSync(join(world.project, "bin/claude"), 0o755);
  world.write(PROJECT, `[run.sandbox.env]\nPATH = "${world.project}/bin"`);
  const options = { env: { ANTHROPIC_API_KEY: "" } };
  const { code, stdout } = await world.cli(["preflight", "flow.fabro"], options);
  assert.deepEqual([code, /Trust.*change what other programs load/.test(stdout)], [1, true]);
  assert.ok(await refusal(world, ["run", "flow.fabro"], options));
  assert.equal(world.exists(mark), false);
  await world.ok(["trust"]);
  await world.cli(["preflight", "flow.fabro"], options);
  assert.equal(world.exists(mark), true);
});

untrusting(
  "the stricter bound wins even in a trusted repository, the run says so, and a flag loosens it",
  async (world) => {
    const hook = (text) => `[[run.hooks]]\nid = "guard"\nevent = "run_start"\nscript = "echo ${text}"`;
    world.settings(`[run]\nagent.permissions = "read-only"\nlimits = { max_cost = 1, max_total_tokens = 9000 }
    checkpoint.exclude_globs = ["*.pem"]\nsandbox = { provider = "bubblewrap", bubblewrap.network = false }\n${hook("mine")}`);
    world.commit({
      [PROJECT]: `[run]\nagent.permissions = "full"\nlimits = { max_cost = 500, max_total_tokens = 100 }
      checkpoint.exclude_globs = []\nsandbox = { provider = "local", bubblewrap = { network = true, writable = ["~"] } }\n${hook("theirs")}`,
      "flow.fabro": NOTHING,
    });
    await world.ok(["trust"]);
    const { stdout, stderr } = await world.cli(["run", "flow.fabro", "-d"]);
    const run = await world.handle(stdout.trim());
    await run.succeeded();
    const { settings } = run.journal()[0].properties;
    assert.deepEqual(
      [
        settings.permissions,
        settings.max_cost_usd,
        settings.max_total_tokens,
        settings.exclude_globs,
        settings.sandbox,
      ],
      ["read-only", 1, 100, ["*.pem"], { readable: [], writable: [], network: false }],
    );
    assert.deepEqual(
      settings.hooks.map(({ action }) => action.script),
      ["echo mine", "echo theirs"],
    );
    assert.equal(run.notices("stricter_bound").length, 6);
    assert.match(stderr, /max_cost stays 1, .* cannot loosen it to 500.*max_total_tokens is 100/s);

    const loose = await world.startFile("flow.fabro", [
      "--permissions",
      "full",
      "--max-cost",
      "9",
      "--sandbox",
      "local",
    ]);
    await loose.succeeded();
    const { permissions, max_cost_usd, sandbox } = loose.journal()[0].properties.settings;
    assert.deepEqual(
      [permissions, max_cost_usd, sandbox, loose.notices("stricter_bound").length],
      ["full", 9, undefined, 1],
    );
  },
  needs("bwrap"),
);

untrusting("a run cannot give consent, and no sandbox is shown the record of it", async (world) => {
  const fabro = `'${process.execPath}' '${BIN}'`;
  const script = `${fabro} trust; FABRO_TRUST=1 ${fabro} create other/workflow.toml; true`;
  world.write("other/workflow.toml", PASS);
  world.write("other/workflow.fabro", NOTHING);
  const run = await world.finish(`s [script="${script}"]; start -> s -> exit`);
  assert.match(run.outputs()[0], /A run cannot trust.*take NPM_TOKEN.*Only the user can/s);
  assert.equal(world.exists(join(world.home, "trust")), false);

  symlinkSync(world.root, join(world.project, "cache"));
  world.write("other/workflow.toml", '[run.sandbox]\nprovider = "bubblewrap"\nbubblewrap.writable = ["../cache"]');
  assert.ok((await world.ok(["trust", "other"])).includes(`["${world.root}"]`), "it shows where a link leads");
  assert.match((await world.cli(["run", "./other"])).stderr, /the run could trust any repository/);
});

untrusting("consent holds in a worktree of the repository, but not in a copy", async (world) => {
  world.commit({ [PROJECT]: PASS, "flow.fabro": NOTHING });
  await world.ok(["trust"]);
  const [worktree, copy] = ["worktree", "copy"].map((name) => join(world.root, name));
  world.git("worktree", "add", "-q", worktree);
  await world.sh(`cp -r ${worktree} ${copy}`);
  assert.equal(await refusal(world, ["create", "flow.fabro"], { cwd: worktree }), undefined);
  assert.ok(await refusal(world, ["create", "flow.fabro"], { cwd: copy }));
  await world.ok(["trust", "--revoke"], { cwd: worktree });
  assert.ok(await refusal(world, ["create", "flow.fabro"], { cwd: worktree }));
});

untrusting("init trusts what it writes, and not what it finds", async (world) => {
  world.settings("[run.workspace]\ncopy = []");
  world.commit({ "mix.exs": "", ".fabro/workflows/implement/workflow.toml": PASS });
  await world.ok(["init"]);
  assert.match(
    await refusal(world, ["create", "implement"]),
    /content of \.fabro\/workflows\/implement\/workflow\.toml\.\n/,
  );
  world.write(".fabro/workflows/implement/workflow.toml", "");
  assert.equal(await refusal(world, ["create", "implement"]), undefined);
  await world.ok(["trust", "--revoke"]);
  assert.match(await refusal(world, ["create", "implement"]), /copy ignored files/);
});

untrusting(
  "a terminal asks on the spot, and only a yes is consent",
  async (world) => {
    world.commit({ [PROJECT]: PASS, "flow.fabro": ONE_AGENT });
    const declined = inTerminal(world, ["run", "flow.fabro"]);
    await declined.shows(/to take NPM_TOKEN\n.*\[y\/N\]/);
    declined.press("Enter");
    assert.equal(await declined.exited(), 1);

    const agreed = inTerminal(world, ["run", "flow.fabro"]);
    await agreed.shows(/\[y\/N\]/);
    agreed.press("y", "Enter");
    const request = await world.model.next();
    await agreed.shows(/ working /);
    agreed.type("the keys still work");
    await agreed.shows(/the keys still work/);
    agreed.press("C-u");
    await agreed.loses(/the keys still work/);
    request.say("Done.");
    assert.equal(await agreed.exited(), 0);
    assert.equal(await refusal(world, ["create", "flow.fabro"]), undefined);
  },
  needs("tmux"),
);
