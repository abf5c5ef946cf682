// Remotes, credentials and the less usual kinds of repository all work from inside a run.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { startGitHub } from "../support/github.ts";
import { asUser, NEWER_GIT, refusal, runScripts, stages, userState } from "../support/repository.ts";
import { serve } from "../support/serve.ts";
import { needs } from "../support/terminal.ts";
import { heldUntil, scenario, workflow } from "../support/world.ts";

const SANDBOX = ["--sandbox", "bubblewrap"];
const PASSWORD = "dummy-password-of-the-remote";

function addOrigin(world) {
  return asUser(
    world,
    "git init -q --bare -b main ~/origin.git; git remote add origin ~/origin.git; git push -qu origin main",
  );
}

/** Serves the repositories in the world's home over HTTP, to those who know the password. */
function serveGit(world) {
  return serve(world, async (request, response) => {
    if (request.headers.authorization?.split(" ")[1] !== btoa(`me:${PASSWORD}`))
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    const [PATH_INFO, QUERY_STRING = ""] = request.url.split("?");
    const env = { ...world.env, GIT_PROJECT_ROOT: world.root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "me" };
    const backend = spawn("git", ["http-backend"], {
      env: {
        ...env,
        PATH_INFO,
        QUERY_STRING,
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers["content-type"],
      },
    });
    request.pipe(backend.stdin.on("error", () => {}));
    const answer = await buffer(backend.stdout);
    const end = answer.indexOf("\r\n\r\n");
    const headers = answer
      .subarray(0, end)
      .toString()
      .split("\r\n")
      .flatMap((line) => line.split(": "));
    response.writeHead(200, headers).end(answer.subarray(end + 4));
  });
}

scenario("a stage can push and pull, and what it pulled or pushed does not hold rm back", async (world) => {
  world.commit({ a: "a\n" });
  await addOrigin(world);
  await asUser(
    world,
    "git clone -q ~/origin.git ~/other; cd ~/other; echo theirs > theirs; git add .; git commit -qm Theirs; git push -q",
  );
  const before = userState(world);
  const run = await runScripts(world, [
    "git pull -q --no-rebase origin main; echo b > b",
    "git push -qu origin HEAD; git checkout -qb side; git commit -q --allow-empty -m Side; git push -q origin side; git checkout -q -",
  ]);
  assert.deepEqual(userState(world), before);
  assert.equal(await asUser(world, `git -C ~/origin.git show fabro/run/${run.id}:b`), "b");
  const { stdout, stderr } = await world.cli(["apply", run.id, "--json"]);
  assert.deepEqual(JSON.parse(stdout).files, ["b"]);
  assert.match(stderr, /builds on commit \w+, which your checkout does not have/);
  await world.ok(["rm", run.id]);
});

scenario(
  "a stage can push its branch and open a pull request with gh",
  async (world) => {
    world.commit();
    const github = await startGitHub(world);
    // gh finds the repository by the remote's address, so only pushes may be redirected.
    world.git("config", "--global", "--rename-section", `url.${github.remote}`, "unused.url");
    world.git("remote", "set-url", "--push", "origin", github.remote);
    world.settings('[run.env]\npass = ["GH_TOKEN"]');
    const run = await runScripts(world, [
      "touch made",
      "git push -qu origin HEAD; gh pr create --title Made --body '' --head $(git branch --show-current)",
    ]);
    assert.deepEqual(
      github.pulls.map(({ title, headRefName }) => [title, headRefName]),
      [["Made", `fabro/run/${run.id}`]],
    );
  },
  needs("gh"),
);

for (const [place, setUp] of Object.entries({
  "the remote's URL": (url) => `git remote set-url origin ${url.replace("//", `//me:${PASSWORD}@`)}/origin.git`,
  "a header": (url) => `git config http.${url}/.extraheader 'Authorization: Basic ${btoa(`me:${PASSWORD}`)}'`,
  "a header that is not Basic": (url) =>
    `git config http.${url}/.extraheader 'Authorization: Bearer ${btoa(`me:${PASSWORD}`)}'`,
  "a rewritten URL": (url) => `git config url.${url.replace("//", `//me:${PASSWORD}@`)}/.insteadOf ${url}/`,
  "a helper": () => `git config credential.helper '!f() { echo username=me; echo password=${PASSWORD}; }; f'`,
}))
  scenario(`with a password in ${place}, a stage can push, and the password is written nowhere`, async (world) => {
    world.commit({ a: "a\n" });
    await addOrigin(world);
    const url = await serveGit(world);
    await asUser(
      world,
      `git remote set-url origin ${url}/origin.git; git config github.token ${PASSWORD}; ${setUp(url)}`,
    );
    await runScripts(world, "git push -q origin HEAD:pushed");
    await asUser(world, "git -C ~/origin.git rev-parse pushed");
    const found = await world.sh(`grep -rlD skip -e ${PASSWORD} -e ${btoa(`me:${PASSWORD}`)} "$FABRO_HOME"`);
    assert.equal(found.stdout, "");
  });

for (const [where, args] of Object.entries({ outside: [], inside: SANDBOX }))
  scenario(
    `Git LFS files are read, committed and applied ${where} a sandbox`,
    async (world) => {
      await asUser(world, "git init -q -b main; git lfs install; git lfs track '*.bin'");
      world.commit({ "old.bin": "old\n" });
      const run = await runScripts(
        world,
        [
          "cat old.bin; echo one > one.bin",
          "echo two > two.bin; git add .; git commit -qm Two; rm *.bin; git checkout -q .; cat *.bin",
        ],
        args,
      );
      assert.deepEqual(run.outputs(), ["old\n", "old\none\ntwo\n"]);
      assert.match(world.git("show", `fabro/run/${run.id}:one.bin`), /^version .*\noid sha256:/);
      await world.ok(["apply", run.id]);
      assert.equal(world.read("one.bin"), "one\n");
      await asUser(world, `rm one.bin two.bin; git merge -q fabro/run/${run.id}; fabro rm ${run.id}`);
      assert.equal(await asUser(world, "cat one.bin two.bin; git lfs fsck"), "one\ntwo\nGit LFS fsck OK");
    },
    needs("git-lfs", "bwrap"),
  );

scenario(
  "a stage can push the Git LFS files of a checkpoint and of the user's own commits",
  async (world) => {
    await asUser(world, "git init -q -b main; git lfs install; git lfs track '*.bin'");
    world.commit();
    await addOrigin(world);
    await asUser(world, "git remote set-url origin file://$HOME/origin.git");
    world.commit({ "unpushed.bin": "unpushed\n" });
    await runScripts(world, ["echo new > new.bin", "git push -q origin HEAD:main"]);
    assert.equal(
      await asUser(world, "git clone -q file://$HOME/origin.git ~/other; cat ~/other/*.bin"),
      "new\nunpushed",
    );
  },
  needs("git-lfs"),
);

for (const [kind, flags, script, output] of [
  ["partial", "--filter=blob:none", "git show HEAD~1:a", "first\n"],
  ["treeless", "--filter=tree:0", "git show HEAD~1:a", "first\n"],
  ["shallow", "--depth=1", "git log --format=%s", "A commit\n"],
  ["partial and sparse", "--filter=blob:none --sparse", "ls; git status --short", "a\n"],
  ["borrowing", "--reference ~/source", "git show HEAD~1:a", "first\n"],
])
  scenario(`a ${kind} clone runs, applies and merges`, async (world) => {
    world.commit({ a: "first\n", "far/file": "far\n" });
    world.commit({ a: "second\n" });
    await asUser(
      world,
      `git config uploadpack.allowFilter true; cd ~; mv 'my project' source; git clone -q ${flags} file://$HOME/source 'my project'`,
    );
    const run = await runScripts(world, [
      `${script}; echo third > a`,
      "git commit -q --allow-empty -m Own; git checkout -q -b side",
    ]);
    assert.deepEqual([run.outputs()[0], run.notices("branch_not_updated")], [output, []]);
    assert.deepEqual((await world.json(["apply", run.id])).files, ["a"]);
    await asUser(world, `git checkout -q a; git merge -q fabro/run/${run.id}; fabro rm ${run.id}; git fsck`);
    assert.equal(world.git("show", "HEAD:a", "HEAD:far/file"), "third\nfar");
  });

scenario("a checkout that is itself a linked worktree, in a SHA-256 repository, runs and applies", async (world) => {
  await asUser(world, "git init -q -b main --object-format=sha256");
  world.commit({ a: "a\n" });
  world.git("worktree", "add", "-q", "../second");
  const cwd = join(world.root, "second");
  const run = await runScripts(world, ["echo b > a", "git commit -q --allow-empty -m Own"], [], { cwd });
  await asUser(world, `fabro apply ${run.id}; fabro rm ${run.id}`, { cwd });
  assert.deepEqual([world.read("a"), world.read("../second/a")], ["a\n", "b\n"]);
});

scenario(
  "a run in a reftable repository is relaunched, resumed and applied",
  async (world) => {
    await asUser(world, "git config --global init.defaultRefFormat reftable");
    world.commit({ a: "a\n" });
    assert.ok(world.exists(".git/reftable"));
    const source = workflow(
      stages("echo 1 > one", heldUntil("go"), "git log -1 --format=%s main; test -e $HOME/again; echo 2 > two"),
    );
    const run = await world.startFile(world.write("../flow.fabro", source));
    await run.stage("command.started", "s2@1");
    await world.kill(await world.supervisorPid());
    await world.ok(["ps"]);
    world.release("go");
    assert.equal((await (await run.watch()).ended()).event, "run.failed");
    world.git("commit", "--allow-empty", "-m", "Later");
    world.release("again");
    await world.ok(["resume", run.id, "--detach"]);
    await (await run.watch()).succeeded();
    assert.equal(run.outputs().at(-1), "Later\n");
    assert.deepEqual((await world.json(["apply", run.id])).files, ["one", "two"]);
    await world.ok(["rm", run.id]);
    assert.equal(world.git("for-each-ref", "--format=%(refname)"), "refs/heads/main");
  },
  NEWER_GIT,
);

for (const [where, args] of Object.entries({ outside: [], inside: SANDBOX }))
  scenario(
    `git-crypt files are plain in the workspace and encrypted in its commits, ${where} a sandbox`,
    async (world) => {
      await asUser(world, "git init -q -b main; git-crypt init");
      world.commit({ ".gitattributes": "*.secret filter=git-crypt diff=git-crypt\n", "a.secret": "old\n" });
      // These make the run's .git slow to write, so a checkout that did not wait for it would find no key.
      for (let index = 0; index < 3000; index++) world.write(`.git/hooks/${index}`, "");
      const run = await runScripts(
        world,
        ["cat a.secret; echo new >> a.secret", "git status --short; echo b > b.secret; git add .; git commit -qm B"],
        args,
      );
      assert.deepEqual(run.outputs(), ["old\n", ""]);
      for (const name of ["a", "b"])
        assert.match(world.git("cat-file", "blob", `fabro/run/${run.id}:${name}.secret`), /^\0GITCRYPT/);
      await world.ok(["apply", run.id]);
      assert.deepEqual([world.read("a.secret"), world.read("b.secret")], ["old\nnew\n", "b\n"]);
    },
    needs("git-crypt", "bwrap"),
  );

scenario(
  "in a sandbox, git commits, and no file of the user's can be written",
  async (world) => {
    world.commit({ a: "a\n", ".gitignore": "node_modules\n" });
    world.write("node_modules/m/index.js", "m\n");
    await asUser(world, "git config user.name Me; git config commit.gpgsign true");
    const before = userState(world);
    const run = await runScripts(
      world,
      `echo b > b; git add b; git commit -qm Inside; git log -1 --format=%an
      find .. -type f -links +1 -writable; find .. -name state.json`,
      SANDBOX,
    );
    assert.deepEqual([run.outputs(), userState(world)], [["Me\n"], before]);
    assert.equal(world.git("log", "-1", "--format=%s", `fabro/run/${run.id}`), "Inside");
    const cwd = run.directory;
    assert.match(await refusal(world, ["run", join(world.root, "flow.fabro")], { cwd }), /sandbox/);
  },
  needs("bwrap"),
);

for (const [what, script] of Object.entries({
  "a .git that names the user's repository": (world) => `rm -rf .git; echo 'gitdir: ${world.project}/.git' > .git`,
  "a .git that is a link to it": (world) => `rm -rf .git; ln -s '${world.project}/.git' .git`,
  "refs and an index that are links into it": (world) =>
    `rm -rf .git/refs .git/index .git/packed-refs; for name in refs index packed-refs config; do ln -sf '${world.project}/.git/'$name .git/$name; done`,
  "a changed script behind one of the user's filters": () =>
    "echo 'touch $HOME/ran ../../../../ran; cat' > filter.sh; echo x > a.txt",
  "a nested repository with settings": (world) =>
    `git init -q sub; cd sub; git commit -q --allow-empty -m S --author='A <a@example.invalid>' || true; cd ..; git add sub 2>/dev/null || true; git -C sub config core.fsmonitor 'touch ${world.root}/ran'`,
}))
  scenario(
    `${what} leads fabro nowhere outside a sandboxed run`,
    async (world) => {
      world.commit({ "filter.sh": "cat\n", ".gitattributes": "*.txt filter=own\n" });
      await asUser(
        world,
        "git config filter.own.clean 'sh filter.sh'; git config --global user.name Me; git config --global user.email me@example.invalid",
      );
      const before = userState(world);
      const run = await runScripts(world, [`echo 1 > one; ${script(world)}`, "echo 2 > two"], SANDBOX);
      assert.match(await world.ok(["diff", run.id]), /b\/one.*b\/two/s);
      await refusal(world, ["rm", run.id]);
      assert.deepEqual(userState(world), before);
      await world.ok(["rm", run.id, "--force"]);
      assert.equal(world.exists("../ran"), false);
    },
    needs("bwrap"),
  );
