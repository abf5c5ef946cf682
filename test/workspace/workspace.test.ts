import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const command = (script) => `s [script="${script}"]; start -> s -> exit`;
const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n";

scenario(
  "a run starts from the checkout as it is, commits each stage that changed files, and leaves the checkout alone",
  async (world) => {
    world.commit({ tracked: "old", ".gitignore": ".env*\nnode_modules\nbuild/" });
    for (const [path, text] of Object.entries({
      tracked: "new ",
      staged: "",
      loose: "loose ",
      "pkg/.env.local": "env ",
      "pkg/node_modules/m": "module",
      "build/out": "",
    }))
      world.write(path, text);
    world.git("add", "staged");
    for (const hook of ["pre-commit", "post-commit", "post-checkout", "reference-transaction"]) {
      chmodSync(join(world.project, world.write(`.git/hooks/${hook}`, `#!/bin/sh\ntouch ${world.root}/hooked`)), 0o755);
    }
    const [status, index] = [world.git("status", "--porcelain"), readFileSync(join(world.project, ".git/index"))];
    const run = await world.finish(
      `a [script="cat tracked loose pkg/.env.local pkg/node_modules/m; mkdir dist; touch dist/made"]; b [script=true]; start -> a -> b -> exit`,
    );

    assert.deepEqual(
      [run.outputs()[0], readFileSync(join(world.project, ".git/index"))],
      ["new loose env module", index],
    );
    assert.deepEqual([world.git("status", "--porcelain"), existsSync(join(world.root, "hooked"))], [status, false]);
    assert.match(run.notices("uncommitted_included")[0], /includes: loose, staged, tracked$/);
    assert.match(run.notices("ignored_not_copied")[0], /not copied: build\./);
    assert.deepEqual(world.git("log", "--format=%an %s", `main..fabro/run/${run.id}`).split("\n"), [
      `Fabro fabro(${run.id}): a (succeeded)`,
      `Fabro fabro(${run.id}): base, with the uncommitted files`,
    ]);
    assert.equal(world.git("show", "--format=", "--name-only", `fabro/run/${run.id}`), "dist/made");
    assert.deepEqual((await world.finish(command("cat tracked; ls"), ["--from", "main"])).outputs(), [
      "oldpkg\ntracked\n",
    ]);
    await world.finish(command("touch here"), ["--in-place"]);
    assert.match(await world.ok(["diff", "last"]), /^diff --git a\/here b\/here\nnew file[^\n]*\nindex[^\n]*\n$/);
  },
);

for (const [state, setUp] of Object.entries({
  "no commits yet": (world) => world.git("init", "-q"),
  "a detached HEAD": (world) => [world.commit(), world.git("checkout", "-q", "--detach")],
})) {
  scenario(`with ${state}, from a subdirectory, the work can be seen and applied`, async (world) => {
    setUp(world);
    world.write("sub dir/a", "a\n");
    const cwd = join(world.project, "sub dir");
    const { stderr } = await world.cli(
      ["run", world.write(join(world.root, "f.fabro"), workflow(command("cp a 'b é'")))],
      { cwd },
    );
    assert.match(stderr, /succeeded.* diff \w+\n.* apply \w+\n.* path \w+\n$/s);
    assert.equal(world.read(join((await world.ok(["path", "last"])).trim(), "sub dir/b é")), "a\n");
    await world.ok(["apply", "last"], { cwd });
    assert.equal(world.read("sub dir/b é"), "a\n");
  });
}

scenario("submodules come along, and what a run changes in one is applied", async (world) => {
  world.write("../lib/file", "lib\n");
  for (const args of [
    ["init", "-q"],
    ["add", "."],
    ["commit", "-qm", "Lib"],
  ])
    world.git("-C", "../lib", ...args);
  world.commit();
  world.git("submodule", "add", "-q", "../lib", "vendor/lib");
  world.git("commit", "-qm", "Add lib");
  world.write("vendor/lib/file", "lib\nmine\n");
  world.git("init", "-q", "unborn");
  await world.finish(command("echo more >> vendor/lib/file"));
  assert.match(await world.ok(["diff", "last"]), /b\/vendor\/lib\/file.* mine\n\+more/s);
  assert.equal((await world.cli(["rm", "last"])).code, 1);
  await world.ok(["apply", "last"]);
  assert.equal(world.read("vendor/lib/file"), "lib\nmine\nmore\n");
  await world.ok(["rm", "last"]);
});

scenario(
  "diff works in the middle of a stage, and a cancel commits what was done, less exclude_globs",
  async (world) => {
    world.commit({ "workflow.toml": '[run.checkpoint]\nexclude_globs = ["*.log", "tmp/"]', ".gitignore": "tmp" });
    world.write(
      "workflow.fabro",
      workflow(command(`echo hi > new; mkdir tmp; touch x.log tmp/y; echo ready; ${heldUntil("never")}`)),
    );
    const run = await world.startFile("workflow.toml");
    await run.event("command.output.delta");
    assert.match(await world.ok(["diff", "last"]), /^diff --git a\/new b\/new\n.*\+hi\n$/s);
    const { data, meta } = (await run.api("GET", "/files")).body;
    assert.deepEqual(
      [data[0].new_file, data[0].change_kind, meta.stats],
      [{ name: "new", contents: "hi\n" }, "added", { additions: 1, deletions: 0 }],
    );
    await world.ok(["cancel", "last"]);
    assert.equal(world.git("show", "--format=", "--name-only", `fabro/run/${run.id}`), "new");
  },
);

scenario("apply merges with the user's own edits, or refuses and changes nothing", async (world) => {
  world.commit({ file: LINES, gone: "x", ".gitignore": "local" });
  await world.finish(
    command("sed s/1/one/ file > f && mv f file; rm gone; touch added; echo > .gitignore; echo run > local"),
  );
  world.write("file", LINES.replace("1", "uno"));
  world.write("local", "mine");
  const { code, stderr } = await world.cli(["apply", "last"]);
  assert.deepEqual([code, /Conflicts: file/.test(stderr), world.git("status", "--porcelain")], [1, true, " M file"]);

  world.write("file", LINES.replace("8", "eight"));
  assert.match((await world.cli(["apply", "last"])).stderr, /Conflicts: local/);
  await world.sh("rm local");
  await world.ok(["apply", "last"]);
  assert.deepEqual(
    [world.read("file"), world.exists("gone"), world.exists("added")],
    [LINES.replace("1", "one").replace("8", "eight"), false, true],
  );
  assert.equal(world.git("diff", "--cached"), "");
  assert.match(await world.ok(["apply", "last"]), /Nothing to apply/);
});

scenario("rm and prune keep work that was neither merged nor applied, committed or not", async (world) => {
  world.commit();
  const [idle, merged, kept, dirty] = [
    await world.finish(command("true")),
    await world.finish(command("touch m")),
    await world.finish(command("touch k")),
    await world.finish(command("true")),
  ];
  world.git("merge", "-q", `fabro/run/${merged.id}`);
  const workspace = (await world.ok(["path", dirty.id])).trim();
  world.write(join(workspace, "by hand"), "x");
  assert.equal((await world.json(["system", "prune", "--yes"])).deleted_count, 0, "none is a day old");
  const planned = await world.json(["system", "prune", "--older-than", "0s"]);
  assert.deepEqual(
    [planned.dry_run, planned.runs.map(({ run_id }) => run_id), (await world.json(["ps", "-a"])).length],
    [true, [merged.id, idle.id], 4],
  );
  await world.ok(["system", "prune", "--older-than", "0s", "--yes"]);

  const { code, stdout } = await world.cli(["rm", kept.id, dirty.id, "--json"]);
  assert.deepEqual([code, JSON.parse(stdout).errors.length], [1, 2]);
  await world.ok(["rm", "--force", kept.id, dirty.id]);
  assert.deepEqual(
    [
      await world.json(["ps", "-a"]),
      world.git("branch"),
      world.git("worktree", "list").includes("\n"),
      existsSync(workspace),
    ],
    [[], "* main", false, false],
  );
});

scenario("init, then run, passes where the tests need ignored and uncommitted files", async (world) => {
  world.commit({ "package.json": '{"scripts": {"test": "node check.js"}}', ".gitignore": "node_modules\n.env" });
  world.write("check.js", 'require("helper"); require("fs").readFileSync(".env"); require("./made.js");');
  world.write("node_modules/helper/index.js", "");
  world.write(".env", "A=1");
  world.model.respond = (request) =>
    /tests failed/.test(request.prompt) && request.rounds === 0 ? request.shell("touch made.js") : request.say("Done.");
  assert.match(await world.ok(["init"]), /npm test/);
  assert.deepEqual((await world.json(["validate", "implement"])).diagnostics, []);
  const { code, stderr } = await world.cli(["run"]);
  assert.equal(code, 0, stderr);
  assert.match(stderr, /implement@1.*verify@1 failed.*fix@1.*verify@2 succeeded/s);
  assert.match((await world.cli(["init"])).stderr, /already there/);
});
