import { openBrowser } from "../support/browser.ts";
import { copyRun, stretchableRun } from "../support/stored-runs.ts";
import { ONE_AGENT, workflow } from "../support/world.ts";
import { timing } from "./measure.ts";

const EVENTS = 50_000;
const RUNS = 1000;

/** From the input to the frame that has its effect, as the page's own clock has it. */
async function timeInput(page, act, isShown) {
  const painted = page.evaluate(`new Promise((resolve) => addEventListener("keydown", ({ timeStamp }) => {
    const look = () => requestAnimationFrame(() => (${isShown} ? setTimeout(() => resolve(performance.now() - timeStamp)) : look()));
    look();
  }, { once: true }))`);
  await page.evaluate("0");
  await act();
  return painted;
}

export async function benchWeb(world) {
  const { run, stretch } = await stretchableRun(world);
  const short = await world.finish('x [script="true"]; start -> x -> exit');
  const asking = await world.start(workflow('gate [shape=hexagon]; start -> gate; gate -> exit [label="Yes"]'));
  await asking.event("run.blocked");
  await world.ok(["server", "stop"]);
  const longIds = Array.from({ length: 5 }, () => copyRun(world, run, stretch(EVENTS)));
  for (let count = 0; count < RUNS - 18; count++) copyRun(world, count % 5 === 0 ? asking : short);
  // The first start indexes them. After the second, no journal of a finished run is in memory.
  await world.ok(["server", "start"]);
  await world.ok(["server", "restart"]);
  const page = await openBrowser(world);
  const timeLoad = async (path, selector) => {
    await page.goto("about:blank");
    const began = performance.now();
    await page.goto(path, { waitUntil: "commit" });
    await page.waitForFunction(selector);
    return performance.now() - began;
  };

  const opens = [];
  for (const id of longIds)
    opens.push(
      await timeLoad(`/runs/${id}`, () =>
        document.querySelector(".transcript")?.textContent.includes("The last reply."),
      ),
    );

  world.model.respond = (request) => setTimeout(() => request.shell("true"), 500);
  for (let count = 0; count < 10; count++) await world.start(ONE_AGENT);
  const loads = [];
  for (let trial = 0; trial < 5; trial++) loads.push(await timeLoad("/", () => document.querySelector(".card")));
  await page.getByRole("searchbox").focus();
  const keys = [];
  for (let trial = 0; trial < 50; trial++) {
    keys.push(await timeInput(page, () => page.keyboard.press("~"), '!document.querySelector(".card")'));
    keys.push(await timeInput(page, () => page.keyboard.press("Backspace"), 'document.querySelector(".card")'));
  }
  return [
    timing(`The page of a run of ${EVENTS} events, first opening`, opens, "2,000 ms"),
    timing(`The board of ${RUNS} runs, opening`, loads, ""),
    timing("The same: a key in its filter, to the next frame", keys, "100 ms"),
  ];
}
