import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { assertAccessible, button, giveFiles, inBrowser, partsOf, sendSteer, shows } from "../support/browser.ts";
import { png } from "../support/images.ts";
import { respondWith } from "../support/landing.ts";
import { scenario, workflow } from "../support/world.ts";

const FILES = { "package.json": '{"scripts":{"test":"test -e done.txt"}}' };
const runIdOf = async (page) => {
  await page.waitForURL(/\/runs\/\w{26}$/);
  return page.url().slice(-26);
};

inBrowser(
  "a task starts with its image, model, check and cap, from the uncommitted files, and once if its reply is lost",
  async (world, page) => {
    world.write("draft.txt", "mine\n");
    await page.getByRole("link", { name: "Start a run" }).click();
    const task = page.getByRole("textbox", { name: "Task" });
    await task.fill("--help build this");
    await giveFiles(task, "paste", [{ name: "mockup.png", type: "image/png", bytes: await png("red") }]);
    await giveFiles(task, "drop", [{ name: "spec.md", type: "text/markdown", bytes: "Be red" }]);
    await button(page, "Use npm test").click();
    await page.getByLabel("Model or agent").fill("cli:nobody");
    await page.getByLabel("Cost cap").pressSequentially("1,5");
    await button(page, "Start").click();
    await shows(page.getByRole("alert"), 'not "cli:nobody"');
    await page.reload();
    await shows(page, "mockup.png");
    assert.equal(await task.inputValue(), "--help build this\n\nspec.md:\nBe red");
    await page.getByLabel("Model or agent").fill("haiku");
    await assertAccessible(page, "start");

    await page.route("**/projects/runs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await button(page, "Start").click();
    const run = await world.handle(await runIdOf(page));
    const first = await world.model.next();
    assert.match(first.prompt, /--help build this/);
    assert.match(first.model, /haiku/);
    assert.equal(first.images.length, 1);
    world.model.respond = (request) => request.say("Done.");
    first.shell("cp draft.txt done.txt");
    await run.succeeded();
    assert.deepEqual(run.path(), ["agent@1", "verify@1"]);
    assert.equal((await run.api("GET", "/billing")).body.caps.max_cost_usd, 1.5);
    assert.equal((await world.json(["ps", "-a"])).length, 1);
  },
  { files: FILES },
);

inBrowser(
  "a workflow takes its inputs, and runs what the repository asks for only once the user has trusted what they saw",
  async (world, page) => {
    const settings = (script) =>
      `[run.inputs]\nlevel = 1\n[run.env]\npass = ["NPM_TOKEN"]\n[[run.hooks]]\nevent = "run_start"\nscript = "${script}"\n`;
    const directory = ".fabro/workflows/greet";
    world.write(`${directory}/workflow.toml`, settings("touch $HOME/first"));
    world.write(
      `${directory}/workflow.fabro`,
      workflow('work [prompt="Greet {{ inputs.who }} at {{ inputs.level }} for {{ goal }}"]; start -> work -> exit'),
    );
    await page.goto("/new");
    await page.getByLabel("What to run").selectOption("greet");
    await page.getByLabel("who", { exact: true }).fill("Ada");
    await page.getByLabel("Goal").fill("fun");
    await assertAccessible(page, "start-workflow");
    await button(page, "Start").click();
    const dialog = page.getByRole("dialog");
    await shows(dialog, "touch $HOME/first");
    await assertAccessible(page, "trust");

    world.write(`${directory}/workflow.toml`, settings("touch $HOME/second"));
    await button(dialog, "Trust it and start").click();
    await shows(dialog, "touch $HOME/second");
    assert.deepEqual(await world.json(["ps", "-a"]), []);
    await button(dialog, "Trust it and start").click();
    assert.match((await world.model.next()).prompt, /Greet Ada at 1 for fun/);
    assert.deepEqual(
      ["first", "second"].map((name) => world.exists(join(world.root, name))),
      [false, true],
    );
  },
  { files: FILES, env: { FABRO_TRUST: "" } },
);

inBrowser(
  "each repository has its own environment, and gets another's only if the user picks it",
  async (world, page) => {
    respondWith(world, () => ["echo team=$TEAM"]);
    await world.ok(["web"], { env: { TEAM: "first" } });
    const [second, third] = ["second", "third"].map((name) => join(world.root, name));
    for (const cwd of [second, third]) {
      mkdirSync(cwd);
      await world.sh("git init -q; git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m A", {
        cwd,
      });
    }
    await world.ok(["web"], { cwd: second, env: { TEAM: "second" } });
    const { run_id: earlier } = await world.json(["exec", "look", "-d"], { cwd: third });
    await world.ok(["wait", earlier]);
    const teamIn = async (runId) => {
      const run = await world.handle(runId);
      await run.succeeded();
      return /team=(\w*)/.exec(run.named("agent.tool.completed").at(-1).properties.output)[1];
    };

    await page.goto("/new");
    await page.getByLabel("Repository").selectOption(world.project);
    await page.getByRole("textbox", { name: "Task" }).fill("say");
    await button(page, "Start").click();
    assert.equal(await teamIn(await runIdOf(page)), "first");

    await page.goto("/new");
    await page.getByLabel("Repository").selectOption(third);
    await shows(page.getByRole("alert"), `fabro has no keys for ${third}`);
    assert.equal(await button(page, "Start").isDisabled(), true);

    await page.goto(`/runs/${earlier}`);
    await shows(page, "continues it as a new run");
    await sendSteer(page, "say again");
    await shows(partsOf(page).composer, `fabro has no keys for ${third}`);
    await assertAccessible(page, "no-environment");
    await button(page, `Use those of ${second}`).click();
    await page.waitForURL((url) => !url.pathname.endsWith(earlier));
    assert.equal(await teamIn(await runIdOf(page)), "second");
  },
  { files: FILES },
);

scenario("the API starts nothing outside a known repository, or for an agent", async (world) => {
  await world.web();
  const body = { id: "01ARZ3NDEKTSV4RRFFQ69G5FAV", directory: world.project, goal: "x" };
  const submit = (headers) => world.api("POST", "/api/v1/projects/runs", body, headers);
  assert.deepEqual((await world.api("GET", "/api/v1/projects")).body, { data: [], environments: [world.project] });
  assert.match((await submit()).detail, /is not a repository that fabro knows/);
  world.commit();
  await world.ok(["web"]);
  assert.equal((await submit({ "x-fabro-actor": encodeURIComponent('{"kind":"agent"}') })).code, "person_needed");
  body.agents = [null, null];
  const answers = [...(await Promise.all([submit(), submit()])), await submit()];
  const ids = (await world.json(["ps"])).map(({ run_id }) => run_id).sort();
  assert.deepEqual([ids.length, answers.map(({ body }) => body.run_ids)], [2, [ids, ids, ids]]);
});

inBrowser(
  "a task that replaces one whose reply never came is not mistaken for it",
  async (world, page) => {
    await page.goto("/new");
    const task = page.getByRole("textbox", { name: "Task" });
    const accepted = new Promise((resolve) =>
      page.route("**/projects/runs", (route) => resolve(route.fetch()), { times: 1 }),
    );
    await task.fill("first");
    await button(page, "Start").click();
    await accepted;
    await page.reload();
    await task.fill("second");
    await button(page, "Start").click();
    await shows(page.getByRole("alert"), "Your last try did start");
    await button(page, "Start").click();
    await runIdOf(page);
    assert.deepEqual((await world.json(["ps"])).map(({ goal }) => goal).sort(), ["first", "second"]);
  },
  { files: FILES },
);

scenario(
  "the form gets no goal from another file, and knows a directory that has become a repository",
  async (world) => {
    await world.finish("start -> exit");
    const withGoal = (goal) => `digraph { graph [goal="${goal}"]; start -> exit }`;
    world.commit({
      ".fabro/workflows/own/workflow.fabro": withGoal("Tidy up"),
      ".fabro/workflows/read/workflow.fabro": withGoal("@private.txt"),
      ".fabro/workflows/read/private.txt": "not for the page",
    });
    await world.web();
    const { body } = await world.api("GET", `/api/v1/projects/choices?directory=${encodeURIComponent(world.project)}`);
    const goals = Object.fromEntries(body.workflows.map(({ name, goal, error }) => [name, error ?? goal]));
    assert.deepEqual([goals.own, goals.read], ["Tidy up", ""]);
  },
);

scenario("a command that the supervisor ran does not start it again after server stop", async (world) => {
  world.commit();
  await world.ok(["server", "start"]);
  await world.ok(["server", "stop"]);
  const input = JSON.stringify({ id: "01ARZ3NDEKTSV4RRFFQ69G5FAV", goal: "x" });
  const { stderr } = await world.cli(["__submit"], { input, env: { FABRO_SUPERVISOR_CHILD: "1" } });
  assert.match(stderr, /The supervisor was stopped/);
  assert.equal((await world.cli(["server", "status"])).code, 1);
});
