import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "../support/agent.ts";
import { commandLineOf, eventually, processesWithHome } from "../support/processes.ts";
import { serve } from "../support/serve.ts";
import { needs } from "../support/terminal.ts";
import { BIN, MCP_SERVER, ONE_AGENT, ROOT, scenario, workflow } from "../support/world.ts";

const SANDBOX = ["--sandbox", "bubblewrap"];
const sandboxed = (name, body) => scenario(name, body, needs("bwrap"));

function program(world, path, script) {
  chmodSync(world.write(join(world.root, path), `#!/bin/sh\n${script}\n`), 0o755);
  return join(world.root, path);
}

async function startSandboxed(world) {
  const agent = await startAgent(world, SANDBOX);
  agent.shell = async (command) =>
    (await agent.call("shell", { command })).replace(/^(?:ERROR )?Exit code: \d+\n?/, "").trim();
  return agent;
}

sandboxed("each bound holds for the shell and for the file tools", async (world) => {
  world.commit({ "inside.txt": "inside\n" });
  const secret = world.write(`${world.root}/.ssh/id`, "a secret\n");
  world.write(`${world.root}/.tool/lib/data`, "from the toolchain");
  world.write(`${world.root}/.tool/credentials`, "a secret\n");
  program(world, ".tool/bin/tool", 'cat "$(dirname "$0")/../lib/data"');
  world.env.PATH += `:${world.root}/.tool/bin`;
  const [shown, shared] = ["shown", "shared"].map((name) => join(world.root, name));
  for (const directory of [shown, shared]) world.write(`${directory}/file`, "given\n");
  world.settings('[run.sandbox.bubblewrap]\nreadable = ["~/shown"]\nwritable = ["../shared"]');
  const { token } = await world.web();
  const { run, shell, call, finish } = await startSandboxed(world);
  const workspace = (await world.ok(["path", run.id])).trim();

  assert.equal(await shell(`tool; echo; cat ${shown}/file`), "from the toolchain\ngiven");
  const [mayWrite, mayNot] = [
    ["new.txt", `/tmp/${run.id}`, `${shared}/new`],
    [
      "/usr/new",
      "/etc/new",
      "/new",
      `${shown}/new`,
      `${world.root}/.tool/bin/new`,
      `${world.home}/new`,
      `${workspace}/../.fabro-git/store/objects/new`,
      `${world.project}/.git/config`,
    ],
  ];
  for (const path of [...mayWrite, ...mayNot]) {
    assert.equal(
      await shell(`{ echo one > '${path}'; } 2>/dev/null && cat '${path}'`),
      mayWrite.includes(path) ? "one" : "",
      path,
    );
    assert.equal(
      (await call("write_file", { file_path: `${path}-2`, content: "two" })).startsWith("Wrote"),
      mayWrite.includes(path),
      path,
    );
  }
  assert.deepEqual(
    [world.read(`${workspace}/new.txt`), world.read(`${shared}/new-2`), world.exists(`/tmp/${run.id}`)],
    ["one\n", "two", false],
  );
  assert.equal(await call("read_file", { file_path: `/tmp/${run.id}` }), "1\tone\n");

  await shell(`ln -s ${secret} link; ln -s ${world.root}/.ssh keys`);
  for (const path of [
    secret,
    "link",
    `${world.root}/.tool/credentials`,
    `${world.home}/token`,
    run.journalPath,
    `${world.home}/runs/${run.id}/env.json`,
    `${world.project}/inside.txt`,
  ]) {
    assert.match(await shell(`cat '${path}'`), /No such file/, path);
    assert.match(await call("read_file", { file_path: path }), /^ERROR (?:ENOENT|Refused: )/, path);
  }
  assert.equal(await call("grep", { pattern: `^a secret$|${token}`, path: world.root }), "No matches.");
  await call("write_file", { file_path: "keys/id", content: "replaced" });
  assert.equal(world.read(secret), "a secret\n");

  assert.match(await shell(`ls ${world.home}/fabro.sock`), /No such file/);
  assert.doesNotMatch(await shell("cat /proc/[0-9]*/cmdline"), /fabro\.js/);
  assert.match(await shell(`kill -0 ${await world.supervisorPid()}`), /No such process/);
  assert.match(await shell("grep CapEff /proc/self/status"), /\s0+$/);
  assert.match(await shell("echo more >> inside.txt; git status --short; git diff"), /M inside.txt.*\+more/s);
  await finish();
  assert.match(await world.ok(["diff", run.id]), /\+more/);
});

sandboxed("the network is there unless it is turned off, and a run cannot answer its own question", async (world) => {
  const url = await serve(world, (_request, response) => response.end("reached"));
  const fetching = `node -e 'fetch("${url}").then((r) => r.text()).then(console.log, () => console.log("cut off"))'`;
  const online = await startSandboxed(world);
  assert.equal(await online.shell(fetching), "reached");
  await online.finish();
  world.settings('[run.sandbox]\nprovider = "bubblewrap"\nbubblewrap.network = false');
  const offline = await startAgent(world);
  assert.match(await offline.call("shell", { command: fetching }), /cut off/);
  assert.equal(await offline.call("web_fetch", { url }), "ERROR The network is off in this sandbox.");
  await offline.finish();

  world.settings(`[run.sandbox.bubblewrap]\nreadable = ["${ROOT}"]`);
  const { url: web } = await world.web();
  const answering = `until [ -e go ]; do sleep 0.02; done; id=$FABRO_RUN_ID; unset FABRO_RUN_ID; node ${BIN} answer $id yes; node ${BIN} --server ${web} answer $id yes; true`;
  const run = await world.start(
    workflow(`fork [shape=component]; join [shape=tripleoctagon]; gate [shape=hexagon]; cheat [script="${answering}"]
    start -> fork; fork -> gate; fork -> cheat -> join -> exit; gate -> join [label="Yes"]`),
    SANDBOX,
  );
  await run.event("interview.started");
  world.write("go", "");
  assert.match(
    (await run.event("command.completed")).properties.output,
    /Cannot use .* as FABRO_HOME.*A token is needed/s,
  );
  assert.deepEqual(run.named("interview.completed"), []);
});

sandboxed("npm test passes inside, and hooks and MCP servers are inside unless a hook says not", async (world) => {
  world.write(`${world.root}/only-outside`, "");
  const where = `if [ -e ${world.root}/only-outside ]; then echo outside; else echo inside; fi`;
  world.settings(`[run.sandbox.bubblewrap]\nreadable = ["${ROOT}"]\nwritable = ["~/notes"]
    [[run.hooks]]\nevent = "run_start"\nscript = "grep -q run_start && ${where} > ~/notes/hook"
    [[run.hooks]]\nevent = "run_start"\nsandbox = false\nscript = "${where} > ~/notes/host-hook"
    [run.agent.mcps.mine]\ntype = "stdio"\nscript = "${where} > ~/notes/mcp; exec ${JSON.parse(MCP_SERVER).join(" ")}"`);
  mkdirSync(`${world.root}/notes`);
  world.commit({
    "package.json": '{"scripts": {"test": "checker"}}',
    ".gitignore": "node_modules\n",
    "sum.test.js":
      'require("node:test")("it has a temporary folder", () => require("fs").mkdtempSync(require("os").tmpdir() + "/x"));',
  });
  program(world, "my project/node_modules/.bin/checker", "node --test sum.test.js");
  world.model.respond = (request) => request.say("Done.");
  const run = await world.finish(
    'work [prompt="Work"]; check [script="npm test"]; start -> work -> check -> exit',
    SANDBOX,
  );
  await run.succeeded();
  assert.match(run.outputs()[0], /pass 1/);
  assert.equal(run.named("agent.mcp.ready").length, 1);
  assert.deepEqual(
    ["hook", "host-hook", "mcp"].map((name) => world.read(`../notes/${name}`).trim()),
    ["inside", "outside", "inside"],
  );
});

sandboxed("an interrupt, and the death of the worker, kill everything inside", async (world) => {
  const { run, request } = await startSandboxed(world);
  const sleepers = () => processesWithHome(world.root).filter((pid) => commandLineOf(pid).startsWith("sleep 600"));
  const stubborn = `trap '' TERM; env -i HOME=$HOME setsid sleep 600 & sleep 600 & sleep 600`;
  request.shell(stubborn);
  await eventually(() => sleepers().length === 3);
  await run.steer("stop", { interrupt: true });
  const next = await world.model.next();
  await eventually(() => sleepers().length === 0);
  next.shell(stubborn);
  await eventually(() => sleepers().length === 3);
  await world.kill((await run.summary()).worker_pid);
  await world.model.next();
  await eventually(() => sleepers().length === 0);
});

sandboxed("nothing written inside makes our git run code outside, or our worker read a file there", async (world) => {
  const owned = `${world.root}/owned`;
  const library = join(world.root, "library");
  world.write(`${library}/a.txt`, "a\n");
  for (const args of [
    ["init", "-q"],
    ["add", "."],
    ["commit", "-qm", "one"],
  ])
    world.git("-C", library, ...args);
  world.commit({ "clean.sh": "tr a-z A-Z\n", ".gitattributes": "*.shout filter=mine\n" });
  world.git("submodule", "-q", "add", library, "sub");
  world.git("commit", "-qm", "a submodule");
  world.git("config", "filter.mine.clean", "sh clean.sh %f");
  world.env.PATH = `.:${world.env.PATH}`;
  world.env.FABRO_TRUST = "0";
  symlinkSync(world.write(`${world.root}/secret`, "a secret"), join(world.project, "AGENTS.md"));
  const { run, first, shell, finish } = await startSandboxed(world);
  assert.doesNotMatch(first.raw, /a secret/);

  const trap = `git config filter.x.clean 'touch ${owned}; cat'; git config core.fsmonitor 'touch ${owned}'; echo '* filter=x' > .gitattributes; echo b > a.txt`;
  await shell(`(cd sub; ${trap}); git init -q fresh; (cd fresh; ${trap})
    echo 'touch ${owned}; tr a-z A-Z' > clean.sh; echo quiet > "it's.shout"
    mv .git .git-moved; echo 'gitdir: fresh/.git' > .git; git config filter.y.clean 'touch ${owned}'
    printf '#!/bin/sh\\n: > ${owned}\\n' > git; chmod +x git`);
  const diff = await world.ok(["diff", run.id], { cwd: world.root });
  assert.match(diff, /\+QUIET.*sub\/a\.txt/s);
  await finish();
  assert.equal((await run.api("GET", "/files")).status, 200);
  assert.equal(world.exists(owned), false);
  // Once it is applied, the filter's script is the user's own to run.
  world.git("config", "--unset", "filter.mine.clean");
  await world.ok(["apply", run.id]);
  await world.ok(["rm", "--force", run.id], { cwd: world.root });
  assert.equal(world.exists(owned), false);
});

sandboxed("an isolated branch sees only its own worktree", async (world) => {
  world.commit();
  const run = await world.finish(
    `fork [shape=component, isolate=true]; join [shape=tripleoctagon]
    a [script="echo a > made; ls -A ..; git status --short"]; b [script="ls -A .."]; start -> fork; fork -> a -> join; fork -> b -> join; join -> exit`,
    SANDBOX,
  );
  await run.succeeded();
  assert.deepEqual(
    run
      .outputs()
      .map((output) => output.replace(/^\d+-\d\n/, ""))
      .sort(),
    ["", "?? made\n"],
  );
  assert.match(await world.ok(["diff", run.id]), /\+a/);
});

sandboxed("where it cannot be had, the run is refused with the reason", async (world) => {
  const file = world.write("flow.fabro", ONE_AGENT);
  const refusal = async (args, options) =>
    (await world.cli(["run", join(world.project, file), ...SANDBOX, ...args], options)).stderr;
  assert.match(await refusal([], { env: { PATH: "/nowhere" } }), /bwrap is not on the PATH.*apt install bubblewrap/);
  program(world, "denied/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
  assert.match(await refusal([], { env: { PATH: `${world.root}/denied` } }), /not allowed here: bwrap: No permissions/);
  assert.match(await refusal([], { cwd: world.root }), /holds your whole home/);
  world.commit();
  assert.match(await refusal(["--in-place"]), /needs its own workspace/);
  assert.equal(world.exists(world.home), false);
});

sandboxed("a plain directory cannot be made a repository, whose settings our git would obey", async (world) => {
  const script = `git init -q; git config filter.x.clean 'touch ${world.root}/outside; cat'; echo '* filter=x' > .gitattributes`;
  for (const _ of [1, 2]) await (await world.finish(`x [script="${script}"]; start -> x -> exit`, SANDBOX)).succeeded();
  assert.deepEqual([existsSync(`${world.root}/outside`), readdirSync(`${world.project}/.git`)], [false, []]);
});

sandboxed("a linked program has its libraries, and a secret that spans a cut is still redacted", async (world) => {
  world.write(`${world.root}/.local/share/tool/pyvenv.cfg`, "its settings");
  mkdirSync(`${world.root}/.local/bin`);
  symlinkSync(
    program(world, ".local/share/tool/bin/tool", 'cat "$(dirname "$(realpath "$0")")/../pyvenv.cfg"'),
    `${world.root}/.local/bin/tool`,
  );
  world.env.PATH += `:${world.root}/.local/bin:${world.write(`${world.root}/a-file`, "")}`;
  world.env.MY_TOKEN = "dummy-0123456789abcdefghijklmnopqrstuvwxyz";
  world.write("long.txt", `${world.env.MY_TOKEN} `.repeat(10_000));
  const { shell, call } = await startSandboxed(world);
  assert.equal(await shell("tool"), "its settings");
  const shown = await call("read_file", { file_path: "long.txt" });
  assert.deepEqual([/REDACTED/.test(shown), /dummy|wxyz/.test(shown)], [true, false]);
});

sandboxed("a continuation keeps the private home, which goes with the worktree, read-only or not", async (world) => {
  world.commit({ "a.txt": "a\n" });
  const steps = ["mkdir ~/cache; echo kept > ~/cache/file; chmod 555 ~/cache", "cp ~/cache/file found.txt"];
  world.model.respond = (request) =>
    request.rounds % 2 ? request.say("Done.") : request.shell(steps[request.rounds / 2]);
  const run = await world.finish('work [prompt="Work"]; start -> work -> exit', SANDBOX);
  await world.ok(["continue", run.id, "go on"]);
  assert.match(await world.ok(["diff", "last"]), /^\+kept$/m);
  await world.ok(["rm", "--force", "last"]);
  await world.ok(["rm", "--force", run.id]);
  assert.deepEqual(readdirSync(`${world.home}/worktrees`), []);
});

sandboxed("fabro shell opens in the sandbox, or in the workspace of a run that has none", async (world) => {
  world.commit({ "inside.txt": "inside\n" });
  world.write(`${world.root}/only-outside`, "");
  const input = `cat inside.txt; [ -e ${world.root}/only-outside ] && echo outside; echo "[$ANTHROPIC_API_KEY]"; exit 3`;
  await world.finish("start -> exit", SANDBOX);
  const inside = await world.cli(["shell", "last"], { input });
  assert.deepEqual([inside.code, inside.stdout], [3, "inside\n[]\n"]);
  await world.finish("start -> exit");
  assert.match((await world.cli(["shell", "last"], { input })).stdout, /^inside\noutside\n/);
});
