// What the user types, pastes or drops is neither lost, changed nor sent twice.
import assert from "node:assert/strict";
import {
  assertAccessible,
  boxHolds,
  button,
  giveFiles,
  inBrowser,
  partsOf,
  sendSteer,
  shows,
} from "../support/browser.ts";
import { png } from "../support/images.ts";
import { ONE_AGENT, workflow } from "../support/world.ts";

const TWO_AGENTS = workflow('work [prompt="Work"]; review [prompt="Review"]; start -> work -> review -> exit');
const steersOf = (run) => run.named("run.steer").map(({ properties }) => properties);

inBrowser(
  "images, attached text and 'remember this' survive a reload, and go with a steer or a continuation",
  async (world, page) => {
    const run = await world.start(ONE_AGENT);
    const first = await world.model.next();
    await page.goto(`/runs/${run.id}`);
    const { box, composer, receipts } = partsOf(page);
    const image = async (name) => ({ name, type: "image/png", bytes: await png(name.split(".")[0]) });
    await giveFiles(box, "paste", [await image("red.png")]);
    await giveFiles(composer, "drop", [
      await image("blue.png"),
      { name: "build.log", type: "", bytes: "\ufeff\u001b[31mit broke\u001b[0m\r\n" },
      { name: "photo.heic", type: "image/heic", bytes: "x" },
      { name: "app.zip", type: "application/zip", bytes: "PK\0" },
      { name: "latin.txt", type: "text/plain", bytes: Buffer.from("café", "latin1") },
    ]);
    await shows(composer.getByRole("alert"), /photo.heic is not a PNG.*app.zip is neither.*latin.txt is neither/s);
    await page.getByLabel("Remember this").check();
    await page.reload();
    await shows(composer, "Attached text, 1 KiB");
    await assertAccessible(page, "composer");
    await sendSteer(page, "use pnpm, never npm");
    await shows(composer, "Saved as a rule");
    assert.match(await world.ok(["rules"]), /use pnpm, never npm/);
    first.shell("true");
    const second = await world.model.next();
    assert.equal(second.images.length, 2);
    assert.match(JSON.stringify(second.history), /build\.log:\\nit broke/);

    await giveFiles(box, "paste", [await image("green.png")]);
    await sendSteer(page, "too late");
    await world.ok(["cancel", run.id]);
    await shows(receipts, "dropped");
    await button(receipts, "Edit and resend").click();
    await boxHolds(page, "too late");
    await giveFiles(box, "drop", [{ name: "more.txt", type: "text/plain", bytes: "more facts" }]);
    await button(page, "Continue").click();
    const third = await world.model.next();
    assert.equal(third.images.length, 3);
    assert.match(JSON.stringify(third.history), /too late.*more facts/);
    await page.waitForURL((url) => !url.pathname.endsWith(run.id));
  },
  { files: {} },
);

inBrowser("typing goes on without a lost key while Continue moves to the new run", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  (await world.model.next()).say("Done.");
  await run.succeeded();
  await page.goto(`/runs/${run.id}`);
  await button(page, "Continue").waitFor();
  const hold = (url) => new Promise((resolve) => page.route(url, resolve, { times: 1 }));
  const sending = hold("**/continue");
  const loading = hold(({ pathname }) => pathname.endsWith("/attach") && !pathname.includes(run.id));
  await partsOf(page).box.fill("go on");
  await page.keyboard.press("Enter");
  await boxHolds(page, "");
  const response = await (await sending).fetch();
  // The page hears of the new run before it has the reply.
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await shows(page, "continues this one");
  await page.keyboard.type("and ");
  await (await sending).fulfill({ response });
  await shows(page, "Loading the run");
  await page.keyboard.type("keep ");
  await (await loading).continue();
  await partsOf(page).transcript.waitFor();
  await page.keyboard.type("the header");
  assert.equal(await partsOf(page).box.inputValue(), "and keep the header");
});

inBrowser("a receipt counts its images, and the transcript stays at its end while they load", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const images = await Promise.all(
    ["red", "green", "blue"].map(async (color) => ({ base64: (await png(color, 600, 800)).toString("base64") })),
  );
  await run.steer("like these", { images, interrupt: true });
  const request = await world.model.next();
  await page.goto(`/runs/${run.id}`);
  const { transcript, receipts } = partsOf(page);
  await shows(receipts, "3 images");
  const gap = () => transcript.evaluate((frame) => frame.scrollHeight - frame.scrollTop - frame.clientHeight);
  await page.waitForFunction(
    () => [...document.images].filter(({ naturalHeight }) => naturalHeight === 800).length === 3,
  );
  assert.ok((await gap()) < 2, `it is ${await gap()} px above the end`);
  request.delta("A new line.");
  await shows(transcript, "A new line.");
  assert.ok((await gap()) < 2);
});

inBrowser(
  "a draft keeps its stage and its kind, and a question and the board keep what was entered",
  async (world, page) => {
    const run = await world.start(TWO_AGENTS, ["--name", "two"]);
    await page.getByRole("searchbox").fill("two");
    await page.getByRole("link", { name: "two", exact: true }).click();
    const { box, receipts } = partsOf(page);
    const stage = page.getByRole("combobox", { name: "Stage" });
    await stage.selectOption("review");
    await box.fill("only for the review");
    await page.goBack();
    assert.equal(await page.getByRole("searchbox").inputValue(), "two");
    await page.goForward();
    await page.reload();
    await button(page, "Follow up").click();
    await stage.selectOption("");
    await button(receipts, "Withdraw").click();
    await boxHolds(page, "only for the review");
    await page.reload();
    await Promise.all([page.waitForResponse(/\/steer$/), box.press("Enter")]);
    assert.deepEqual(
      steersOf(run).map(({ kind, stage }) => [kind, stage]),
      Array(2).fill(["follow_up", "review"]),
    );

    const asking = await world.start(
      workflow(
        'gate [shape=hexagon, question_type="multi_select"]; start -> gate; gate -> exit [label="Tea"]; gate -> exit [label="Cake"]',
      ),
    );
    await page.goto(`/runs/${asking.id}`);
    await page.getByLabel("Cake").check();
    await page.getByLabel("Note").fill("no sugar");
    await page.reload();
    assert.deepEqual(
      [await page.getByLabel("Cake").isChecked(), await page.getByLabel("Note").inputValue()],
      [true, "no sugar"],
    );
  },
);

inBrowser("Enter during a send is the next steer, and a failed send never becomes two", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  await page.goto(`/runs/${run.id}`);
  const { box, composer, receipts } = partsOf(page);
  const held = new Promise((resolve) => page.route("**/steer", resolve, { times: 1 }));
  for (const text of ["one", "two"]) {
    await box.fill(text);
    await box.press("Enter");
    await boxHolds(page, "");
  }
  await (await held).continue();
  await run.event("run.steer", ({ properties }) => properties.text === "two");
  await receipts.getByText("sending").first().waitFor({ state: "detached" });

  // The steer is accepted, and the page hears of it neither by the reply nor by the stream.
  const failure = { status: 500, json: { errors: [{ code: "internal_error", detail: "EIO: i/o error" }] } };
  await page.route("**/attach*", (route) => route.abort());
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await page.route("**/steer", (route) => route.fetch().then(() => route.fulfill(failure)), { times: 1 });
  await sendSteer(page, "three");
  await shows(receipts, "not confirmed");
  assert.equal(await button(page, "Follow up").isDisabled(), true);
  await Promise.all([page.waitForResponse(/\/steer$/), button(receipts, "Send again").click()]);
  await page.unroute("**/attach*");
  await shows(receipts, "three");

  await page.route("**/steer", (route) => route.fulfill(failure), { times: 1 });
  await sendSteer(page, "four");
  await shows(composer.getByRole("alert"), "Try again");
  assert.doesNotMatch(await composer.innerText(), /EIO/);
  await assertAccessible(page, "unconfirmed");
  await page.reload();
  await button(receipts, "Edit").click();
  await boxHolds(page, "four");
  assert.deepEqual(
    steersOf(run).map(({ text }) => text),
    ["one", "two", "three"],
  );

  await world.ok(["cancel", run.id]);
  await shows(receipts, "dropped");
  assert.equal(await button(receipts, "Edit and resend").count(), 3);
});

inBrowser("a double click pauses once, and 'Let it run' stops a cancel that is being retried", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  const request = await world.model.next();
  await page.goto(`/runs/${run.id}`);
  await button(page, "Pause").dblclick({ delay: 150 });
  await button(page, "Go on").click({ trial: true });
  assert.deepEqual([run.named("run.pause.requested").length, run.named("run.unpause.requested")], [1, []]);
  await button(page, "Go on").click();

  await page.clock.install();
  let tries = 0;
  await page.route("**/cancel", (route) => (tries++ === 0 ? route.abort() : route.continue()));
  await button(page, "Cancel").click();
  await button(page, "Cancel the run").click({ trial: true });
  await page.clock.pauseAt(Date.now() + 60_000);
  await Promise.all([page.waitForEvent("requestfailed"), button(page, "Cancel the run").click()]);
  await button(page, "Let it run").click();
  await page.clock.runFor(10_000);
  await page.clock.resume();
  request.say("Done.");
  await shows(page.locator(".run-header"), "succeeded");
  assert.equal(tries, 1);
});

inBrowser("messages that are refused come back in the order that they were typed", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  await page.goto(`/runs/${run.id}`);
  const { box } = partsOf(page);
  const held = new Promise((resolve) => page.route("**/steer", resolve, { times: 1 }));
  for (const text of ["one", "two", "three"]) {
    await box.fill(text);
    await box.press("Enter");
    await boxHolds(page, "");
  }
  await world.ok(["cancel", run.id]);
  await (await held).continue();
  await boxHolds(page, "one\ntwo\nthree");
});

inBrowser("a draft, a task and a steer that was not confirmed outlast their tab", async (world, page) => {
  world.commit();
  await world.ok(["web"]);
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const closed = await page.context().newPage();
  await closed.goto("/new");
  await closed.getByRole("textbox", { name: "Task" }).fill("half a task");
  await closed.goto(`/runs/${run.id}`);
  await closed.route("**/steer", (route) => route.fulfill({ status: 500 }));
  await sendSteer(closed, "not confirmed yet");
  await partsOf(closed).box.fill("half a thought");
  await page.goto(`/runs/${run.id}`);
  await boxHolds(page, "half a thought");
  await partsOf(closed).box.fill("a whole thought");
  await boxHolds(page, "a whole thought");
  await closed.close();

  await button(page, "Send again").click();
  await shows(partsOf(page).receipts, "queued");
  assert.deepEqual(
    steersOf(run).map(({ text }) => text),
    ["not confirmed yet"],
  );
  await page.goto("/new");
  assert.equal(await page.getByRole("textbox", { name: "Task" }).inputValue(), "half a task");
});

inBrowser("a steer that a proxy refuses as too large returns to the box", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  await page.goto(`/runs/${run.id}`);
  await page.route("**/steer", (route) => route.fulfill({ status: 413, body: "Too large" }));
  await sendSteer(page, "look");
  await shows(page.getByRole("alert"), "A proxy refused this as too large");
  await boxHolds(page, "look");
});
