import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, linkSync, lstatSync, readdirSync, readFileSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "../support/agent.ts";
import { needs } from "../support/terminal.ts";
import { ROOT, scenario, workflow } from "../support/world.ts";

const STALE = /^ERROR .*has changed since you last read it.*Read it again/;
const UNREAD = /^ERROR .*Read it first/;
const patchOf = (body) => ({ patch: `*** Begin Patch\n${body}\n*** End Patch` });

async function startEditor(world, ...rest) {
  const agent = await startAgent(world, ...rest);
  return Object.assign(agent, {
    read: (file_path, range) => agent.call("read_file", { file_path, ...range }),
    write: (file_path, content) => agent.call("write_file", { file_path, content }),
    edit: (file_path, old_string, new_string, replace_all) =>
      agent.call("edit_file", { file_path, old_string, new_string, replace_all }),
    patch: (body) => agent.call("apply_patch", patchOf(body)),
  });
}

for (const [where, args, options] of [
  ["on the host", [], {}],
  ["in a sandbox", ["--sandbox", "bubblewrap"], needs("bwrap")],
])
  scenario(
    `${where}, no write erases an edit by hand`,
    async (world) => {
      world.commit({ a: "one\ntwo\n", other: "x\n" });
      const { run, read, write, edit, patch, finish } = await startEditor(world, args);
      const file = join((await world.ok(["path", run.id])).trim(), "a");
      for (const name of ["a", "other"]) await read(name);
      world.write(file, "one\ntwo\nmine\n");
      assert.match(await write("a", "1\n"), STALE);
      assert.match(await edit("a", "ne", "", true), STALE);
      for (const body of [
        "*** Update File: a\n-one\n+1",
        "*** Add File: a\n+1",
        "*** Delete File: a",
        "*** Update File: other\n*** Move to: a",
      ])
        assert.match(await patch(body), STALE, body);
      assert.match(await edit("a", "one", "1"), /^Replaced 1 .* Other parts of the file have changed/);
      assert.match(await write("a", "1\n"), STALE);
      assert.equal(world.read(file), "1\ntwo\nmine\n");
      await read("a");
      assert.match(await write("a", "1\nmine\n"), /^Wrote/);
      await finish();
    },
    options,
  );

scenario("the agent's own writes and a new timestamp are no change, and its formatter's is", async (world) => {
  world.write("a", "one\n");
  symlinkSync("a", join(world.project, "link"));
  const { call, write, edit, patch, finish } = await startEditor(world);
  await call("read_many_files", { paths: ["link"] });
  utimesSync(join(world.project, "a"), 1, 1);
  assert.match(await write("a", "two\n"), /^Wrote/);
  assert.equal(await edit("./link", "two", "three"), "Replaced 1 occurrence in ./link.");
  assert.match(await patch("*** Update File: a\n-three\n+four"), /^Wrote/);
  assert.match(await write(`${world.project}/a`, "five\n"), /^Wrote/);
  await call("shell", { command: "echo formatted > a" });
  assert.match(await write("link", "six\n"), STALE);
  assert.match(await edit("a", "five", "six"), /^ERROR .*has changed since you last read it/);
  await finish();
});

scenario("a grep hit, a few lines, or a result that the model has yet to see is not a reading", async (world) => {
  for (const name of ["a", "../outside"]) world.write(name, "one\ntwo\n");
  const agent = await startEditor(world);
  const { call, read, write, edit } = agent;
  await call("grep", { pattern: "one" });
  for (const name of ["a", "../outside"]) assert.match(await write(name, ""), UNREAD);
  assert.match(await edit("a", "one", "1"), UNREAD);
  await read("a", { limit: 1 });
  assert.match(await edit("a", "one", "1"), /^Replaced/);
  assert.match(await write("a", ""), /^ERROR .*only part of it/);
  await read("a");
  await read("a", { offset: 2 });
  assert.match(await write("a", "whole\n"), /^Wrote/);
  world.write("long", "a line\n".repeat(10_000));
  await read("long");
  assert.match(await write("long", ""), /^ERROR .*only part of it/);
  world.write("a", "mine\n");
  agent.request.tool("read_file", { file_path: "a" });
  assert.match(await write("a", "blind\n"), STALE);
  assert.match(await write("a", "mine\nand more\n"), /^Wrote/);
  await agent.finish();
});

scenario("what was read lasts through a relaunch and along a thread", async (world) => {
  for (const name of ["same", "changed"]) world.write(name, "one\n");
  const flow = workflow("node [fidelity=full, thread_id=t]; a [prompt=A]; b [prompt=B]; start -> a -> b -> exit");
  const agent = await startEditor(world, [], flow);
  for (const name of ["same", "changed"]) await agent.read(name);
  world.write("changed", "mine\n");
  for (const [content, moveOn] of [
    ["relaunched", async () => world.kill((await agent.run.summary()).worker_pid)],
    ["next stage", () => agent.request.say("Done.")],
  ]) {
    await moveOn();
    agent.request = await world.model.next();
    assert.match(await agent.write("same", content), /^Wrote/);
    assert.match(await agent.write("changed", content), STALE);
  }
  await agent.finish();
});

scenario("a sub-agent reads for itself, and its parent does not erase what it wrote", async (world) => {
  world.write("a", "one\n");
  const write = (content) => ["write_file", { file_path: "a", content }];
  const read = ["read_file", { file_path: "a" }];
  const lastResults = {};
  world.model.respond = (request) => {
    const who = request.prompt.startsWith("You are a sub-agent") ? "child" : "parent";
    lastResults[who] = request.toolResults.map(({ content }) => content);
    const calls = {
      child: [write("blind"), read, write("child's")],
      parent: [read, ["spawn_agent", { task: "T" }], ["wait", { agent_id: lastResults.parent[1] }], write("parent's")],
    };
    const call = calls[who][request.rounds];
    return call ? request.tool(...call).finish() : request.say("Done.");
  };
  await world.finish("work [prompt=W]; start -> work -> exit");
  assert.match(lastResults.child[0], /Read it first/);
  assert.match(lastResults.parent[3], /has changed since/);
  assert.equal(world.read("a"), "child's");
});

scenario("a write keeps the mode, follows symbolic links and leaves other hard links alone", async (world) => {
  const at = (name) => join(world.project, name);
  for (const name of ["run.sh", "store"]) world.write(name, "one\n");
  chmodSync(at("run.sh"), 0o775);
  linkSync(at("store"), at("hard"));
  for (const [name, target] of Object.entries({ link: "run.sh", dangling: "made/new", loop: "loop" }))
    symlinkSync(target, at(name));
  const { read, write, patch, finish } = await startEditor(world);
  for (const name of ["link", "hard"]) await read(name);
  for (const name of ["link", "dangling"]) await write(name, "two\n");
  assert.match(await write("hard", "two\n"), /other hard links/);
  assert.match(await write("loop", ""), /^ERROR .*too many symbolic links/);
  assert.deepEqual(
    ["run.sh", "made/new", "store"].map((name) => world.read(name)),
    ["two\n", "two\n", "one\n"],
  );
  assert.ok(lstatSync(at("link")).isSymbolicLink());
  await patch("*** Delete File: link\n*** Delete File: loop\n*** Update File: run.sh\n*** Move to: moved.sh");
  assert.equal(lstatSync(at("moved.sh")).mode & 0o777, 0o775);
  assert.deepEqual(readdirSync(world.project).sort(), ["dangling", "flow.fabro", "hard", "made", "moved.sh", "store"]);
  await finish();
});

scenario("a patch that fails at its last file is undone, and a directory can take a file's name", async (world) => {
  for (const name of ["a", "b", "config"]) world.write(name, "one\n");
  const { call, patch, finish } = await startEditor(world);
  await call("read_many_files", { paths: ["a", "b", "config"] });
  const changes = "*** Update File: a\n-one\n+1\n*** Delete File: b\n*** Add File: d/e/new\n+x";
  assert.match(await patch(`${changes}\n*** Add File: config/main\n+x`), /^ERROR Nothing was changed/);
  assert.match(await patch("*** Delete File: a\n*** Update File: a\n+x"), /^ERROR .*no such file/);
  assert.deepEqual(readdirSync(world.project).sort(), ["a", "b", "config", "flow.fabro"]);
  assert.deepEqual([world.read("a"), world.read("b")], ["one\n", "one\n"]);
  await patch("*** Update File: config\n*** Move to: config/main");
  assert.equal(world.read("config/main"), "one\n");
  await finish();
});

const canMount = { skip: spawnSync("unshare", ["-Urm", "true"]).status !== 0 && "needs user namespaces" };

/** Makes a call with the sandbox's script after `setUp`, in a copy of the project. Gives its output, and how the copy differs. */
async function callAfter(world, wrapper, setUp, name, args) {
  const run = async (script, cwd, call) => {
    const [file, ...rest] = [...wrapper, "bash", "--norc", "-c", script, process.execPath, `${ROOT}dist/file-tool.mjs`];
    const input = JSON.stringify({ id: 1, call: { cwd, secrets: [], ...call } });
    return (await world.exec(file, rest, { input }).done).stdout.split("\n");
  };
  const [reading] = await run('"$0" "$1"', world.project, {
    name: "read_many_files",
    args: { paths: ["small", "big"] },
  });
  const fileHashes = Object.entries(JSON.parse(reading).outcome.fileHashes);
  const script = `mkdir -p ~/copy; ${setUp}; cd ~/copy; "$0" "$1"; diff -r ~/"my project" .`;
  const [reply, ...differences] = await run(script, `${world.root}/copy`, { name, args, fileHashes });
  return [JSON.parse(reply).outcome.output, differences.join("\n")];
}

for (const [limit, wrapper, setUp, options] of [
  ["on a full disk", ["unshare", "-Urm"], "mount -t tmpfs -o size=128k none ~/copy && cp * ~/copy", canMount],
  ["past the limit on a file's size", [], "cp * ~/copy; ulimit -f 64", {}],
])
  scenario(
    `${limit}, every file stays whole and no temporary file is left`,
    async (world) => {
      world.write("small", "one\n");
      world.write("big", `first\n${"a line\n".repeat(1200)}`);
      const long = "x".repeat(300_000);
      for (const [name, args] of [
        ["edit_file", { file_path: "big", old_string: "first", new_string: long }],
        ["write_file", { file_path: "new/file", content: long }],
        ["apply_patch", patchOf(`*** Update File: small\n-one\n+1\n*** Update File: big\n-first\n+${long}`)],
      ]) {
        const [output, differences] = await callAfter(world, wrapper, setUp, name, args);
        assert.match(output, /^Nothing was changed. (ENOSPC|EFBIG)/);
        assert.equal(differences, "");
      }
    },
    options,
  );

scenario(
  "a file that is a mount point is written in place",
  async (world) => {
    for (const name of ["small", "big"]) world.write(name, "one\n");
    const setUp = "cp * ~/copy; mount --bind ~/copy/small ~/copy/small";
    assert.deepEqual(
      await callAfter(world, ["unshare", "-Urm"], setUp, "write_file", { file_path: "small", content: "1\n" }),
      ["Wrote 2 bytes to small.", `diff -r "${world.project}/small" ./small\n1c1\n< one\n---\n> 1\n`],
    );
  },
  canMount,
);

scenario("line endings and the byte order mark, which read_file hides, stay as they are", async (world) => {
  world.write("dos", "\uFEFFone\r\ntwo\r\n");
  world.write("mixed", "a\r\nb\nc\nd");
  const { read, write, edit, patch, finish } = await startEditor(world);
  assert.equal(await read("dos"), "1\tone\n2\ttwo\n");
  assert.match(await write("dos", "one\né\n"), /keeps its CRLF/);
  assert.equal(world.read("dos"), "\uFEFFone\r\né\r\n");
  await patch("*** Delete File: dos\n*** Add File: dos\n+new");
  await patch("*** Update File: dos\n-new\n+newer");
  assert.equal(world.read("dos"), "\uFEFFnewer\r\n");
  await read("mixed");
  await edit("mixed", "b", "b\nedited");
  await patch("*** Update File: mixed\n a\n+patched\n b");
  assert.equal(world.read("mixed"), "a\r\npatched\nb\nedited\nc\nd");
  await finish();
});

scenario("UTF-8 is not put in a Latin-1 file", async (world) => {
  world.write("latin", Buffer.from("café\none\n", "latin1"));
  const { read, write, edit, patch, finish } = await startEditor(world);
  const [, shown] = (await read("latin")).split(/[\t\n]/);
  for (const result of [
    await edit("latin", "one", "thé"),
    await edit("latin", shown, "tea"),
    await write("latin", `${shown}\ntwo\n`),
    await patch("*** Update File: latin\n-one\n+thé"),
  ])
    assert.match(result, /^ERROR .*is not UTF-8/);
  await edit("latin", "one", "two");
  assert.equal(readFileSync(join(world.project, "latin"), "latin1"), "café\ntwo\n");
  await finish();
});

scenario("the start of a very large file can be read, and only the shell changes it", async (world) => {
  world.write("log", "a line\n".repeat(10_000_000));
  const { read, edit, finish } = await startEditor(world);
  assert.equal(await read("log", { limit: 1 }), "1\ta line\n");
  assert.match(await edit("log", "a", "b", true), /^ERROR log is over 64 MiB/);
  await finish();
});

scenario("a patch deletes and moves binary files, and nothing overwrites one", async (world) => {
  const bytes = Buffer.from([0x89, 0, 13, 10, 255, 13]);
  for (const name of ["a.png", "b.png"]) world.write(name, bytes);
  const { write, patch, finish } = await startEditor(world);
  assert.match(await write("a.png", "x"), /^ERROR .*binary file/);
  await patch("*** Delete File: a.png\n*** Update File: b.png\n*** Move to: c.png");
  assert.deepEqual(readdirSync(world.project).sort(), ["c.png", "flow.fabro"]);
  assert.deepEqual(readFileSync(join(world.project, "c.png")), bytes);
  await finish();
});

for (const [project, setUp] of [
  ["a repository", (world) => world.commit()],
  ["a plain directory", () => {}],
  ["a directory under a repository of dotfiles", (world) => world.git("init", "-q", world.root)],
])
  scenario(`in ${project}, grep and glob obey its ignore files and none above it`, async (world) => {
    for (const name of ["src/a.js", "src/a.log", "src/built/b.js"]) world.write(name, "needle\n");
    world.write(".gitignore", "*.log\n/src/built/\n");
    setUp(world);
    const { call, finish } = await startAgent(world, ["--in-place"]);
    for (const name of [".gitignore", ".ignore"]) {
      world.write(join(world.root, name), "*\n");
      for (const path of [".", "src"]) {
        assert.equal(await call("grep", { pattern: "needle", path }), "src/a.js:1:needle", `${name} ${path}`);
        assert.equal(await call("glob", { pattern: "*.{js,log}", path }), "src/a.js", `${name} ${path}`);
      }
    }
    assert.equal(await call("glob", { pattern: "*.js", path: "src/built" }), "src/built/b.js");
    await finish();
  });
