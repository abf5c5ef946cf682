// What an undo restores, in the kinds of repository that people have.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { asUser, inDiff } from "../support/repository.ts";
import { needs } from "../support/terminal.ts";
import { FILES, startAgent } from "../support/undo.ts";
import { BIN, scenario } from "../support/world.ts";

const GIT_STATE =
  "find . -name .git -prune -o -type d -printf '%p %m\\n' | sort; git for-each-ref; cat .git/HEAD; git rev-parse HEAD; git ls-files --stage; git stash list; git status --porcelain; ls .git | grep -E 'MERGE_HEAD|rebase' || true";

/** Runs each command as a step, undoes it, and expects everything to be as it was. */
async function assertUndoable(agent, commands) {
  for (const command of commands) {
    const before = [agent.files(), agent.sh(GIT_STATE)];
    await agent.shell(command);
    const { step } = (await agent.steps()).at(-1);
    const { not_restored } = await agent.undo({ from_step: step, text: "no" });
    assert.deepEqual([agent.files(), agent.sh(GIT_STATE), not_restored], [...before, []], command);
    await agent.next();
  }
}

scenario("files come back byte for byte, whatever their line endings, names, kinds and permissions", async (world) => {
  world.commit({
    ...FILES,
    ".gitattributes": "*.bat text eol=crlf\n*.txt text=auto\n*.id ident\n",
    "run.bat": "one\r\ntwo\r\n",
    "version.id": "$Id$\n",
    "naïve [1] *.js": "odd\n",
    constructor: "a name that objects have\n",
  });
  world.git("config", "core.autocrlf", "input");
  world.write("uncommitted.md", "not committed\n");
  const agent = await startAgent(world);
  await agent.shell(
    "printf 'a\\r\\nb\\n' > mixed.txt; printf '\\0\\377' > data.bin; ln -s api.js link; echo k > key; chmod 600 key; mkdir -p empty/inner private; touch private/a; chmod 700 private empty",
  );
  await assertUndoable(agent, [
    "rm mixed.txt run.bat version.id data.bin link key uncommitted.md constructor naïve*",
    "sed -i 's/\\r//' run.bat mixed.txt",
    "chmod 644 key; chmod 640 api.js; chmod +x README.md",
    "rm -r empty private; mkdir -p made/deep",
    "touch empty/inner/new; chmod 755 private; echo x >> lib/util.js; chmod 500 lib",
    "rm -r lib; echo file > lib; rm api.js; mkdir api.js; echo inner > api.js/index.js",
    "mv lib moved; ln -s moved lib; rm link; echo plain > link",
    "git init -q nested; echo inner > nested/file; rm -rf nested/.git; mkdir -p a/b/c; touch a/b/c/empty",
    "find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +",
  ]);
  await agent.finish();
});

scenario("the agent's commits, branches, stashes, staging and unfinished merges are undone", async (world) => {
  world.commit(FILES);
  await asUser(world, "git switch -qc other; echo theirs > README.md; git commit -qam theirs; git switch -q main");
  const agent = await startAgent(world);
  await agent.shell(
    "echo ours > README.md; git commit -qam kept; echo staged > staged.txt; git add staged.txt; echo loose >> api.js",
  );
  await assertUndoable(agent, [
    "git add -A; git commit -qm bad; git tag v1",
    "git commit -q --amend -m reworded",
    "git switch -qc feature; git stash -q",
    "git reset -q --hard HEAD~1; git clean -fdq; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git commit -qam wip; git merge other || true",
    "git commit -qam wip; git rebase other || true",
  ]);
  await agent.shell("git commit -qam wip; git merge other || true");
  await assertUndoable(agent, ["git merge --abort", "git checkout --theirs README.md; git commit -qam merged"]);
  await agent.undo({ from_step: 2, text: "no merge" });
  await agent.next();
  await agent.finish();
  assert.deepEqual(await inDiff(world, agent.run), ["README.md", "api.js", "staged.txt"]);
});

scenario(
  "a merge from main on top of the agent's commit survives, and the receipt says that the commit stays",
  async (world) => {
    world.commit(FILES);
    const agent = await startAgent(world);
    await agent.shell("echo bad > bad.txt; git add -A; git commit -qm bad");
    await agent.snapshotted();
    await asUser(world, "echo newer > lib/util.js; git commit -qam newer");
    agent.sh(`git pull -q --no-rebase --no-edit "${world.project}" main`);
    const head = agent.sh("git rev-parse HEAD");

    assert.match(await world.ok(["undo", "last"]), /bad\.txt\nThe steps' commits stay/);
    assert.deepEqual(
      [agent.exists("bad.txt"), agent.read("lib/util.js"), agent.sh("git rev-parse HEAD")],
      [false, "newer\n", head],
    );
  },
);

scenario("edits and commits in a submodule are undone", async (world) => {
  world.commit(FILES);
  await asUser(
    world,
    "git init -q ../sub; (cd ../sub; echo s > s.txt; git add .; git commit -qm s); git -c protocol.file.allow=always submodule add -q ../sub vendor/sub; git commit -qm sub",
  );
  const agent = await startAgent(world);
  await assertUndoable(agent, [
    "cd vendor/sub; echo more >> s.txt; echo n > n.txt",
    "cd vendor/sub; git rm -q s.txt; git commit -qm gone",
  ]);
});

scenario("no file is deleted or replaced that no snapshot holds, and each such file is named", async (world) => {
  const agent = await startAgent(world);
  await agent.shell("mkdir dist; echo precious > dist/results; head -c 40M /dev/zero > big-old.bin");
  await agent.shell("rm .gitignore");
  await agent.shell("head -c 40M /dev/zero > big-new.bin; rm big-old.bin");
  await agent.shell("echo out/ > lib/.gitignore; mkdir lib/out; echo built > lib/out/x");
  await agent.call("write_file", { file_path: "lib/out/y", content: "y" });
  const untouched = statSync(join(agent.directory, "api.js")).mtimeMs;

  const { files, not_restored } = await agent.undo({ from_step: 2 });
  assert.deepEqual(files, [".gitignore", "lib/.gitignore"]);
  assert.deepEqual(not_restored, ["big-new.bin", "big-old.bin", "lib/out/"]);
  assert.deepEqual(
    [agent.read("dist/results"), agent.exists("big-new.bin"), agent.exists("lib/out/x")],
    ["precious\n", true, true],
  );
  assert.equal(statSync(join(agent.directory, "api.js")).mtimeMs, untouched);

  await agent.run.steer("go on");
  await agent.next();
  await agent.call("write_file", { file_path: "dist/config", content: "ignored" });
  assert.deepEqual((await agent.undo({ from_step: 6 })).not_restored, ["dist/config"]);
  assert.ok(Number(agent.sh("du -sm ../.fabro-git | cut -f1")) < 5, "large files are not stored");
});

scenario("a run that starts in a new subdirectory keeps that directory", async (world) => {
  world.commit(FILES);
  await world.sh("mkdir fresh");
  await world.ok(["exec", "-d", "Work"], { cwd: join(world.project, "fresh") });
  (await world.model.next()).shell("echo x > x.txt");
  await world.model.next();
  assert.deepEqual((await world.json(["undo", "last", "again please"])).files, ["fresh/x.txt"]);
  (await world.model.next()).shell("pwd");
  assert.match((await world.model.next()).toolResults.at(-1).content, /fresh$/);
});

scenario(
  "after any steps, an undo from any of them gives the files and the repository as they were then",
  async (world) => {
    const agent = await startAgent(world);
    const path = fc.constantFrom("a", "a/b", "a/b/c", "lib", "lib/util.js", "api.js", "x y");
    const command = fc.oneof(
      fc.tuple(path, fc.nat(3)).map(([to, text]) => `mkdir -p "$(dirname '${to}')"; echo ${text} >> '${to}'`),
      fc
        .tuple(fc.constantFrom("mv", "cp -a", "ln -s"), path, path)
        .map(([verb, from, to]) => `${verb} '${from}' '${to}'`),
      fc.tuple(fc.constantFrom("rm -r", "chmod 700", "chmod 755"), path).map(([verb, to]) => `${verb} '${to}'`),
      fc.constantFrom("git add -A", "git commit -qam c", "git stash -u", "git stash pop", "git reset --hard"),
    );
    for (const [commands, back] of fc.sample(fc.tuple(fc.array(command, { minLength: 3, maxLength: 7 }), fc.nat()), {
      seed: 18,
      numRuns: 12,
    })) {
      const states = [];
      for (const each of commands) {
        states.push([agent.files(), agent.sh(GIT_STATE)]);
        await agent.shell(`{ ${each}; } >/dev/null 2>&1; echo ${performance.now()}`);
      }
      const at = back % commands.length;
      await agent.undo({ from_step: (await agent.steps()).at(at - commands.length).step, text: "no" });
      assert.deepEqual([agent.files(), agent.sh(GIT_STATE)], states[at], `${commands.join("\n")}\nfrom ${at}`);
      await agent.next();
    }
  },
  { timeout: 120_000 },
);

scenario(
  "steps are undone in a sandbox",
  async (world) => {
    const agent = await startAgent(world, { args: ["--sandbox", "bubblewrap"] });
    await assertUndoable(agent, ["rm -r lib; echo bad > bad.txt; git add -A; git commit -qm bad"]);
    await agent.finish();
  },
  needs("bwrap"),
);

scenario("steps are undone behind a launcher", async (world) => {
  world.settings(`[launchers.far]\ncommand = ${JSON.stringify([process.execPath, BIN, "worker"])}`);
  const agent = await startAgent(world, { args: ["--on", "far"] });
  await assertUndoable(agent, ["rm -r lib; mkdir new; echo bad > bad.txt; git add -A; git commit -qm bad"]);
  await agent.finish();
});
