import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { assertAccessible, boxHolds, button, inBrowser, partsOf, shows } from "../support/browser.ts";
import { serve } from "../support/serve.ts";
import { heldUntil, ONE_AGENT, workflow } from "../support/world.ts";

const isEmptied = async (page) => {
  await boxHolds(page, "");
  await page.getByText("sending", { exact: true }).waitFor({ state: "detached" });
};

inBrowser(
  "the composer appends, withdraws, interrupts and follows up, with a receipt and one toast for each",
  async (world, page) => {
    const run = await world.start(
      workflow('work [prompt="Work"]; review [prompt="Review"]; start -> work -> review -> exit'),
    );
    const first = (await world.model.next()).think("Let me see.").delta("A **wrong** idea");
    await page.goto(`/runs/${run.id}`);
    const { box, receipts, transcript, toasts } = partsOf(page);
    await shows(transcript, "A wrong idea");
    await shows(transcript, "Let me see.");

    await box.pressSequentially("line one");
    await box.press("Shift+Enter");
    await box.pressSequentially("line two");
    await box.press("Enter");
    await shows(receipts, "queued");
    await isEmptied(page);
    await button(receipts, "Withdraw").click();
    await shows(toasts, "Dropped, because it was withdrawn");
    await page.waitForFunction(() => document.querySelector(".composer textarea").value === "line one\nline two");

    await button(page, "Interrupt").dblclick({ delay: 100 });
    const second = await world.model.next();
    await first.closed;
    assert.deepEqual([second.steers, second.assistantTexts], [["line one\nline two"], []]);
    await shows(toasts, "Interrupted work@1");
    await transcript.getByText("A wrong idea").waitFor({ state: "detached" });
    await isEmptied(page);

    await box.fill("use the fixtures");
    await button(page, "Send").click();
    await run.event("run.steer", ({ properties }) => properties.text === "use the fixtures");
    await box.fill("be kind");
    await page.getByRole("combobox", { name: "Stage" }).selectOption("review");
    await button(page, "Follow up").click();
    await shows(toasts, "Buffered for review");
    second.shell("echo from the tool");
    const third = await world.model.next();
    assert.deepEqual(third.steers.at(-1), "use the fixtures");
    await shows(toasts, "Delivered to work@1");
    assert.equal(await toasts.locator(".toast", { hasText: "use the fixtures" }).count(), 1);
    assert.match(
      await transcript.innerText(),
      /Interrupt from \w+\s+line one\nline two.*shell\s+echo from the tool.*Steer from \w+\s+use the fixtures/s,
    );
    await assertAccessible(page, "transcript");

    await box.fill("a draft");
    await page.reload();
    await shows(transcript, "use the fixtures");
    assert.deepEqual([await toasts.innerText(), await box.inputValue()], ["", "a draft"]);
    assert.deepEqual(run.named("run.interrupt"), []);

    // Its reply never comes, and the page is gone before it would.
    await page.route("**/attach*", (route) => route.abort());
    await page.route("**/steer", (route) => route.fetch());
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await box.press("Enter");
    await run.event("run.steer", ({ properties }) => properties.text === "a draft");
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.reload();
    await shows(receipts, "a draft");
    await isEmptied(page);
    world.model.respond = (request) => request.say("Done.");
    third.say("Done.");
    await button(receipts, "Show all 5 steers").click();
    await shows(receipts, "follow-up · to review@1");
    await page.locator('[data-node="review"][data-status="succeeded"]').waitFor();
  },
);

inBrowser(
  "a refusal is shown inline and keeps the text, and a question is answered by its button",
  async (world, page) => {
    world.model.respond = (request) =>
      request.rounds === 0 ? request.shell("echo new > notes.txt") : request.say("The plan is *simple*.");
    const run = await world.start(
      workflow(`plan [prompt="Plan"]; gate [shape=hexagon, label="Is it good?"]; hold [script="${heldUntil("never")}"]
    start -> plan -> gate; gate -> hold [label="[A] Approve"]; gate -> plan [label="[R] Revise"]; hold -> exit`),
    );
    await page.getByRole("region", { name: "Needs you" }).getByRole("link", { name: "Answer flow" }).click();
    const question = page.getByRole("region", { name: "Question from gate@1" });
    await shows(question, "The plan is simple.");
    const { box } = partsOf(page);
    await box.fill("approve");
    const refused = page.waitForResponse(/\/steer$/);
    await box.press("Enter");
    assert.equal((await refused).status(), 409);
    await shows(page.getByRole("region", { name: "Steering" }).getByRole("alert"), "a steer is never taken as one");
    assert.equal(await box.inputValue(), "approve");
    await assertAccessible(page, "question");

    await question.getByRole("textbox", { name: "Note" }).fill("mind the cache");
    await button(question, "Approve").click();
    await question.waitFor({ state: "detached" });
    const { properties, actor } = await run.event("interview.completed");
    assert.deepEqual([properties.answer, properties.note, actor.auth_method], ["A", "mind the cache", "cookie"]);

    await page.getByRole("alert").waitFor({ state: "detached" });

    await button(page, "Cost").click();
    await page.getByRole("row", { name: "plan@1 200 0 20 $0.0006" }).waitFor();
    await page.getByRole("row", { name: "claude-sonnet-5-6 200 0 20 $0.0006" }).waitFor();
    await assertAccessible(page, "cost");

    await button(page, "Pause").click();
    await button(page, "Go on").click();
    await run.event("run.unpause.requested");
    await button(page, "Cancel").click();
    await button(page, "Cancel the run").click();
    assert.equal((await run.ended()).properties.reason, "cancelled");
    await button(page, "Fork").click();
    await page.getByRole("combobox", { name: "After" }).selectOption("plan@1");
    await assertAccessible(page, "fork");
    await button(page, "Create the fork").click();
    await button(page, "Start").click();
    await button(page, "Revise").click();
    // Only the key that `fabro web` lent can have paid for this.
    await page.getByRole("region", { name: "Question from gate@2" }).getByRole("textbox").fill("half a note");
    await world.ok(["answer", "last", "approve"]);
    await shows(page.getByRole("alert"), "closed from elsewhere");
    assert.equal(await box.inputValue(), "half a note");
  },
  { files: { "notes.txt": "old\n" } },
);

inBrowser("a supervisor restart under an open page leaves no gap and no repeat", async (world, page) => {
  const run = await world.start(ONE_AGENT);
  await page.goto(`/runs/${run.id}`);
  const { box, transcript, toasts } = partsOf(page);
  (await world.model.next()).delta("Step 1.").shell("true");
  (await world.model.next()).delta("Lost with the worker.");
  await shows(transcript, "Lost with the worker.");

  await page.route("**/api/**", (route) => route.abort());
  await world.kill(await world.supervisorPid());
  await shows(page.getByRole("status"), "Reconnecting");
  await world.ok(["steer", run.id, "while you were away"]);
  let request = await world.model.next();
  for (const step of [2, 3]) {
    request.delta(`Step ${step}.`).shell("true");
    request = await world.model.next();
  }
  request.delta("Step 4,");
  await page.unroute("**/api/**");
  await shows(transcript, "Step 4,");
  await page.getByText("Reconnecting").waitFor({ state: "detached" });
  await shows(toasts, "while you were away");

  request.delta(" whole.").shell("true");
  await world.model.next();
  await world.ok(["server", "restart"]);
  request = await world.model.next();
  await box.fill("and back");
  await box.press("Enter");
  await shows(partsOf(page).receipts, "queued");
  world.model.respond = (later) => (later.steers.length === 2 ? later.say("Step 5.") : later.shell("true"));
  request.shell("true");
  await shows(page.getByRole("main"), "succeeded");
  await shows(transcript, "Step 5.");
  const said = (await transcript.innerText()).match(/Step \d[.,].*|Lost.*|while you were away|and back/g);
  assert.deepEqual(
    said.filter((text) => text.startsWith("Step")),
    ["Step 1.", "Step 2.", "Step 3.", "Step 4, whole.", "Step 5."],
  );
  assert.deepEqual(
    said.filter((text) => !text.startsWith("Step")),
    ["while you were away", "and back"],
  );
});

inBrowser("markup in a reply, a label, a goal or a steer stays inert", async (world, page) => {
  const visits = [];
  const elsewhere = await serve(world, (request, response) => visits.push(request.url) && response.end());
  const markup = `Look: <script>alert(1)</script><img src=${elsewhere}/a onerror=alert(2)> [click](javascript:alert(3)) ![seen](${elsewhere}/b) <a href='javascript:alert(4)'>a</a>`;
  const source =
    workflow(`work [prompt="Work", label="${markup}", URL="javascript:alert(5)"]; gate [shape=hexagon, label="${markup}"]
    start -> work -> gate; gate -> exit [label="${markup}"]`);
  const run = await world.start(source, ["--goal", markup, "--name", markup]);
  await page.getByRole("link", { name: /^Look: <script>/ }).click();
  await run.steer(markup);
  const first = await world.model.next();
  world.model.respond = (request) => request.think(markup).say(`${markup}\n\n[fine](https://example.com/)`);
  first.shell(`echo "${markup}"`);
  await page.getByRole("region", { name: /^Question/ }).waitFor();
  await page.getByRole("button", { name: /^work@1/ }).click();
  await button(page, "Ask Fabro").click();
  await page.getByRole("textbox", { name: "Ask about this run" }).fill(markup);
  await page.keyboard.press("Enter");
  await shows(page.getByRole("log"), "fine");
  for (const fold of await page.locator("details:not([open]) > summary").elementHandles()) await fold.click();

  await shows(page.locator("svg"), "<script>alert(1)");
  assert.match(
    await page.locator(".transcript .markdown").last().innerText(),
    /<script>alert\(1\)<\/script>.*click \[image: seen\]/s,
  );
  const found = await page.evaluate(() => ({
    elements: document.querySelectorAll("#app :is(script, img, image, iframe, [onerror])").length,
    links: [...new Set([...document.querySelectorAll("a")].map((link) => link.getAttribute("href")))],
  }));
  assert.deepEqual(
    [found, visits],
    [{ elements: 0, links: ["/", "/openapi.json", "/new", `${elsewhere}/a`, "https://example.com/"] }, []],
  );
});

inBrowser("an Ask Fabro conversation is steered while it replies, and outlasts a reload", async (world, page) => {
  world.commit();
  const { run_id } = await world.json([
    "create",
    world.write("flow.fabro", workflow('x [script="true"]; start -> x -> exit')),
  ]);
  await page.goto(`/runs/${run_id}`);
  await button(page, "Ask Fabro").click();
  await shows(page, "The run has no workspace until it starts.");
  await button(page, "Start").click();
  await shows(page.getByRole("main"), "succeeded");
  const [log, box] = [page.getByRole("log"), page.getByRole("textbox", { name: "Ask about this run" })];
  await button(log, "Did anything go wrong?").click();
  (await world.model.next()).tool("fabro_run_get", {}).finish();
  const reply = (await world.model.next()).delta("Nothing went");
  await shows(log, "Nothing went");
  await box.fill("and be brief");
  await box.press("Enter");
  await shows(log, "Steers this turn");

  await page.reload();
  await shows(log, "Nothing went");
  reply.say(" wrong.");
  const steered = await world.model.next();
  assert.deepEqual(steered.steers, ["and be brief"]);
  steered.say("No.");
  await button(page, "Stop").waitFor({ state: "detached" });
  await shows(log, "No.");
  await box.fill("Why not?");
  await box.press("Enter");
  const later = (await world.model.next()).delta("Never finished");
  assert.deepEqual(later.assistantTexts.filter(Boolean), ["Nothing went wrong.", "No."]);
  await shows(log, "Never finished");
  await button(page, "Stop").click();
  await shows(log, "Stopped.");
  const lines = (await log.innerText())
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  assert.deepEqual(lines, [
    "Did anything go wrong?",
    "fabro_run_get",
    "Nothing went wrong.",
    "and be brief",
    "No.",
    "Why not?",
    "Never finished",
    "Stopped.",
  ]);
  await assertAccessible(page, "ask");

  await box.fill("And now?");
  await box.press("Enter");
  (await world.model.next()).fail(429, "Rate limit reached", { "retry-after": "1" });
  await shows(log, /Rate limit reached.* Trying again\./);
  const slow = (await world.model.next()).delta("Still");
  await button(page, "New conversation").click();
  await button(log, "What has it changed?").click();
  (await world.model.next()).say("Nothing at all.");
  await shows(log, "Nothing at all.");
  slow.say(" here.");
  const saved = page.getByRole("combobox", { name: "Saved conversations" });
  await saved.selectOption({ label: "Did anything go wrong?" });
  await shows(log, "Still here.");
  await saved.selectOption({ label: "What has it changed?" });
  await box.fill("half a question");
  await box.press("Escape");
  await button(page, "Ask Fabro").click();
  await page.waitForFunction(() => document.querySelector(".ask textarea")?.value === "half a question");
  rmSync((await world.ok(["path", run_id])).trim(), { recursive: true });
  await page.reload();
  await shows(page, "The run's workspace is gone.");
  await shows(log, "Nothing at all.");
  await world.ok(["rm", run_id]);
  await shows(page, "There is no run");
});

inBrowser(
  "on a phone and by keyboard: the board's states, its Steer button, and signing in again",
  async (world, page) => {
    await shows(page, "No runs here yet");
    await assertAccessible(page, "empty");
    const run = await world.start(ONE_AGENT, ["--name", "busy"]);
    await world.finish('x [script="false"]; start -> x', ["--name", "broken"]);
    await world.start(workflow('gate [shape=hexagon, label="Ship it?"]; start -> gate; gate -> exit [label="Yes"]'), [
      "--name",
      "asking",
    ]);
    await shows(page, "Ship it?");
    assert.deepEqual(await page.getByRole("heading", { level: 3 }).allInnerTexts(), ["asking", "busy", "broken"]);
    await assertAccessible(page, "board");

    while ((await page.evaluate("document.activeElement.ariaLabel")) !== "Steer busy") await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor();
    await page.keyboard.type("from the board");
    await page.keyboard.press("Enter");
    await shows(page.getByRole("dialog"), "queued");
    assert.equal((await run.receipts())[0].text, "from the board");
    await assertAccessible(page, "board-steer");
    await page.keyboard.press("Escape");
    await page.waitForFunction(() => document.activeElement.ariaLabel === "Steer busy");

    await page.goto("/runs/01ARZ3NDEKTSV4RRFFQ69G5FAV");
    await shows(page, "There is no run");
    await page.context().clearCookies();
    assert.equal((await page.goto(`/runs/${run.id}`)).status(), 401);
    await assertAccessible(page, "sign-in");
    await page.getByLabel("Or paste what is in ~/home/token").fill(world.read(`${world.home}/token`));
    await page.keyboard.press("Enter");
    await shows(partsOf(page).receipts, "from the board");
    await assertAccessible(page);
  },
  { viewport: { width: 375, height: 720 } },
);
