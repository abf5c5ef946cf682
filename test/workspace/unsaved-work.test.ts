import assert from "node:assert/strict";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { runScripts } from "../support/repository.ts";
import { scenario } from "../support/world.ts";

const command = (script) => `s [script="${script}"]; start -> s -> exit`;
const workspaceOf = async (run) => (await run.summary()).workspace.directory;
const committedBy = (world, run) => world.git("diff", "--name-only", `main...fabro/run/${run.id}`);
const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n";

scenario("apply replaces no ignored file above or below a new one", async (world) => {
  world.commit({ ".gitignore": "/build\n*.db" });
  for (const path of ["build", "d/mine.db"]) world.write(path, "mine");
  await world.finish(command("mkdir build; touch build/x; git add -f build/x; touch d"));
  assert.match((await world.cli(["apply", "last"])).stderr, /Conflicts: build, d\/mine.db\n/);
  assert.deepEqual([world.read("build"), world.read("d/mine.db")], ["mine", "mine"]);
});

scenario("a sparse checkout, and marks that hide edits, lose nothing", async (world) => {
  world.commit({ "in/f": "", "out/kept": "", "out/edited": "", skipped: LINES, assumed: LINES });
  world.git("sparse-checkout", "set", "in");
  world.git("update-index", "--skip-worktree", "skipped");
  world.git("update-index", "--assume-unchanged", "assumed");
  for (const path of ["skipped", "assumed"]) world.write(path, `${LINES}mine\n`);
  const run = await world.finish(
    command(
      "mkdir new out; echo n | tee new/f > out/edited; for f in skipped assumed; do tail -n 1 $f > t; mv t $f; done",
    ),
  );
  assert.equal(committedBy(world, run), "assumed\nnew/f\nout/edited\nskipped");
  await world.ok(["apply", "last"]);
  assert.deepEqual(
    ["new/f", "out/edited", "skipped", "assumed"].map((path) => world.read(path)),
    ["n\n", "n\n", "mine\n", "mine\n"],
  );
  assert.equal(world.exists("out/kept"), false);
});

scenario("rm keeps files that git does not take, and commits that the worktree has left", async (world) => {
  world.commit({ ".gitignore": "scratch", ".fabro/project.toml": '[run.checkpoint]\nexclude_globs = ["*.csv"]' });
  world.write("scratch/source", "");
  const file = world.write(
    "scratch/flow.fabro",
    `digraph { ${command("echo x | tee out > ../r.csv; touch ../made")} }`,
  );
  const run = await world.startFile(join(world.project, file), [], { cwd: join(world.project, "scratch") });
  await run.succeeded();
  assert.match(run.notices("start_directory_ignored")[0], /ignores scratch.*--in-place/);
  world.git("-C", await workspaceOf(run), "checkout", "-q", "--detach", "main");
  const { code, stderr } = await world.cli(["rm", "last"]);
  assert.equal(code, 1);
  assert.match(stderr, /git merge fabro\/run\/.*: r.csv, scratch\/out\. Copy/s);

  world.git("merge", "-q", `fabro/run/${run.id}`);
  for (const path of ["r.csv", "scratch/out"]) world.write(path, "x\n");
  await world.ok(["rm", "last"]);
});

scenario("a later apply takes back what the run undid, and brings again what the user threw away", async (world) => {
  world.commit({ file: LINES });
  const workspace = await workspaceOf(
    await world.finish(command("touch debug kept; echo wrong >> file; echo a > edited")),
  );
  const applied = async () => (await world.json(["apply", "last"])).files;
  await applied();
  world.write("edited", "mine");
  rmSync(join(world.project, "kept"));
  rmSync(join(workspace, "debug"));
  world.write(join(workspace, "file"), LINES);
  assert.deepEqual([await applied(), world.read("edited")], [["debug", "file", "kept"], "mine"]);

  world.git("clean", "-qf");
  assert.deepEqual(await applied(), ["edited", "kept"]);
  for (const path of ["edited", "kept"]) rmSync(join(workspace, path));
  await applied();
  assert.equal(world.git("status", "--porcelain"), "");
});

scenario("copied paths are never committed, and their links still lead out of the repository", async (world) => {
  world.commit();
  world.commit({ ".gitignore": ".env\nnode_modules" });
  world.write("../shared/text", "shared ");
  world.write("node_modules/m", "module");
  symlinkSync("../shared/text", join(world.project, ".env"));
  symlinkSync("../../shared", join(world.project, "node_modules/linked"));
  const run = await world.finish(command("cat .env node_modules/linked/text node_modules/m | tee made"), [
    "--from",
    "HEAD~",
  ]);
  assert.deepEqual([run.outputs(), committedBy(world, run)], [["shared shared module"], "made"]);
  assert.doesNotMatch((await world.cli(["apply", "last"])).stderr, /note/);
});

scenario("a branch in the way, and a merge that holds up checkpoints, are named with the way out", async (world) => {
  world.commit();
  world.git("checkout", "-qb", "fabro");
  world.commit({ theirs: "" });
  world.git("checkout", "-q", "main");
  const { end } = await world.finish(
    command("git -c user.name=a -c user.email=a@example.invalid merge --no-ff --no-commit fabro-work"),
  );
  assert.match(end.error, /git branch -m fabro fabro-work/);
  world.git("branch", "-m", "fabro", "fabro-work");
  const { code, stderr } = await world.cli(["resume", "last"]);
  assert.equal(code, 0);
  assert.match(stderr, /Nothing was committed after "s": a git merge is unfinished in \//);
});

scenario("an ignored result holds rm back until it is copied, and by-products do not", async (world) => {
  world.commit({ ".gitignore": "results\ndist\n*.log\n.next\n" });
  const run = await runScripts(
    world,
    "mkdir results dist .next; touch dist/a .next/a a.log; echo rows > results/out.csv",
  );
  assert.match((await world.cli(["rm", run.id])).stderr, /made ignored files, which are never applied: results\./);
  world.write("results/out.csv", "rows\n");
  await world.ok(["rm", run.id]);
});
