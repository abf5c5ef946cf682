// The page says what is so.
import assert from "node:assert/strict";
import { ulid } from "ulid";
import { assertAccessible, button, inBrowser, partsOf, sendSteer, shows } from "../support/browser.ts";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const GATE = 'gate [shape=hexagon, label="Ship it?"]; gate -> exit [label="Yes"]';
const header = (page) => page.locator(".run-header");

inBrowser(
  "a fork of a run in place cannot start beside it, from the page or the CLI, and the error then goes",
  async (world, page) => {
    const run = await world.start(
      workflow(`a [script="true"]; b [script="${heldUntil("go")}"]; start -> a -> b -> exit`),
    );
    await run.stage("stage.started", "b@1");
    await page.goto(`/runs/${run.id}`);
    await button(page, "Fork").click();
    await shows(page.getByRole("dialog"), "the files are as they are now");
    await button(page, "Create the fork").click();
    await button(page, "Start").click();
    await shows(page.getByRole("alert"), "still working in the same directory");
    const fork = page.url().slice(-26);
    const { new_run_id: sibling } = await world.json(["fork", run.id]);
    assert.match((await world.cli(["resume", fork, "-d"])).stderr, /still working in the same directory/);

    await world.ok(["cancel", run.id]);
    const results = await Promise.all(
      [fork, sibling].map((id) => world.api("POST", `/api/v1/runs/${id}/start`, { env: world.env })),
    );
    assert.deepEqual(results.map(({ status }) => status).sort(), [200, 409]);
    world.release("go");
    await world.ok(["wait", results[0].status === 200 ? fork : sibling]);
    if (results[0].status === 409) await world.ok(["start", fork]);
    await page.getByRole("alert").waitFor({ state: "detached" });
  },
);

inBrowser(
  "the cost rows add up, a gate can be paused, a cap can be raised, and a cancel is no failure",
  async (world, page) => {
    world.settings('[[run.hooks]]\nevent = "run_start"\nprompt = "Is it fine?"\n');
    world.model.respond = (request) => request.usage({ input: 1e6 }).say('{"ok": true}');
    const run = await world.start(workflow(`a [prompt="A"]; b [prompt="B"]; start -> a -> b -> gate; ${GATE}`), [
      "--max-total-tokens",
      "1500000",
    ]);
    await page.goto(`/runs/${run.id}`);
    await button(page, "Raise the cap").click();
    await page.getByLabel("Token cap").fill("9000000");
    await assertAccessible(page, "cap");
    await button(page.getByRole("dialog"), "Go on").click();
    await shows(page, "Ship it?");
    await button(page, "Cost").click();
    const rows = await page.getByRole("table", { name: "By stage" }).getByRole("row").allInnerTexts();
    const costs = rows.slice(1).map((row) => [row.split("\t")[0], Number(/[\d.]+$/.exec(row)[0])]);
    assert.deepEqual(
      costs.map(([name]) => name),
      ["Run hooks", "a@1", "b@1", "Total"],
    );
    assert.equal(Math.round(costs[0][1] + costs[1][1] + costs[2][1]), Math.round(costs[3][1]));
    const { stages, totals } = (await run.api("GET", "/billing")).body;
    assert.equal(
      stages.reduce((sum, { billing }) => sum + billing.total_tokens, 0),
      totals.total_tokens,
    );

    await button(page, "Pause").click();
    await shows(header(page), "question, paused");
    await world.ok(["cancel", run.id]);
    await shows(header(page), "cancelled");
    await button(page, "Transcript").click();
    for (const stage of await page.getByRole("navigation", { name: "Stages" }).getByRole("button").all()) {
      await stage.click();
      assert.doesNotMatch(await page.getByRole("main").innerText(), /failed/i);
    }
    assert.match((await run.api("POST", "/pause")).detail, /its status is cancelled/);
    await world.ok(["archive", run.id]);
    await shows(header(page), "archived");
    assert.equal(await page.getByRole("alert").count(), 0);
  },
);

inBrowser("a resumed run's time leaves out the time that it lay ended", async (world, page) => {
  const run = await world.start(workflow(`start -> gate; ${GATE}`));
  await run.event("run.blocked");
  await world.ok(["cancel", run.id]);
  await world.ok(["server", "stop"]);
  const anHourEarlier = ({ ts, ...event }) =>
    `${JSON.stringify({ ...event, ts: new Date(Date.parse(ts) - 3_600_000) })}\n`;
  world.write(run.journalPath, run.journal().map(anHourEarlier).join(""));
  await world.ok(["resume", run.id, "-d"]);
  assert.doesNotMatch(await world.ok(["ps"]), /\b1h/);
  const { url, sign_in_url } = await world.web();
  page.otherOrigin = url;
  await page.goto(`${sign_in_url}&next=/runs/${run.id}`);
  await shows(header(page), / · (?:\d+m ?)?\d+s$/);
  await world.cli(["wait", run.id, "--or-blocked"]);
  await world.ok(["answer", run.id, "yes"]);
  await world.ok(["wait", run.id]);
  const { duration_ms, stopped_ms, start_time, end_time } = await run.summary();
  assert.ok(stopped_ms >= 3_600_000 && duration_ms + stopped_ms <= Date.parse(end_time) - Date.parse(start_time));
});

inBrowser(
  "a steer to three branches shows its fate in each, and the picker offers no finished branch",
  async (world, page) => {
    const branches = ["a", "b", "c"].map((id) => `${id} [prompt="Branch ${id}"]; split -> ${id} -> join`).join("; ");
    const run = await world.start(
      workflow(
        `split [shape=component]; join [shape=tripleoctagon]; after [prompt="After"]; ${branches}; start -> split; join -> after -> exit`,
      ),
    );
    const requests = [await world.model.next(), await world.model.next(), await world.model.next()];
    const requestOf = (id) => requests.find(({ prompt }) => prompt.includes(`Branch ${id}`));
    await page.goto(`/runs/${run.id}`);
    const { receipts } = partsOf(page);
    await sendSteer(page, "mind the cache");
    requestOf("a").shell("true");
    (await world.model.next()).say("Done.");
    await shows(receipts, "partly delivered");
    await shows(receipts, /to a@1 · waiting for [bc]@1, [bc]@1$/);
    await page.locator('[data-node="a"][data-status="succeeded"]').waitFor();
    const offered = await page.getByRole("combobox", { name: "Stage" }).getByRole("option").allInnerTexts();
    assert.deepEqual(offered.sort(), ["Every agent", "after", "b@1", "c@1"]);
    await assertAccessible(page, "branches");
    await page.setViewportSize({ width: 390, height: 800 });
    await shows(receipts, "waiting for");
    for (const toast of await page.locator(".toast").all())
      assert.ok((await toast.boundingBox()).width <= 1, "no toast covers a row");

    requestOf("b").shell("true");
    await world.model.next();
    await world.ok(["cancel", run.id]);
    await shows(receipts, "to a@1, b@1 · c@1 ended without it");
  },
);

inBrowser("the graph shows visits, the edges taken and a failed item", async (world, page) => {
  world.model.respond = (request) =>
    request.prompt.includes("List them") && !request.prompt.includes("Check")
      ? request.say('{"context_updates": {"items": ["bad", "good"]}}')
      : request.say(/Check.*\bbad\b(?!.*good)/s.test(request.prompt) ? '{"outcome": "failed"}' : "Fine.");
  const run = await world.finish(`
    retry [script="test -e $HOME/once || ! touch $HOME/once"]; list [prompt="List them"]; unused [script="true"]
    each [shape=component, for_each="items", max_parallel=1]; check [prompt="Check", fidelity="truncate"]; join [shape=tripleoctagon]
    start -> retry; retry -> list [condition="outcome=succeeded"]; retry -> retry; list -> each -> check -> join -> exit
    list -> unused [condition="outcome=failed"]; unused -> exit`);
  assert.deepEqual(
    run.named("parallel.branch.completed").map(({ properties }) => properties.status),
    ["failed", "succeeded"],
  );
  await page.goto(`/runs/${run.id}`);
  await shows(page.locator('[data-node="retry"].tone-green'), "×2");
  await shows(page.locator('[data-node="check"].tone-red'), "×2, 1 failed");
  await shows(page.locator('[data-node="each"].tone-yellow'), "1 failed");
  const taken = await page.locator(".edge.taken").evaluateAll((edges) => edges.map(({ dataset }) => dataset.edge));
  assert.deepEqual(taken.sort(), [
    "check join",
    "each check",
    "join exit",
    "list each",
    "retry list",
    "retry retry",
    "start retry",
  ]);
  await assertAccessible(page, "graph");
});

inBrowser("the board finds any run, and its dialog says why a steer would wait", async (world, page) => {
  const goal = `${"Tidy the importer. ".repeat(10)}\nMind the zebra.`;
  const run = await world.start(ONE_AGENT, ["--goal", goal, "--name", "agent"]);
  const request = await world.model.next();
  await world.start(workflow(`x [script="${heldUntil("never")}"]; start -> x -> exit`), ["--name", "script"]);
  const filter = page.getByRole("searchbox");
  for (const text of [run.id, "zebra"]) {
    await filter.fill("nothing like it");
    await shows(page, "No run matches the filter");
    assert.doesNotMatch(await page.getByRole("main").innerText(), /waiting for you/);
    await filter.fill(text);
    assert.deepEqual(await page.getByRole("heading", { level: 3 }).allInnerTexts(), ["agent"]);
  }
  await filter.fill("");
  const dialog = page.getByRole("dialog");
  await button(page, "Steer script").click();
  await shows(dialog, "No agent stage is running or ahead");
  await button(dialog, "Close").click();
  await button(page, "Steer agent").click();
  await world.ok(["pause", run.id]);
  request.shell("true");
  await shows(dialog, "The run is paused.");
  await world.ok(["cancel", run.id]);
  await shows(dialog, "The run has ended.");

  await page.goto(`/runs/${run.id.slice(0, 12).toLowerCase()}`);
  await page.waitForURL(`/runs/${run.id}`);
  await world.ok(["archive", run.id]);
  await page.goto("/");
  await filter.fill("zebra");
  await button(page, "Look among older and archived runs").click();
  await shows(page.getByRole("article"), "archived");
});

inBrowser(
  "on a phone, all of a command that is to be allowed comes before the buttons",
  async (world, page) => {
    const run = await world.start(ONE_AGENT, ["--permissions", "read-only"]);
    (await world.model.next()).shell(`${"echo a harmless line\n".repeat(40)}rm -rf data`);
    await page.goto(`/runs/${run.id}`);
    await shows(page.locator(".question"), "rm -rf data");
    const cut = await page.locator(".question pre").evaluate((element) => {
      const boxes = [];
      for (let box = element; box !== document.body; box = box.parentElement) boxes.push(box);
      return boxes
        .filter(({ scrollHeight, clientHeight }) => scrollHeight > clientHeight)
        .map(({ className }) => className);
    });
    assert.deepEqual(cut, []);
    await assertAccessible(page, "permission");
  },
  { viewport: { width: 390, height: 800 } },
);

scenario(
  "a run is taken over by its newest continuation, which a retry does not repeat, and by no fork",
  async (world) => {
    world.model.respond = (request) => request.say("Done.");
    const run = await world.finish('work [prompt="Work"]; start -> work -> exit');
    await world.ok(["fork", run.id]);
    assert.equal((await run.summary()).continued_by, undefined);
    for (const new_run_id of [ulid(), ulid(Date.now() + 1)]) {
      const body = { text: "more", new_run_id, env: world.env };
      const answers = await Promise.all([body, body].map((each) => run.api("POST", "/continue", each)));
      assert.deepEqual(
        answers.map(({ body }) => body.run_id),
        [new_run_id, new_run_id],
      );
      await world.ok(["wait", new_run_id]);
      assert.equal((await run.summary()).continued_by, new_run_id);
    }
  },
);
