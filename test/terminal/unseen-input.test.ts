import assert from "node:assert/strict";
import { inBrowser } from "../support/browser.ts";
import { inTerminal, onScreen, runOnTerminal } from "../support/terminal.ts";
import { ONE_AGENT, workflow } from "../support/world.ts";

const button = (scope, name) => scope.getByRole("button", { name, exact: true });
const answersOf = (run) =>
  run.named("interview.completed").map(({ properties }) => [properties.answer, properties.note]);
const GATES =
  workflow(`first [shape=hexagon, label="Go on?"]; second [shape=hexagon, label="Really?"]; work [prompt="Work"]
  start -> first; first -> second [label="[A] Approve"]; first -> exit [freeform=true]
  second -> work [label="[S] Surely"]; second -> exit [label="[Q] Quit"]; work -> exit`);

inBrowser("a second click does not allow the command that took the place of the first", async (world, page) => {
  const run = await world.start(ONE_AGENT, ["--permissions", "read-only"]);
  (await world.model.next()).shell("touch first");
  await page.goto(`/runs/${run.id}`);
  await page.getByRole("textbox", { name: "Note" }).fill("only this file");
  // This clicks in the instant that the next question appears, however slow the machine is.
  await page.evaluate(`new MutationObserver((_, observer) => {
    const card = document.querySelector(".question");
    if (!card?.textContent.includes("touch second")) return;
    observer.disconnect();
    card.querySelector("button").click();
  }).observe(document.body, { childList: true, subtree: true })`);
  const once = page.locator(".question button").first();
  await once.click();
  (await world.model.next()).shell("touch second");
  await page.locator(".question", { hasText: "touch second" }).waitFor();

  // However late they come, the rest of a double click and the repeats of a held Enter do nothing.
  await once.click({ trial: true });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.getByRole("textbox", { name: "Steer" }).focus();
  await page.keyboard.down("Enter");
  await once.focus();
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");

  await button(page, "Deny").click();
  await world.model.next();
  assert.deepEqual([world.exists("first"), world.exists("second")], [true, false]);
  assert.deepEqual(
    answersOf(run).map(([, note]) => note),
    ["only this file", undefined],
  );
});

inBrowser("own words outlast a reload, go with the option chosen, and outlast their question", async (world, page) => {
  const run = await world.start(GATES);
  await page.goto(`/runs/${run.id}`);
  await page.getByRole("textbox", { name: "Your own answer" }).fill("keep the old flag");
  await page.getByRole("textbox", { name: "Note" }).fill("and be quick");
  await page.reload();
  await button(page, "Approve").click();
  await page.getByRole("region", { name: "Question from second@1" }).getByRole("textbox").fill("half a note");
  assert.deepEqual(answersOf(run), [["A", "keep the old flag\nand be quick"]]);

  await page.goto("/");
  await run.answer("S");
  assert.match((await world.model.next()).raw, /keep the old flag/);
  await page.goto(`/runs/${run.id}`);
  await page.getByText("what you typed for it is here").waitFor();
  assert.equal(await page.getByRole("textbox", { name: "Steer" }).inputValue(), "half a note");
});

onScreen("own words go with the option chosen, and repeated keys answer and send nothing more", async (world) => {
  const run = await world.start(GATES);
  const terminal = inTerminal(world, ["attach", run.id]);
  await terminal.shows(/\^O to answer/);
  terminal.type("half a steer");
  terminal.press("C-o");
  terminal.type("keep the old flag");
  terminal.press("Up", "Enter");
  await terminal.shows(/Really\?\n.*\n.*\n +\^O to answer/);
  assert.deepEqual(answersOf(run), [["A", "keep the old flag"]]);

  terminal.press("C-o", "Enter");
  const request = await world.model.next();
  assert.match(request.raw, /keep the old flag/);
  await terminal.loses(/\[Q\] Quit/);
  terminal.press("End", "C-x", "C-x");
  terminal.type("last");
  terminal.press("Enter");
  await run.event("run.steer", ({ properties }) => properties.text === "last");
  assert.deepEqual(run.named("run.interrupt"), []);
});

onScreen("Enter does not answer a question that is not yet on the screen", async (world) => {
  const source = workflow(`fork [shape=component]; join [shape=tripleoctagon]; a [shape=hexagon]; b [shape=hexagon]
    start -> fork; fork -> a; fork -> b; a -> join [label="Yes"]; b -> join [label="Yes"]; join -> exit`);
  const run = await world.start(source);
  const terminal = inTerminal(world, ["attach", run.id]);
  await terminal.shows(/1 of 2 questions/);
  terminal.press("C-o", "C-o", "Enter");
  await terminal.shows(/2 of 2 questions.*only just appeared.*Enter answer/s);
  assert.deepEqual(answersOf(run), []);
});

onScreen("the note of an answer that the supervisor never confirmed is printed on leaving", async (world) => {
  const { terminal, request, run } = await runOnTerminal(world, ONE_AGENT, { args: ["--permissions", "read-only"] });
  request.shell("touch made");
  await terminal.shows(/\^O to answer/);
  terminal.press("C-o", "Tab");
  terminal.type("only this file");
  await terminal.shows(/Note: only this file/);
  const supervisor = await world.supervisorPid();
  process.kill(supervisor, "SIGSTOP");
  world.cleanups.push(() => process.kill(supervisor, "SIGCONT"));
  terminal.press("Enter", "C-d");
  await terminal.exited();
  assert.match(terminal.screen(), /only this file'/);
  assert.deepEqual(answersOf(run), []);
});
