// Whatever a run does to its history, its work is what it changed itself: no more, and no less.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { applied, asUser, inDiff, runAround, runScripts } from "../support/repository.ts";
import { scenario } from "../support/world.ts";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n";

/** Forks a run at its end, and finishes the fork. */
async function forkOf(world, run) {
  const { new_run_id } = await world.json(["fork", run.id]);
  await world.ok(["resume", new_run_id]);
  return { id: new_run_id };
}

for (const script of [
  "git checkout -qb fix main",
  "git checkout -q main",
  "git checkout -q --detach main",
  "git reset -q --hard main",
  "git reset -q main; git stash -qu",
  "git reset -q main; git clean -qfd; git checkout -q .",
  "git checkout -qb fix main; git commit -q --allow-empty -m Own",
  "echo thesis.md >> .git/info/exclude; git rm -q --cached thesis.md",
  "echo thesis.md >> .gitignore; git rm -q --cached thesis.md; git commit -qam Untrack",
  "echo thesis.md >> .gitignore; git rm -q --cached thesis.md; git clean -qfdx",
  "git checkout -q main; rm -rf .git",
  "git revert --no-edit HEAD",
  "git restore --source=main .",
  "git reset -q main; git stash -q; sed -i s/8/run/ edited",
  "git checkout -q main -- edited gone; git commit -qm 'Drop what is unrelated'",
  "git commit -q --allow-empty -m Own; git rebase -q --onto main HEAD~1",
  "rm -rf .git; git init -q; git add .; git -c user.name=A -c user.email=a@example.invalid commit -qm Fresh",
  "git checkout -q main; git commit -q --amend -m Reworded",
  "git checkout -q main; git checkout -q --orphan fresh; git commit -qm Fresh",
  "git reset -q --soft main; git commit -qm Squashed",
])
  scenario(`the user's uncommitted files survive \`${script}\``, async (world) => {
    world.commit({ edited: LINES, gone: "gone\n", ".gitignore": "" });
    await asUser(world, "echo 'My thesis' > thesis.md; sed -i s/1/mine/ edited; rm gone");
    const run = await runScripts(world, [script, "sed -i s/8/run/ edited; echo fix > fix"]);
    const expected = [...(script.includes(".gitignore") ? ["changed .gitignore"] : []), "changed edited", "added fix"];
    assert.deepEqual(await applied(world, run), expected);
    await world.ok(["rm", run.id, ...(script.includes("stash") ? ["--force"] : [])]);
    assert.deepEqual(
      [world.read("thesis.md"), world.read("edited"), world.exists("gone")],
      ["My thesis\n", LINES.replace("1", "mine").replace("8", "run"), false],
    );
  });

for (const script of [
  "git merge -q main",
  "git rebase -q main",
  "git merge -q --no-commit --no-ff main",
  "git merge -q --squash main; git commit -qm Squashed",
  "git cherry-pick main",
])
  scenario(`after \`${script}\`, the user's commits are neither the run's work nor in its way`, async (world) => {
    world.commit({ theirs: "v1\n", shared: LINES });
    world.write("loose", "loose\n");
    const commit = (version) =>
      asUser(world, `echo ${version} > theirs; sed -i '1s/.*/${version}/' shared; git commit -qam ${version}`);
    const run = await runAround(
      world,
      "sed -i s/8/run/ shared",
      () => commit("v2"),
      `${script}; cat theirs; echo own > own`,
    );
    assert.match(run.outputs()[2], /^v2$/m);
    await commit("v3");
    assert.deepEqual(await inDiff(world, run), ["own", "shared"]);
    assert.deepEqual(await applied(world, run), ["added own", "changed shared"]);
    assert.deepEqual(
      [world.read("theirs"), world.read("shared")],
      ["v3\n", LINES.replace("1", "v3").replace("8", "run")],
    );
  });

scenario("a line that the run squashed in from main and then changed is the run's work", async (world) => {
  world.commit({ a: LINES });
  const meanwhile = () =>
    asUser(world, "sed -i s/1/mine/ a; git commit -qam One; sed -i s/mine/mine2/ a; git commit -qam Two");
  const squash = "git merge -q --squash main; git commit -qm Squashed; sed -i s/mine2/run/ a";
  assert.deepEqual(await applied(world, await runAround(world, "true", meanwhile, squash)), ["changed a"]);
  assert.equal(world.read("a"), LINES.replace("1", "run"));
});

const COMMIT_FIX = "sed -i s/1/fix/ a; echo new > new; git add .; git commit -qm Fix";
for (const [what, before, meanwhile, after, expected] of [
  ["made first", "sed -i s/1/fix/ a", `${COMMIT_FIX}; git revert --no-edit HEAD`, "true", ["changed a"]],
  [
    "brought back",
    "true",
    `${COMMIT_FIX}; git revert --no-edit HEAD`,
    "git cherry-pick main~1",
    ["changed a", "added new"],
  ],
  [
    "took out again",
    "true",
    COMMIT_FIX,
    "git merge -q --squash main; git commit -qm S; git rm -q new",
    ["deleted new"],
  ],
])
  scenario(`a change of the user's that the run ${what} is the run's work`, async (world) => {
    world.commit({ a: LINES });
    assert.deepEqual(
      await applied(world, await runAround(world, before, () => asUser(world, meanwhile), after)),
      expected,
    );
  });

scenario("a commit that the run picked over the user's uncommitted line is not in the way", async (world) => {
  world.commit({ a: LINES });
  await asUser(world, "sed -i s/1/draft/ a");
  const commit = (word) => asUser(world, `sed -i '1s/.*/${word}/' a; git commit -qam ${word}`);
  const run = await runAround(world, "true", () => commit("final"), "git cherry-pick -X theirs main; touch own");
  await commit("third");
  assert.deepEqual(await applied(world, run), ["added own"]);
});

scenario("what the run squashed in from a branch that the user is not on is applied", async (world) => {
  world.commit({ a: LINES });
  await asUser(world, "git checkout -qb topic; sed -i s/1/topic/ a; git commit -qam Topic; git checkout -q main");
  assert.deepEqual(await applied(world, await runScripts(world, "git merge -q --squash topic")), ["changed a"]);
});

for (const script of [
  "git fetch -q --depth=1 origin; git reset -q --hard origin/main",
  "git fetch -q --depth=1 origin main; git reset -q --hard FETCH_HEAD",
  "git pull -q file://$HOME/other main",
])
  scenario(`what \`${script}\` brings is not the run's work`, async (world) => {
    world.commit({ a: "a\n" });
    const commit = (name) => `echo ${name} > ${name}; git add .; git commit -qm ${name}`;
    await asUser(
      world,
      `git clone -q . ~/other; git remote add origin file://$HOME/other; cd ~/other; ${commit("one")}; ${commit("two")}`,
    );
    const run = await runScripts(world, [
      `${script}; echo own > own`,
      "git fetch -q . main; echo more > more; git add .; git commit -qm More; git push -q origin HEAD:refs/heads/fix; git fetch -q origin",
    ]);
    assert.deepEqual(await applied(world, run), ["added more", "added own"]);
    await asUser(world, `fabro rm ${run.id}; git fsck`);
  });

scenario("a push is refused while it would publish the user's uncommitted files", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(world, "git init -q --bare ~/origin.git; git remote add origin ~/origin.git; echo private > diary");
  const run = await runScripts(world, [
    "echo b > b",
    "git push -q origin HEAD:refused 2> ~/refusal || true; FABRO_PUSH_UNCOMMITTED=1 git push -q origin HEAD:meant",
    "tip=$(git rev-parse HEAD); git reset -q --soft main; git commit -qm All; git push -q origin HEAD:squashed || true; git reset -q $tip",
    "git push -q origin :meant; $(grep -o 'git rebase.*' ~/refusal) -q; git push -q origin HEAD:own",
  ]);
  assert.match(world.read("../refusal"), /holds files that the user had not committed/);
  assert.equal(await asUser(world, "cd ~/origin.git; git branch; git ls-tree --name-only own"), "  own\na\nb");
  assert.deepEqual([await applied(world, run), world.read("diary")], [["added b"], "private\n"]);
});

scenario("of the uncommitted files under .fabro, only workflows and their settings may be pushed", async (world) => {
  world.commit({ a: "a\n" });
  await asUser(world, "git init -q --bare ~/origin.git; git remote add origin ~/origin.git");
  for (const path of ["project.toml", "workflows/new/prompt.md", "rules.md", "skills/own/SKILL.md"])
    world.write(`.fabro/${path}`, "# Draft\n");
  await runScripts(world, ["git push -q origin HEAD:refused 2> ~/refusal || true"]);
  assert.match(world.read("../refusal"), /not committed: \.fabro\/rules\.md, \.fabro\/skills\/own\/SKILL\.md\n/);
});

for (const script of ["git reset -q --soft main; git commit -qm Squashed", "git reset -q main"])
  scenario(`\`${script}\` does not undo what is new on main`, async (world) => {
    world.commit({ a: LINES });
    world.write("loose", "loose\n");
    const meanwhile =
      "sed -i s/1/mine/ a; git add .; git commit -qm One; echo new > new; git add .; git commit -qm Two";
    const run = await runAround(world, "sed -i s/8/run/ a", () => asUser(world, meanwhile), script);
    assert.deepEqual(await applied(world, run), ["changed a"]);
    assert.equal(world.read("a"), LINES.replace("1", "mine").replace("8", "run"));
  });

scenario("a file that the run took from main and then deleted is deleted", async (world) => {
  world.commit({ a: LINES });
  const meanwhile = () => asUser(world, "touch kept; echo new > new; git add .; git commit -qm New");
  const run = await runAround(world, "true", meanwhile, "git merge -q main; rm new");
  assert.deepEqual(await applied(world, run), ["deleted new"]);
});

scenario("what a later stage ignores leaves the diff, unless the run added it by force", async (world) => {
  world.commit();
  const run = await runScripts(world, [
    "mkdir -p node_modules/m; echo m > node_modules/m/index.js",
    "printf 'node_modules\\n*.log\\n' > .gitignore; echo kept > kept.log; git add -f kept.log",
    "true",
  ]);
  assert.deepEqual(await inDiff(world, run), [".gitignore", "kept.log"]);
  assert.equal(world.git("ls-tree", "--name-only", `fabro/run/${run.id}`), ".gitignore\nkept.log");
});

const TIDY = "rm old; sed -i /debug/d code; echo new > new";
for (const [checkout, scripts] of [
  ["committed", [`${TIDY}; git add -A; git commit -q --amend --no-edit`]],
  ["committed", [TIDY, "git reset -q --soft main; git commit -qm Squashed"]],
  ["committed", [TIDY, "git rebase -q --force-rebase main"]],
  ["uncommitted", [`${TIDY}; git add -A; git commit -q --amend --no-edit`]],
  ["uncommitted", [TIDY, "git reset -q main; git add code; git commit -qm One; git add -A; git commit -qm Two"]],
])
  scenario(
    `what the run took out of ${checkout} files stays out after \`${scripts.at(-1).replace(TIDY, "...")}\``,
    async (world) => {
      world.commit({ code: LINES });
      await asUser(
        world,
        "git checkout -qb topic; echo old > old; echo kept > kept; printf 'debug\\ndebug\\nfix\\n' >> code",
      );
      if (checkout === "committed") world.commit();
      const run = await runScripts(world, scripts);
      const expected = ["code", "new", "old"];
      assert.deepEqual(await inDiff(world, await forkOf(world, run)), expected);
      assert.deepEqual(await applied(world, run), ["changed code", "added new", "deleted old"]);
      assert.equal(world.read("code"), `${LINES}fix\n`);
    },
  );

scenario("a file of the run's that resembles one of the user's is a conflict", async (world) => {
  world.commit();
  world.write("notes", `${LINES}mine\n`);
  const run = await runScripts(world, "git checkout -qb fix main; seq 8 > notes; echo run >> notes");
  const { stderr } = await world.cli(["apply", run.id]);
  assert.match(stderr, /no longer have your uncommitted changes to notes.*Conflicts: notes/s);
  assert.equal(world.read("notes"), `${LINES}mine\n`);
});

scenario("an untracked file that the run ignores survives a fork, and the loss of the workspace", async (world) => {
  world.commit({ settings: "committed\n" });
  world.write("thesis.md", "My thesis\n");
  const run = await runScripts(
    world,
    "printf 'thesis.md\\nsettings\\n' > .gitignore; git rm -q --cached thesis.md settings",
  );
  assert.deepEqual(await inDiff(world, await forkOf(world, run)), [".gitignore"]);
  rmSync(run.directory, { recursive: true });
  assert.deepEqual(await applied(world, run), ["added .gitignore"]);
});

scenario(
  "files that the run added itself stay when they are ignored, also in a fork, and the others are named",
  async (world) => {
    world.commit();
    world.git("config", "--global", "core.splitIndex", "true");
    const run = await runScripts(world, [
      "echo 1 | tee added.log loose.log; git add added.log",
      "echo '*.log' > .gitignore; echo 2 > forced.log; git add -f forced.log; echo scratch | tee scratch >> .git/info/exclude",
    ]);
    const expected = [".gitignore", "added.log", "forced.log"];
    assert.deepEqual([await inDiff(world, run), await inDiff(world, await forkOf(world, run))], [expected, expected]);
    assert.match((await world.cli(["diff", run.id])).stderr, /now ignores these files.*: loose.log\n/);
  },
);

for (const [what, branch, expected] of [
  ["a colleague's commit that it merged is not", "main", ["b"]],
  ["so is a commit on top of its own", "fix", ["b", "colleague"]],
])
  scenario(`what the run pushed and pulled back is its work in every listing, and ${what}`, async (world) => {
    world.commit({ a: "a\n" });
    await asUser(world, "git init -q --bare ~/origin.git; git remote add origin ~/origin.git; git push -q origin main");
    const colleague = `git clone -qb ${branch} ~/origin.git ~/other; cd ~/other; echo c > colleague; git add .
      git -c user.name=C -c user.email=c@example.invalid commit -qm C; git push -q`;
    const run = await runScripts(
      world,
      `echo b > b; git add b; git commit -qm B; git push -q origin HEAD:fix; (${colleague}); git pull -q --rebase origin ${branch}`,
    );
    assert.deepEqual([await inDiff(world, run), await inDiff(world, await forkOf(world, run))], [expected, expected]);
    assert.equal((await run.summary()).files_changed, expected.length);
  });
