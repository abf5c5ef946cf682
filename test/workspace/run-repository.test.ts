// Nothing that a run does with git changes the user's repository, and nothing that the user does breaks the run.
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { asUser, refusal, runAround, runScripts, stages, userState } from "../support/repository.ts";
import { heldUntil, scenario, workflow } from "../support/world.ts";

scenario("the run's stash, settings, branches, hooks and objects are its own", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(
    world,
    "git config user.email me@example.invalid; echo mine > a; git stash -q; git tag v1; git branch old",
  );
  const before = userState(world);
  const run = await runScripts(world, [
    "git stash; git stash pop 2>&1 || echo no stash; git stash clear; cat a",
    "git config user.email x; git tag -d v1; git branch -D old; echo exit 1 > .git/hooks/pre-push",
    "git checkout -q main; echo b > b; git add b; git commit -qm 'On main'; git reflog expire --expire=now --all; git gc -q --prune=now",
  ]);
  assert.match(run.outputs()[0], /no stash\na\n$/);
  assert.deepEqual(userState(world), before);
  assert.equal(world.git("worktree", "list").split("\n").length, 1);
  world.git("fsck", "--strict");
  world.git("merge", "-q", `fabro/run/${run.id}`);
  assert.deepEqual([world.read("b"), world.git("log", "-1", "--format=%ae %s")], ["b\n", "x On main"]);
});

scenario(
  "each stage sees the user's branches, remotes and identity as they are, and keeps its own changes",
  async (world) => {
    world.commit({ a: "a\n" });
    await asUser(
      world,
      "git config user.name First; git branch gone; git branch taken; git config alias.hi '!echo hi'",
    );
    const run = await runAround(
      world,
      "git config user.name; git hi; git config alias.hi '!echo own'; git branch -f taken $(git commit-tree -m Own HEAD^{tree})",
      () =>
        asUser(
          world,
          `git config user.name Second; git config alias.hi '!echo new'; git remote add origin ../origin.git; git branch -qD gone
        git commit -q --allow-empty -m Later; git branch -f taken; git tag -a v2 -m Two; git pack-refs --all`,
        ),
      "git config user.name; git hi; git remote get-url origin; git describe main; git log -1 --format=%s taken; git branch --list gone",
    );
    assert.deepEqual(run.outputs(), ["First\nhi\n", "", `Second\nown\n${world.root}/origin.git\nv2\nOwn\n`]);
  },
);

scenario("an identity that the checkout's place selects holds in the run", async (world) => {
  world.write(
    "../.gitconfig",
    `[user]\nemail = home@example.invalid\n[includeIf "gitdir:${world.project}/"]\npath = work`,
  );
  world.write("../work", "[user]\nemail = work@example.invalid\n");
  world.commit();
  assert.deepEqual((await runScripts(world, "git config user.email")).outputs(), ["work@example.invalid\n"]);
});

scenario("a run outlives the user's rebase and garbage collection", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(world, "git checkout -qb topic; echo t > t; git add t; git commit -qm Topic; echo loose > loose");
  const run = await runAround(
    world,
    "echo 1 > one",
    ({ id }) =>
      asUser(
        world,
        `git checkout -q main; git commit -q --allow-empty -m Moved; git rebase -q main topic; git branch -qD fabro/run/${id}
        git for-each-ref --format='delete %(refname)' refs/fabro | git update-ref --stdin
        git reflog expire --expire=now --all; git gc -q --prune=now`,
      ),
    "git fsck --no-dangling; git show HEAD~1:loose HEAD~2:t; echo 2 > two",
  );
  assert.equal(run.outputs()[2], "loose\nt\n");
  assert.deepEqual((await world.json(["apply", run.id])).files, ["one", "two"]);
  assert.equal(world.git("show", `fabro/run/${run.id}:two`), "2");
});

scenario("the locks of a killed git stop neither the checkpoint nor the next stage", async (world) => {
  world.commit({ a: "a\n" });
  const run = await runScripts(world, [
    "echo b > b; mkdir -p .git/refs/heads/fabro/run; touch .git/index.lock .git/HEAD.lock .git/config.lock .git/packed-refs.lock .git/$(git symbolic-ref HEAD).lock",
    "echo c > c; git add c; git commit -qm C; git config a.b c",
  ]);
  assert.equal(world.git("ls-tree", "--name-only", `fabro/run/${run.id}`), "a\nb\nc");
});

for (const damage of ["rm -rf .git", "rm -rf .git; git init -q", "echo garbage > .git/index", "echo '[' > .git/config"])
  scenario(`after \`${damage}\`, the work is still recorded`, async (world) => {
    world.commit({ a: "a\n" });
    world.write("mine", "mine\n");
    const run = await runScripts(world, [`echo b > b; ${damage}`, "echo c > c"]);
    assert.equal(world.git("ls-tree", "--name-only", `fabro/run/${run.id}`), "a\nb\nc\nmine");
    assert.deepEqual((await world.json(["apply", run.id])).files, ["b", "c"]);
  });

scenario("fabro runs nothing that the run's settings, hooks or attributes name", async (world) => {
  world.commit({ a: "a\n" });
  const mark = `touch ${world.root}/ran`;
  const run = await runScripts(world, [
    `git config core.fsmonitor '${mark}'; git config filter.x.clean '${mark}; cat'; git config diff.external '${mark}'
    echo '* filter=x' > .gitattributes; echo b > a
    for hook in reference-transaction post-index-change post-commit; do printf '#!/bin/sh\n${mark}' > .git/hooks/$hook; done; chmod +x .git/hooks/*`,
    "echo c > c",
  ]);
  for (const command of ["diff", "apply", "rm"]) await world.ok([command, run.id]);
  assert.deepEqual([world.read("a"), world.exists("../ran")], ["b\n", false]);
});

scenario("the user's hooks run for a commit that the run makes", async (world) => {
  world.commit();
  await asUser(world, "printf '#!/bin/sh\necho checked' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
  assert.deepEqual((await runScripts(world, "git commit -q --allow-empty -m One")).outputs(), ["checked\n"]);
});

scenario("rm keeps a branch, tag or stash with work that is nowhere else, and says how to take it", async (world) => {
  world.commit({ a: "a\n" });
  const run = await runScripts(
    world,
    `git checkout -qb side; echo side > side; git add side; git commit -qm Side; git checkout -q -
    git checkout -q --detach; echo tagged > tagged; git add tagged; git commit -qm Tagged; git tag v1; git checkout -q -
    echo stashed > a; git stash -q`,
  );
  const refused = await refusal(world, ["rm", run.id]);
  assert.match(refused, /branch side has work.*tag v1 has work.*stash@\{0\} has work/s);
  for (const [, command] of refused.matchAll(/Take it with: (.*)/g)) await asUser(world, command);
  await world.ok(["rm", run.id]);
  const [side, stash, tag] = world
    .git("for-each-ref", "--format=%(refname)")
    .split("\n")
    .filter((name) => name !== "refs/heads/main");
  assert.equal(world.git("show", `${side}:side`, `${stash}:a`, `${tag}:tagged`), "side\nstashed\ntagged");
});

scenario("the run's own commits outlive rm once their files are applied", async (world) => {
  world.commit({ a: "a\n" });
  const run = await runScripts(world, "echo b > b; git add b; git commit -qm 'A careful message'");
  await world.ok(["apply", run.id]);
  const { stdout, stderr } = await world.cli(["rm", run.id]);
  assert.match(stdout + stderr, new RegExp(`refs/fabro/kept/${run.id}`));
  assert.equal(world.git("log", "-1", "--format=%s", `refs/fabro/kept/${run.id}/run`), "A careful message");
});

scenario("a run neither moves its branch under the user nor drops their commit on it", async (world) => {
  world.commit({ a: "a\n" });
  const run = await runAround(
    world,
    "echo 1 > one",
    ({ id }) => asUser(world, `git checkout -q fabro/run/${id}; git commit -q --allow-empty -m Mine`),
    "echo 2 > two",
  );
  assert.match(run.notices("branch_not_updated")[0], /checked out/);
  assert.equal(world.git("status", "--porcelain"), "");
  assert.deepEqual((await world.json(["apply", run.id])).files, ["two"]);
  world.git("checkout", "-q", "main");
  await world.ok(["rm", run.id, "--force"]);
  assert.equal(world.git("log", "-1", "--format=%s", `fabro/run/${run.id}`), "Mine");
});

scenario("a deleted workspace is made again with its commits, and a relaunch keeps the run's stash", async (world) => {
  world.commit({ a: "a\n" });
  const source = workflow(
    stages(
      "echo b > b; echo s > a; git stash -q",
      heldUntil("go"),
      "git stash list | wc -l; test -e $HOME/again",
      "cat b",
    ),
  );
  const run = await world.startFile(world.write("../flow.fabro", source));
  await run.stage("command.started", "s2@1");
  await world.kill(await world.supervisorPid());
  await world.ok(["ps"]);
  world.release("go");
  await (await run.watch()).ended();
  assert.ok(run.outputs().includes("1\n"));
  const { directory } = (await run.summary()).workspace;
  rmSync(directory, { recursive: true });
  world.release("again");
  await world.ok(["resume", run.id, "--detach"]);
  await (await run.watch()).succeeded();
  assert.deepEqual([run.outputs().at(-1), existsSync(join(directory, ".git/HEAD"))], ["b\n", true]);
});

scenario("a dotfiles repository at ~ is not the repository of a project below it", async (world) => {
  world.write("../.ssh/id", "a key\n");
  world.write("../.config/tool/settings", "old\n");
  world.write("notes", "");
  await asUser(world, "cd ~; git init -q; git add .config; git commit -qm Dotfiles; echo new > .config/tool/extra");
  assert.equal((await (await runScripts(world, "touch made")).summary()).git, null);
  assert.ok(world.exists("made"));

  const cwd = join(world.root, ".config/tool");
  const run = await runScripts(world, "echo new > settings", [], { cwd });
  const tree = world.git("ls-tree", "-r", "--full-tree", "--name-only", `fabro/run/${run.id}`);
  assert.equal(tree, ".config/tool/extra\n.config/tool/settings");
  assert.deepEqual((await world.json(["apply", run.id], { cwd })).files, [".config/tool/settings"]);

  const atHome = await runScripts(world, "ls -A", [], { cwd: world.root });
  assert.deepEqual(atHome.outputs(), [".config\n.git\n"]);
  const key = world.git("hash-object", "../.ssh/id");
  assert.throws(() => world.git("cat-file", "-e", key));
});

scenario("untracked files stay out of a run if git is set to hide them", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(
    world,
    "git config status.showUntrackedFiles no; echo b > a; echo private > private; touch added; git add added",
  );
  const run = await runScripts(world, "ls; cat a; touch made");
  assert.deepEqual([run.outputs(), run.notices("untracked_not_copied").length], [["a\nadded\nb\n"], 1]);
  assert.deepEqual((await world.json(["apply", run.id])).files, ["made"]);
});

scenario(
  "husky's hooks run in the workspace, and hooks that lead into the user's repository lead into the run's",
  async (world) => {
    world.commit({ check: "#!/bin/sh\necho checked\n" });
    await asUser(
      world,
      "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; chmod +x check; cp check .husky/_/pre-commit; git config core.hooksPath .husky/_",
    );
    const husky = await runScripts(world, "git commit -q --allow-empty -m One");
    assert.deepEqual([husky.outputs(), husky.notices("ignored_not_copied")], [["checked\n"], []]);

    await asUser(world, 'git config core.hooksPath "$PWD/.git/hooks"; ln -s "$PWD/check" .git/hooks/pre-commit');
    const before = userState(world);
    const run = await runScripts(
      world,
      'cd "$(git rev-parse --git-path hooks)"; touch new; echo echo own >> pre-commit; cd - >/dev/null; git commit -qam One',
    );
    assert.deepEqual([run.outputs(), userState(world)], [["checked\nown\n"], before]);
  },
);

scenario("rm keeps a run that has git worktrees of its own", async (world) => {
  world.commit();
  const run = await runScripts(world, "git worktree add -q --detach ../other; echo x > ../other/x");
  assert.match(await refusal(world, ["rm", run.id]), /git worktrees of its own: .*\/other\./);
});

scenario("other programs' settings come along, and no secret in a setting is written down", async (world) => {
  world.commit();
  await asUser(
    world,
    `git config secrets.patterns BEGIN; git config hub.oauthtoken dummy-secret; git config alias.a '!curl -u me:dummy-secret'
    git config --global alias.b '!deploy dummy-secret'; git config core.sshCommand 'sshpass -p dummy-secret ssh'
    git remote add origin HTTPS://me:dummy-secret@example.invalid/a.git`,
  );
  assert.deepEqual((await runScripts(world, "git config secrets.patterns")).outputs(), ["BEGIN\n"]);
  assert.equal((await world.sh('grep -rlD skip dummy-secret "$FABRO_HOME"')).stdout, "");
});
