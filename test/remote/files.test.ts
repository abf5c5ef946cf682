import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { livedIn, ON_FAR, useFarHome } from "../support/remote.ts";
import { applied, asUser, filesBelow, refusal, runScripts } from "../support/repository.ts";
import { startAgent, toldIn } from "../support/undo.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

scenario("only the ignored files and the credentials that the settings name leave this machine", async (world) => {
  const settings = '[run.workspace]\ncopy = ["node_modules"]\n[run.env]\npass = ["NPM_TOKEN"]';
  const far = useFarHome(world, {
    before: `exec 3<&0; mkfifo ${world.root}/in; tee ${world.root}/sent <&3 > ${world.root}/in & exec < ${world.root}/in`,
    more: settings,
  });
  await livedIn(world);
  world.write("config.js", 'const password = "hunter2hunter2";\n');
  const env = {
    NPM_TOKEN: "npm_named_value",
    AWS_SECRET_ACCESS_KEY: "unnamed-secret-1",
    OPENAI_API_KEY: "unnamed-secret-2",
    DB: "pg://me:unnamed-secret-3@db",
    MINE: "mine",
    JAVA_HOME: "/opt/java",
  };
  const script =
    "cat node_modules/dep/index.js; ls -A | xargs; echo $(printf %s $NPM_TOKEN | wc -c) $MINE $JAVA_HOME; git cat-file --batch-all-objects --batch | grep -ac 'hunter2\\|stashed' || true";
  const flow = world.write("../flow.fabro", workflow(`a [script=${JSON.stringify(script)}]; start -> a -> exit`));
  await asUser(world, "ssh-keygen -q -t ed25519 -N '' -f deploy; mv deploy 'my notes.bak'; rm deploy.pub");
  const goal = ["--goal", "Why is process.env.AWS_SECRET_ACCESS_KEY, or {{ env.OPENAI_API_KEY }}, unset?"];
  const { stdout, stderr } = await world.cli(["run", flow, "-d", ...goal, ...ON_FAR], { env });
  assert.match(stderr, /hold a secret, so they stay here: config\.js, my notes\.bak/);
  const run = await world.handle(stdout.trim());
  await run.succeeded();
  assert.deepEqual(run.outputs(), ["dep\n.git .gitignore README.md api.js lib node_modules notes.txt\n15 mine\n0\n"]);
  assert.match(world.read("../sent"), /npm_named_value/);
  assert.doesNotMatch(world.read("../sent"), /unnamed-secret/);
  assert.match(run.notices("env_not_sent")[0], /: ANTHROPIC_API_KEY, AWS_SECRET_ACCESS_KEY, DB, OPENAI_API_KEY\./);
  assert.deepEqual(await applied(world, run), []);

  const cache = join(far.home, ".cache/fabro/repositories");
  const objects = join(cache, readdirSync(cache)[0], "objects");
  const kept = await asUser(world, `GIT_OBJECT_DIRECTORY=${objects} git cat-file --batch-all-objects --batch`);
  assert.deepEqual([/read me/.test(kept), /edited|mine/.test(kept)], [true, false], "it keeps only committed history");
});

scenario("a second run sends under 1% of the first one's bytes", async (world) => {
  useFarHome(world, {
    before: `rm -f ${world.root}/in; exec 3<&0; mkfifo ${world.root}/in; tee ${world.root}/sent <&3 > ${world.root}/in & exec < ${world.root}/in`,
  });
  await asUser(world, "head -c 2000000 /dev/urandom > data.bin");
  world.commit();
  const bytesOfRun = async () => {
    await runScripts(world, "test -s data.bin", ON_FAR);
    return statSync(join(world.root, "sent")).size;
  };
  const first = await bytesOfRun();
  await asUser(world, "echo more > more.txt; git add -A; git commit -qm More; echo uncommitted > other.txt");
  assert.ok((await bytesOfRun()) < first / 100);
});

scenario("modes, links, odd names, large and withheld files, submodules and artifacts come back", async (world) => {
  useFarHome(world, { more: '[run.artifacts]\ninclude = ["dist/*"]\n[run.env]\npass = ["MY_TOKEN"]' });
  await asUser(world, "git init -q ../lib; cd ../lib; echo lib > lib.txt; git add -A; git commit -qm Lib");
  world.commit({ ".gitignore": "dist/\n", "gone.txt": "gone\n", "crlf.txt": "a\r\n", "dir/file": "file\n" });
  await asUser(
    world,
    'git -c protocol.file.allow=always submodule add -q ../lib lib; ln -s "$PWD/dir/file" absolute; git add -A; git commit -qm Add; echo mine >> lib/lib.txt',
  );
  const script = `rm gone.txt; rm -r dir; echo now > dir; echo 'b\r' >> crlf.txt; echo '#!/bin/sh' > run.sh; chmod +x run.sh; ln -s run.sh link
    echo odd > "$(printf 'é "q"\\tx')"; head -c 34000000 /dev/zero > large.bin; echo $MY_TOKEN > secret.txt; echo run >> lib/lib.txt; mkdir dist; echo report > dist/report`;
  const run = await runScripts(world, script.replace("\n", ";").replace("\r", ""), ON_FAR, {
    env: { MY_TOKEN: "a-secret-value-123" },
  });
  await world.ok(["apply", run.id]);
  const { absolute: _own, ...mine } = filesBelow(world.project, (path) => /(?:^|\/)\.git$/.test(path));
  const { absolute: _redirected, ...theirs } = filesBelow(run.directory, (path) =>
    /(?:^|\/)(?:\.git|dist)$/.test(path),
  );
  assert.deepEqual(mine, theirs);
  assert.deepEqual(Object.keys(mine).sort(), [
    ".gitignore",
    ".gitmodules",
    "crlf.txt",
    "dir",
    "large.bin",
    "lib/lib.txt",
    "link",
    "run.sh",
    "secret.txt",
    'é "q"\tx',
  ]);
  assert.deepEqual([world.read("lib/lib.txt"), world.read("secret.txt")], ["lib\nmine\nrun\n", "a-secret-value-123\n"]);
  assert.doesNotMatch(world.git("ls-tree", "--name-only", `fabro/run/${run.id}`), /secret/);
  assert.equal(readFileSync(join(world.home, "runs", run.id, "artifacts/dist/report"), "utf8"), "report\n");
});

scenario("the agent has its rules, and searches on a machine that has no ripgrep", async (world) => {
  const bin = join(world.root, "bin");
  await asUser(
    world,
    `mkdir ${bin}; for name in node git bash sh env; do ln -s $(command -v $name) ${bin}; done; echo '- use pnpm' > ../rules`,
  );
  useFarHome(world, { before: `PATH=${bin}` });
  world.write(join(world.home, "rules.md"), "- use pnpm, never npm\n");
  const agent = await startAgent(world, { args: ON_FAR });
  assert.match(JSON.stringify(agent.request.raw), /dependencies and \.env, may be missing.*use pnpm, never npm/);
  await agent.call("write_file", { file_path: "lib/new.js", content: "Three\n" });
  await agent.call("write_file", { file_path: "dist/out.js", content: "three\n" });
  const found = async (name, input) => (await agent.call(name, input)).content;
  assert.equal(
    await found("grep", { pattern: "^t\\w{4}$", case_insensitive: true, context: 1 }),
    "api.js-2-two\napi.js:3:three\napi.js-4-four\nlib/new.js:1:Three",
  );
  assert.equal(await found("grep", { pattern: "util", files_only: true }), "lib/util.js");
  assert.deepEqual((await found("glob", { pattern: "*.js" })).split("\n").sort(), [
    "api.js",
    "lib/new.js",
    "lib/util.js",
  ]);
  assert.doesNotMatch(toldIn(agent.request), /is_error":true/);
  await agent.finish();
});

scenario("a file that was edited on both machines is kept, and the run's git settings stay there", async (world) => {
  useFarHome(world);
  const agent = await startAgent(world, { args: ON_FAR });
  agent.write("api.js", "by hand\n");
  await agent.shell(
    "echo agent > api.js; git config core.fsmonitor 'touch pwned'; echo 'touch pwned' > .git/hooks/post-checkout",
  );
  await agent.finish();
  const [, aside] = /edited on both machines: api\.js\. The replaced versions are in (.*)\.$/.exec(
    agent.run.notices("remote_files")[0],
  );
  assert.deepEqual([agent.read("api.js"), world.read(join(aside, "api.js"))], ["agent\n", "by hand\n"]);
  assert.deepEqual([/pwned/.test(agent.read(".git/config")), agent.exists(".git/hooks/post-checkout")], [false, false]);
});

scenario("what cannot be sent is refused before a run exists, and a missing Node is named", async (world) => {
  useFarHome(world, { before: "echo 'sh: node: not found' >&2; exit 127" });
  const flow = world.write("../flow.fabro", ONE_AGENT);
  assert.match(await refusal(world, ["run", flow, ...ON_FAR]), /start the run in a git repository/);
  world.commit({ ".gitattributes": "*.bin filter=big\n", "a.bin": "a" });
  assert.match(await refusal(world, ["run", flow, "--in-place", ...ON_FAR]), /Leave out --in-place/);
  assert.match(await refusal(world, ["run", flow, "--on", "ssh://-oProxyCommand=x"]), /not of the form ssh:/);
  assert.match(await refusal(world, ["run", flow, ...ON_FAR]), /node: not found \(install Node 20/);
  assert.match((await world.cli(["preflight", flow, ...ON_FAR])).stdout, /✗ Machine: Cannot run node on far/);
  world.git("config", "filter.big.clean", "cat");
  assert.match(await refusal(world, ["run", flow, ...ON_FAR]), /need a git filter.*a\.bin/);
  await world.ok(["run", flow, "--dry-run", ...ON_FAR]);
});
