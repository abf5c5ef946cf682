// A known secret reaches no model, journal or commit, and its mask damages no file.
import assert from "node:assert/strict";
import { join } from "node:path";
import { startAgent } from "../support/agent.ts";
import { eventually } from "../support/processes.ts";
import { applied, asUser, inDiff, NEWER_GIT, runScripts } from "../support/repository.ts";
import { needs } from "../support/terminal.ts";
import { scenario } from "../support/world.ts";

const KEY = "dummy-4eC39HqLyjWDarjtT1zdp7dc";
const DOTENV = `# Keys\r\nSTRIPE_KEY="${KEY}"\r\nPOSTGRES_PASSWORD=postgres\r\nDATABASE_URL=postgres://app:dummy-pässw0rd@db/app\r\n`;
const MASKED = `# Keys\nSTRIPE_KEY="REDACTED_STRIPE_KEY"\nPOSTGRES_PASSWORD=REDACTED_POSTGRES_PASSWORD\nDATABASE_URL=postgres://app:REDACTED_DATABASE_URL@db/app\n`;

function withDotenv(world, files = {}) {
  world.commit({ ".gitignore": ".env\n", ...files });
  world.write(".env", DOTENV);
}

const everythingSeen = (world, run) =>
  JSON.stringify([run.seen, run.journal(), world.model.requests.map(({ body }) => body)]);
const historyOf = (world, run) => world.git("log", "--patch", "--text", `fabro/run/${run.id}`);

scenario(
  "env shows no credential, and a URL reaches commands with its password masked in what they print",
  async (world) => {
    const names = [
      "PGPASSWORD",
      "MYSQL_PWD",
      "SECRET_KEY_BASE",
      "STRIPE_KEY",
      "GITHUB_PAT",
      "AWS_BEARER_TOKEN_BEDROCK",
    ];
    for (const name of names) world.env[name] = `dummy-hidden-${name}`;
    world.env.DATABASE_URL = "postgres://app:dummy-hidden-url@db/app";
    const { run, call, finish } = await startAgent(world);
    const shown = await call("shell", { command: "env; echo $DATABASE_URL | wc -c" });
    assert.match(shown, /^DATABASE_URL=postgres:\/\/app:REDACTED_DATABASE_URL@db\/app$.*^39$/ms);
    assert.doesNotMatch(shown, new RegExp(names.join("|")));
    await finish();
    assert.doesNotMatch(everythingSeen(world, run), /dummy-hidden/);
  },
);

for (const [where, args, setUp] of [
  ["a workspace", [], withDotenv],
  ["a sandbox", ["--sandbox", "bubblewrap"], withDotenv],
  ["a plain directory", [], (world) => world.write(".env", DOTENV)],
])
  scenario(
    `in ${where}, .env is masked when it is read, and gets its secrets back when it is written`,
    async (world) => {
      setUp(world);
      world.write("apps/web/.env", "SESSION_SECRET=dummy-nested-secret\n");
      const { run, call, finish } = await startAgent(world, args);
      const file = join((await world.ok(["path", run.id])).trim(), ".env");
      assert.equal((await call("read_file", { file_path: ".env" })).replace(/^\d+\t/gm, ""), MASKED);
      assert.match(await call("shell", { command: "cat apps/web/.env" }), /=REDACTED_SESSION_SECRET$/);
      await run.steer(`The key is ${KEY}`);

      await call("write_file", { file_path: ".env", content: `${MASKED}A=1\n` });
      await call("edit_file", { file_path: ".env", old_string: 'STRIPE_KEY"\n', new_string: 'STRIPE_KEY"\nB=2\n' });
      await call("edit_file", {
        file_path: ".env",
        old_string: "REDACTED_DATABASE_URL@db/app",
        new_string: "REDACTED_DATABASE_URL@db/test",
      });
      const patch =
        "*** Begin Patch\n*** Update File: .env\n POSTGRES_PASSWORD=REDACTED_POSTGRES_PASSWORD\n+C=3\n*** End Patch";
      await call("apply_patch", { patch });
      const expected = `${DOTENV}A=1\r\n`
        .replace('"\r\n', '"\r\nB=2\r\n')
        .replace("db/app", "db/test")
        .replace("=postgres\r\n", "=postgres\r\nC=3\r\n");
      assert.equal(world.read(file), expected);

      for (const [file_path, content] of [
        ["copy", MASKED],
        [".env", MASKED.replace("STRIPE_KEY=", "PUBLIC=")],
      ])
        assert.match(
          await call("write_file", { file_path, content }),
          /^ERROR REDACTED_STRIPE_KEY stands for a secret/,
        );
      const renamed = MASKED.replaceAll("STRIPE_KEY", "PAYMENT_KEY");
      assert.match(await call("write_file", { file_path: ".env", content: renamed }), /^ERROR .*changed a mask/);
      assert.deepEqual([world.read(file), world.exists(join(file, "../copy"))], [expected, false]);
      await finish();
      assert.doesNotMatch(everythingSeen(world, run), /dummy-(?:4eC|päss|nested)/);
    },
    needs("bwrap"),
  );

scenario(
  "what the model wrote reaches the tool unchanged, also after the run was parked",
  async (world) => {
    withDotenv(world);
    const { run, request } = await startAgent(world, ["--permissions", "read-only"]);
    const content = 'import postgres from "postgres";\n// POSTGRES_PASSWORD=postgres\n';
    request.tool("write_file", { file_path: "db.ts", content }).finish();
    await run.event("run.blocked");
    await eventually(async () => (await run.summary()).worker_pid === null);
    await run.answer("O");
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.equal(world.git("show", `fabro/run/${run.id}:db.ts`), content.trimEnd());
  },
  { env: { FABRO_PARK_AFTER_MS: "0" } },
);

scenario("the model and the user are told when the shell has written a mask", async (world) => {
  withDotenv(world);
  const { run, call, finish } = await startAgent(world);
  assert.match(await call("shell", { command: "echo REDACTED_STRIPE_KEY" }), /is a mask and not the secret/);
  assert.match(
    await call("shell", { command: "echo STRIPE_KEY=REDACTED_STRIPE_KEY > .env" }),
    /wrote the mask REDACTED_STRIPE_KEY.* to \.env\./,
  );
  await finish();
  assert.deepEqual(
    run.named("agent.warning").map(({ properties }) => properties.kind),
    ["mask_written"],
  );
});

scenario("a file that gains a secret is in no commit, even the run's own, and apply still has it", async (world) => {
  withDotenv(world, { config: "old\n" });
  const run = await runScripts(world, [
    "sed -i.bak s/Keys/keys/ .env; echo 1 > one",
    "grep STRIPE .env >> config; echo 2 > two; git add -A; git commit -qm 'Own message'; git commit -q --allow-empty -m Next",
    "rm .env.bak",
  ]);
  const history = historyOf(world, run);
  assert.deepEqual([history.includes(KEY), /Next.*Own message.*b\/two.*b\/one/s.test(history)], [false, true]);
  assert.deepEqual(
    run.notices("secret_not_committed").map((message) => /: (.*?)\. /.exec(message)[1]),
    [".env.bak", "config"],
  );
  assert.deepEqual(await applied(world, run), ["changed config", "added one", "added two"]);
  assert.ok(world.read("config").includes(KEY));
});

scenario("neither an ordinary value nor one that is committed already keeps a file out", async (world) => {
  withDotenv(world, { "test-key": `${KEY}\n` });
  const run = await runScripts(world, "cp test-key other; grep POSTGRES .env > compose");
  assert.deepEqual(
    [world.git("ls-tree", "--name-only", `fabro/run/${run.id}`), run.notices("secret_not_committed")],
    [".gitignore\ncompose\nother\ntest-key", []],
  );
});

scenario("a .env that nothing ignores is copied, and not committed", async (world) => {
  world.commit();
  await asUser(world, `echo STRIPE_KEY=${KEY} > .env; echo STRIPE_KEY=your-key-here > .env.example`);
  const run = await runScripts(world, "cat .env .env.example; git add -A; touch made");
  assert.deepEqual(run.outputs(), ["STRIPE_KEY=REDACTED_STRIPE_KEY\nSTRIPE_KEY=your-key-here\n"]);
  assert.deepEqual([historyOf(world, run).includes(KEY), await applied(world, run)], [false, ["added made"]]);
});

for (const [where, args, options] of [
  ["a workspace", [], {}],
  ["a newer git", [], NEWER_GIT],
  ["a sandbox", ["--sandbox", "bubblewrap"], needs("bwrap")],
])
  scenario(
    `in ${where}, git push refuses a commit with a secret, and pushes any other`,
    async (world) => {
      withDotenv(world, { "fixture.txt": "dummy-committed-secret\n" });
      world.write(".env", `${DOTENV}TEST_TOKEN=dummy-committed-secret\n`);
      world.git("config", "core.hooksPath", ".husky/_");
      const { run, call, finish } = await startAgent(world, args);
      const shell = (command) => call("shell", { command });
      await shell("git init -q --bare .git/far && git -C .git/far config receive.advertisePushOptions true");
      await shell("git config push.default current && git remote add far .git/far && cp fixture.txt copy.txt");
      assert.match(await shell("git add -A && git commit -qm push && git push -q far HEAD:clean"), /^Exit code: 0/);
      // The secret is then in no file, and only in a commit.
      await shell("sed -i.bak /STRIPE/d .env; git add -A; git commit -qm a; git rm -q .env.bak; git commit -qm b");
      for (const push of [
        "git push -o ci.skip far",
        "git push --no-verify -u far HEAD",
        "git -c alias.up=push up --all far",
        "bash -lc '/usr/bin/git push far HEAD:x'",
      ])
        assert.match(await shell(push), /Exit code: [1-9].*a secret in: \.env\.bak\n/s, push);
      assert.match(await shell("git clone -q --no-local . .git/copy"), /^Exit code: 0/);
      assert.match(await shell("git push -q far HEAD~2:refs/heads/earlier :clean"), /^Exit code: 0/);
      await shell('git reset -q HEAD~2; git commit -q --allow-empty -m "Tried $(grep DATABASE_URL .env)"');
      assert.match(await shell("git push far"), /a secret in: the message of commit/);
      assert.equal(await shell("git -C .git/far branch"), "Exit code: 0\n  earlier");
      await finish();
      assert.match(historyOf(world, run), /Tried DATABASE_URL=postgres:\/\/app:REDACTED@db/);
    },
    options,
  );

scenario("a secret is masked in JSON, in a URL and in Base64", async (world) => {
  const password = 'dummy/"pass+w0rd"&more';
  world.commit({ ".gitignore": ".env\n" });
  world.write(".env", `PGPASSWORD='${password}'\n`);
  const forms = [
    JSON.stringify(password),
    encodeURIComponent(password),
    ...["", "a:", "ab:", "abc:"].map((user) => btoa(user + password)),
  ];
  world.write("printed", forms.join("\n"));
  const [output] = (await runScripts(world, "cat printed")).outputs();
  assert.deepEqual(
    output.split("\n").map((line) => /^.{0,8}REDACTED_PGPASSWORD_ENCODED(?:_\d)?.{0,4}$/.test(line)),
    forms.map(() => true),
  );
});

scenario(
  "the user's uncommitted files with a secret reach the run and no commit, and are not its work",
  async (world) => {
    const lines = "1\n2\n3\n4\n5\n6\n";
    withDotenv(world, { config: lines, swept: lines, "api/prod.env": "API_TOKEN=\n" });
    for (const name of ["config", "swept"]) world.write(name, `${lines}// ${KEY}\n`);
    world.write("scratch.http", `Bearer ${KEY}\n`);
    world.write("api/prod.env", "API_TOKEN=dummy-filled-in-9\n");
    world.write("notes", "plain\n");
    const run = await runScripts(world, [
      "cat scratch.http api/prod.env; sed -i s/^1/one/ config; touch made",
      "git checkout -q swept",
    ]);
    assert.deepEqual(run.outputs()[0], "Bearer REDACTED_STRIPE_KEY\nAPI_TOKEN=REDACTED_API_TOKEN\n");
    assert.doesNotMatch(world.git("log", "--all", "--patch"), /dummy-/);
    assert.match(run.notices("secret_not_in_base")[0], /api\/prod.env, config, scratch.http, swept$/);
    assert.deepEqual([(await run.summary()).secret_files, await inDiff(world, run)], [["config"], ["config", "made"]]);

    const fork = await world.json(["fork", run.id, "s1"]);
    assert.deepEqual(fork.missing_files, []);
    await world.ok(["resume", fork.new_run_id]);
    assert.deepEqual(await inDiff(world, { id: fork.new_run_id }), ["config", "made"]);

    await asUser(world, "rm scratch.http");
    assert.match(
      (await world.cli(["apply", run.id])).stderr,
      /hold a secret, so do not commit them as they are: config/,
    );
    assert.deepEqual(
      [world.read("config"), world.read("swept"), world.exists("scratch.http")],
      [`one${lines.slice(1)}// ${KEY}\n`, `${lines}// ${KEY}\n`, false],
    );
  },
);

scenario("a placeholder, and a value that the source has committed, are not treated as secrets", async (world) => {
  const example = "JWT_SECRET=dev-secret-change-me\nPOSTGRES_PASSWORD=postgres\n";
  world.commit({ ".gitignore": ".env\n", ".env.example": example, "app.js": 'get("x9-public-Zq7");\n' });
  world.write(".env", `${example}COOKIE_KEY=x9-public-Zq7\n`);
  const { run, call, finish } = await startAgent(world);
  assert.equal(
    await call("shell", { command: "cat app.js .env" }),
    `Exit code: 0\nget("x9-public-Zq7");\n${example}COOKIE_KEY=REDACTED_COOKIE_KEY`,
  );
  await call("write_file", { file_path: "new.js", content: 'use("REDACTED_COOKIE_KEY", "dev-secret-change-me");\n' });
  await call("shell", { command: "echo SESSION_SECRET=made-up-by-agent >> .env; echo made-up-by-agent > default.js" });
  await finish();
  assert.deepEqual(
    ["new.js", "default.js"].map((name) => world.git("show", `fabro/run/${run.id}:${name}`)),
    ['use("x9-public-Zq7", "dev-secret-change-me");', "made-up-by-agent"],
  );
});

scenario("most of a key, and a private key in a file, are masked and stay out of commits", async (world) => {
  const [key, line] = ["sk_live_Zq81xLm0Pw7RtY2vBn5KsD9fHj3Ge6", "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU9dummy7Lq2"];
  world.commit({ ".gitignore": ".env\n" });
  world.write(".env", `STRIPE_KEY=${key}\n`);
  world.write(
    "credentials.json",
    JSON.stringify({ key: `-----BEGIN PRIVATE KEY-----\n${line}\n-----END PRIVATE KEY-----` }),
  );
  const run = await runScripts(
    world,
    "cut -c1-45 .env | tee cut.txt; cat credentials.json; cp -p .env made; chmod 600 made",
  );
  assert.match(run.outputs()[0], /=sk_live_REDACTED_PART_1_26_OF_STRIPE_KEY\n.*REDACTED_PRIVATE_KEY/);
  assert.doesNotMatch(world.git("log", "--all", "--patch"), new RegExp(`${key.slice(8, 20)}|${line}`));
  await world.ok(["apply", run.id]);
  assert.equal(await asUser(world, "stat -c %a made"), "600", "a private file stays private");
});
