import assert from "node:assert/strict";
import { button, giveFiles, openBrowser, partsOf, sendSteer, shows } from "../support/browser.ts";
import { png } from "../support/images.ts";
import { callShell, timesIn, withAgents } from "../support/real-agents.ts";
import { heldUntil } from "../support/world.ts";

withAgents("Claude Code is started, steered, reviewed, interrupted and applied from the page", async (world) => {
  world.commit({ "a.txt": "old\n" });
  const page = await openBrowser(world);
  const { box, receipts, transcript } = partsOf(page);
  await page.goto("/new");
  await page.getByRole("textbox", { name: "Task" }).fill("renew a.txt");
  await page.getByLabel("Model or agent").fill("cli:claude");
  await button(page, "Start").click();
  callShell(await world.model.next(), `echo new > a.txt; ${heldUntil("reviewed")}`);

  await button(page, "Changes").click();
  await button(page, "Comment on a.txt").click();
  await page.getByRole("textbox", { name: "Your comment" }).fill("shout it");
  await button(page, "Add to the review").click();
  await giveFiles(box, "paste", [{ name: "loud.png", type: "image/png", bytes: await png("red") }]);
  await shows(page, "loud.png");
  await sendSteer(page, "like this picture");
  world.release("reviewed");
  const steered = await world.model.next();
  assert.ok(steered.toolNames.includes("Bash"));
  assert.deepEqual(
    [timesIn(steered, "shout it"), timesIn(steered, "like this picture"), steered.images.length],
    [1, 1, 1],
  );
  await shows(receipts, "delivered");

  steered.delta("I will rewrite everything");
  await button(page, "Transcript").click();
  await shows(transcript, "I will rewrite everything");
  await box.fill("only that line");
  await button(page, "Interrupt").click();
  const interrupted = await world.model.next();
  assert.equal(timesIn(interrupted, "only that line"), 1);
  callShell(interrupted, "echo NEW > a.txt");
  (await world.model.next()).say("Shouted.");
  await shows(page.locator(".run-header"), "succeeded");
  await button(page, "Land").click();
  await button(page, "Apply").click();
  await shows(page, "Applied 1 file: a.txt");
  assert.deepEqual([world.read("a.txt"), page.faults], ["NEW\n", []]);
});
