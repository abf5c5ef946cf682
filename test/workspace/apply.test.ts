// `apply` brings the run's own work, all of it or none, and can be taken back.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { applied, asUser, filesBelow, inDiff, refusal, runAround, runScripts } from "../support/repository.ts";
import { scenario } from "../support/world.ts";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n";
scenario("a file that the run deleted on purpose is deleted, and can be had back even after rm", async (world) => {
  world.commit();
  world.write("thesis.md", "My thesis\n");
  const run = await runScripts(world, "rm thesis.md");
  assert.deepEqual(await applied(world, run), ["deleted thesis.md"]);
  const { stdout, stderr } = await world.cli(["rm", run.id]);
  const [ref] = /refs\/fabro\/undo\/\w+/.exec(stdout + stderr);
  await asUser(world, "git reflog expire --expire=now --all; git gc -q --prune=now");
  assert.equal(world.git("show", `${ref}:thesis.md`), "My thesis");
});

scenario("the listing says what became of each file, and --undo puts back every byte and mode", async (world) => {
  world.commit({
    changed: LINES,
    deleted: "d\n",
    old: "a file that moves\n",
    config: "c\n",
    "dir/inner": "i\n",
    tool: "t\n",
  });
  await asUser(world, "sed -i s/1/mine/ changed; ln -s old link; chmod 600 changed");
  const run = await runScripts(
    world,
    `sed -i s/8/run/ changed; rm deleted config link; mv old new; mkdir config; echo main > config/main
    rm -r dir; echo file > dir; chmod +x tool; echo l > link`,
  );
  const before = filesBelow(world.project);
  assert.deepEqual((await world.ok(["apply", run.id])).split("\n").slice(1, -1), [
    "  changed  changed",
    "  deleted  config",
    "  added    config/main",
    "  deleted  deleted",
    "  added    dir",
    "  deleted  dir/inner",
    "  changed  link",
    "  renamed  old -> new",
    "  changed  tool",
  ]);
  const after = filesBelow(world.project);
  assert.equal(statSync(join(world.project, "changed")).mode & 0o777, 0o600);
  await world.ok(["apply", "--undo", run.id]);
  assert.deepEqual(filesBelow(world.project), before);
  assert.match(await refusal(world, ["apply", "--undo", run.id]), /Nothing to undo/);
  assert.match(await refusal(world, ["rm", run.id]), /neither merged nor applied/);
  await world.ok(["apply", run.id]);
  assert.deepEqual(filesBelow(world.project), after);
});

scenario("--undo takes back one apply at a time, and never an edit made since", async (world) => {
  world.commit({ a: LINES });
  const run = await runAround(world, "echo one >> a", ({ id }) => world.ok(["apply", id]), "echo two >> a; echo b > b");
  await world.ok(["apply", run.id]);
  world.write("b", "mine\n");
  assert.match(await refusal(world, ["apply", "--undo", run.id]), /changed these files since the apply.*: b\n/);
  assert.equal(world.read("a"), `${LINES}one\ntwo\n`);
  rmSync(join(world.project, "b"));
  for (const expected of [`${LINES}one\n`, LINES]) {
    await world.ok(["apply", "--undo", run.id]);
    assert.equal(world.read("a"), expected);
  }
});

scenario(
  "however early the disk fills, apply changes every file or none",
  async (world) => {
    world.commit({ a: LINES, b: LINES, z: LINES });
    const run = await runScripts(
      world,
      "for name in a b z; do head -c 9000 /dev/urandom | base64 >> $name; done; echo n > new",
    );
    await asUser(world, "sed -i s/1/mine/ a b z");
    // Each round leaves one more page free, in a copy of the checkout that takes its place.
    const script = `cp -a . ~/original; mount -t tmpfs -o size=1m none .; cd "$PWD"
      for pages in $(seq 0 2 60); do
        find . -mindepth 1 -delete; cp -a ~/original/. .
        cat /dev/zero > .git/filler 2>/dev/null; truncate -s -$((pages * 4096)) .git/filler
        if fabro apply ${run.id} >/dev/null 2>~/error; then echo applied $(cat a b z | grep -c mine) $(ls); break; fi
        grep -qi 'no space\\|unable to\\|failed' ~/error && diff -r -x .git ~/original . && echo untouched
      done`;
    world.write("../full.sh", script);
    const { stdout } = await world.sh("export -f fabro; unshare -Urm bash ~/full.sh");
    assert.match(stdout, /^(?:untouched\n){3,}applied 3 a b new z\n$/);
  },
  { skip: spawnSync("unshare", ["-Urm", "true"]).status !== 0 && "needs user namespaces" },
);

scenario(
  "a file that cannot be replaced takes back the files before it",
  async (world) => {
    world.commit({ a: "a\n", b: "b\n", z: "z\n" });
    const run = await runScripts(world, "echo run >> a; rm b; echo run >> z; mkdir new; touch new/file");
    const before = filesBelow(world.project);
    const { stderr } = await world.sh(
      `export -f fabro; unshare -Urm bash -c 'mount --bind z z; fabro apply ${run.id}'`,
    );
    assert.match(stderr, /Nothing was applied, and your files are as they were: EBUSY/);
    assert.deepEqual(filesBelow(world.project), before);
    assert.match(await refusal(world, ["apply", "--undo", run.id]), /Nothing to undo/);
  },
  { skip: spawnSync("unshare", ["-Urm", "true"]).status !== 0 && "needs user namespaces" },
);

scenario("an edit follows a file that the other side renamed", async (world) => {
  world.commit({ a: LINES, b: LINES.replaceAll("\n", "b\n") });
  const run = await runScripts(world, "mv a a2; sed -i s/8/run/ b");
  await asUser(world, "sed -i s/1/mine/ a; mv b b2");
  assert.deepEqual(await applied(world, run), ["renamed a2", "changed b2"]);
  assert.match(await asUser(world, "ls; cat a2 b2"), /^a2\nb2\nmine\n.*\nrunb$/s);
});

for (const setUp of [
  "echo '* text=auto' > .gitattributes",
  "git config core.autocrlf input",
  "git config core.autocrlf true",
  "echo '* text eol=crlf' > .gitattributes",
  "true",
])
  scenario(`with \`${setUp}\`, lines keep the endings that the user gave them`, async (world) => {
    await asUser(world, `git init -q -b main; ${setUp}`);
    const files = { dos: "1\r\n2\r\n3\r\n", unix: "1\n2\n3\n", mixed: "1\r\n2\n3\r\n4\n", untouched: "1\r\n" };
    world.commit(files);
    const run = await runScripts(world, "sed -i s/3/run/ dos unix mixed; printf 'new\\r\\n' > new");
    assert.deepEqual(await applied(world, run), ["changed dos", "changed mixed", "added new", "changed unix"]);
    for (const name of ["dos", "unix", "untouched"])
      assert.equal(world.read(name), files[name].replace("3", "run"), name);
    assert.match(world.read("mixed"), /^1\r\n2\nrun\r?\n4\n$/);
    assert.equal(world.read("new"), "new\r\n");
  });

scenario("a command that changes files never takes `last` for a run from elsewhere", async (world) => {
  world.commit();
  const run = await runScripts(world, "touch made");
  await asUser(world, "git init -q ~/other; mkdir ~/plain");
  for (const cwd of ["other", "plain"].map((name) => join(world.root, name)))
    for (const command of [["apply"], ["apply", "--undo"], ["rm", "--force"], ["archive"], ["resume"]])
      assert.match(await refusal(world, [...command, "last"], { cwd }), /no run|No run/, command.join(" "));
  assert.deepEqual([world.exists("made"), await applied(world, run)], [false, ["added made"]]);
});

scenario("an edit to a copied .env is named by diff, apply and rm, and a fork names what it lacks", async (world) => {
  world.commit({ ".gitignore": ".env\nbuild\n" });
  world.write(".env", "A=1\n");
  const run = await runScripts(world, "echo B=2 >> .env; mkdir build; touch build/out made");
  for (const command of ["diff", "apply", "rm"])
    assert.match((await world.cli([command, run.id])).stderr, /edited ignored files.*: \.env\./, command);
  assert.equal(world.read(".env"), "A=1\n");
  const { stdout, stderr } = await world.cli(["fork", run.id]);
  assert.match(stdout + stderr, /\.env, build/);
  world.write(".env", world.read(join(run.directory, ".env")));
  await world.ok(["rm", run.id]);
});

for (const [how, take] of Object.entries({
  squashed: (branch) => `git merge -q --squash ${branch}; git commit -qm Squashed`,
  "cherry-picked": (branch) => `git commit -q --allow-empty -m Moved; git cherry-pick HEAD..${branch}`,
}))
  scenario(`work that was ${how} and then edited counts as merged`, async (world) => {
    world.commit({ a: LINES });
    const run = await runScripts(world, ["sed -i s/8/run/ a", "echo b > b"]);
    await asUser(world, `${take(`fabro/run/${run.id}`)}; sed -i s/run/better/ a; git rm -q b; git commit -qam Better`);
    await world.ok(["rm", run.id]);
  });

scenario("with the workspace gone diff reads the branch, and with both gone it says so", async (world) => {
  world.commit();
  const run = await runScripts(world, "echo b > b");
  rmSync(join(run.directory, ".."), { recursive: true });
  assert.deepEqual(await inDiff(world, run), ["b"]);
  await asUser(world, `git branch -qD fabro/run/${run.id}; git update-ref -d refs/fabro/checkpoints/${run.id}`);
  for (const command of ["diff", "apply"])
    assert.match(await refusal(world, [command, run.id]), /have both been deleted/);
});

scenario("lines that a filter hides from git stay in the user's file", async (world) => {
  await asUser(world, "git init -q -b main; git config filter.strip.clean 'sed /^output/d'");
  world.commit({ ".gitattributes": "book filter=strip\n", book: `output\n${LINES}` });
  const run = await runScripts(world, "sed -i s/8/run/ book");
  assert.deepEqual(
    [await applied(world, run), world.read("book")],
    [["changed book"], `output\n${LINES.replace("8", "run")}`],
  );
});

scenario("conflict markers that the run left are named", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(world, "git checkout -qb side; echo side > a; git commit -qam Side; git checkout -q main");
  const run = await runScripts(world, ["echo run > a", "git merge side || true"]);
  assert.match((await world.cli(["diff", run.id])).stderr, /left conflict markers in a\./);
});

scenario("what a build writes in node_modules does not hold rm back", async (world) => {
  world.commit({ ".gitignore": "node_modules\n" });
  world.write("node_modules/.prisma/client/index.js", "old\n");
  const run = await runScripts(
    world,
    "echo new > node_modules/.prisma/client/index.js; mkdir node_modules/.astro; touch node_modules/.astro/data",
  );
  await world.ok(["rm", run.id]);
});
