// A run and a user do random things at the same time. `FABRO_TEST_SEEDS=200` tries more of them.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import fc from "fast-check";
import { asUser, filesBelow, stages, userState } from "../support/repository.ts";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const SEEDS = Number(process.env.FABRO_TEST_SEEDS ?? 6);
const ROUNDS = 3;
const PATHS = ["a", "b", "dir/c", "dir/d", "thesis.md", "staged", "new", "dir/new"];

/** FILE stands for a random path, and MARK for a word that occurs nowhere else. */
const BY_THE_RUN = [
  "echo run-MARK >> FILE",
  "echo run-MARK >> FILE",
  "echo run-MARK > own-MARK",
  "echo run-MARK > own-MARK",
  "git checkout main -- FILE",
  "git revert --no-edit $(git log -1 --format=%H --grep=uncommitted) || git revert --abort",
  "git add -A",
  "git add -A; git commit -qm MARK",
  "git commit -qam MARK",
  "git commit -q --amend -m MARK",
  "git stash -u",
  "git stash pop",
  "git stash clear",
  "git checkout main",
  "git checkout -f -b run-MARK main",
  "git checkout --detach HEAD~1",
  "git checkout -",
  "git reset --hard main",
  "git reset --hard HEAD~1",
  "git reset --soft HEAD~1",
  "git reset main",
  "git clean -fdx",
  "git merge main || git merge --abort",
  "git rebase main || git rebase --abort",
  "git branch -f main HEAD",
  "git branch -D main",
  "git tag MARK",
  "git config user.email MARK@example.invalid",
  "git config core.hooksPath /nowhere",
  "git worktree add ../MARK",
  "git worktree prune",
  "git reflog expire --expire=now --all; git gc --prune=now",
  "echo FILE >> .gitignore; git rm --cached FILE",
  "touch .git/index.lock",
  "rm -rf .git",
];
/** These take lines out of FILE on purpose. */
const ON_PURPOSE = ["rm FILE", "git rm -f FILE", "echo run-MARK > FILE"];
const BY_THE_USER = [
  "mkdir -p dir; touch FILE; { echo user-MARK; cat FILE; } > ~/edit; cat ~/edit > FILE",
  "echo user-MARK > mine-MARK",
  "git add -A",
  "git commit -qam MARK",
  "git add -A; git commit -qm MARK",
  "git commit -q --amend -m MARK",
  "git stash -q",
  "git stash pop -q",
  "git reflog expire --expire=now --all; git gc -q --prune=now",
  "git checkout -qb user-MARK",
  "rm FILE",
];

const steps = (commands, maxLength) =>
  fc.array(fc.record({ command: fc.constantFrom(...commands), path: fc.constantFrom(...PATHS) }), {
    minLength: 1,
    maxLength,
    size: "max",
  });
const round = fc.record({ run: steps([...BY_THE_RUN, ...ON_PURPOSE], 6), user: steps(BY_THE_USER, 3) });

for (let seed = 1; seed <= SEEDS; seed++)
  scenario(`random git commands and edits cost the user nothing: seed ${seed}`, async (world, t) => {
    const rounds = fc.sample(fc.noBias(round), { seed, numRuns: ROUNDS });
    let marks = 0;
    const scriptOf = (list) =>
      list
        .map(
          ({ command, path }) => `{ ${command.replaceAll("FILE", path).replaceAll("MARK", `m${++marks}`)}; } || true`,
        )
        .join("\n");
    const scripts = rounds.map(({ run, user }) => ({ run: scriptOf(run), user: scriptOf(user) }));
    const story = scripts.map(({ run, user }) => `The user:\n${user}\nThe run:\n${run}`).join("\n");

    const text = (name) => [1, 2, 3, 4, 5, 6].map((line) => `${name} ${line}\n`).join("");
    world.commit({
      ".gitignore": ".env\n",
      ...Object.fromEntries(PATHS.slice(0, 4).map((path) => [path, text(path)])),
    });
    await asUser(
      world,
      `git commit -q --allow-empty -m Second; echo user-stashed >> b; git stash -q; sed -i 1iuser-edit a; echo user-env > .env
      printf 'user-thesis\n${text("thesis")}' > thesis.md; echo user-staged > staged; git add staged`,
    );
    const source = workflow(stages(...scripts.flatMap(({ run }, at) => [heldUntil(`go${at}`), run])));
    const run = await world.startFile(world.write("../flow.fabro", source));
    await run.stage("command.started", "s1@1");
    for (const [at, { user }] of scripts.entries()) {
      await asUser(world, user);
      const before = userState(world);
      world.release(`go${at}`);
      await (at + 1 < ROUNDS ? run.stage("command.started", `s${2 * at + 3}@1`) : run.succeeded());
      assert.deepEqual(userState(world), before, story);
    }

    const files = filesBelow(world.project);
    const contents = Object.keys(files).map((path) => [path, world.read(path)]);
    const { directory } = (await run.summary()).workspace;
    const made = readdirSync(directory).filter((name) => name.startsWith("own-"));
    const { code, stderr } = await world.cli(["apply", run.id]);
    if (code === 0)
      assert.deepEqual(
        made.filter((name) => !world.exists(name)),
        [],
        story,
      );
    if (code !== 0) {
      assert.match(stderr, /nothing was applied. Conflicts:/, story);
      assert.deepEqual(filesBelow(world.project), files, story);
    }
    t.diagnostic(code === 0 ? "applied" : "refused for a conflict");
    await world.ok(["rm", run.id, "--force"]);
    await asUser(world, "git reflog expire --expire=now --all; git gc -q --prune=now; git fsck");

    const deliberate = rounds.flatMap(({ run }) =>
      run.filter(({ command }) => ON_PURPOSE.includes(command)).map(({ path }) => path),
    );
    const history = world.git("log", "--all", "--format=%H").split("\n");
    for (const [path, bytes] of contents) {
      const now = world.exists(path) ? world.read(path) : undefined;
      if (now === bytes) continue;
      const versions = await world.sh("git cat-file --batch", {
        input: history.map((commit) => `${commit}:${path}\n`).join(""),
      });
      assert.ok(versions.stdout.includes(` blob ${bytes.length}\n${bytes}`), `${path} cannot be had back\n${story}`);
      // A run may revert what the user has committed. With its repository gone, a checkout of an older commit looks the same.
      const committed = /git revert|rm -rf \.git/.test(story) ? (await world.sh(`git show HEAD:${path}`)).stdout : "";
      for (const line of deliberate.includes(path) ? [] : (bytes.match(/^user-.*\n/gm) ?? []))
        assert.ok(now?.includes(line) || committed.includes(line), `${path} lost ${line}\n${story}`);
    }
  });
