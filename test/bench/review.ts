import { button, openBrowser } from "../support/browser.ts";
import { finishTask } from "../support/landing.ts";
import { figure, median, timing } from "./measure.ts";

const TRIALS = 10;
/** Half of a file's lines are replaced, so its diff has this many added and deleted lines. */
const LINES = 40;

const sourceOf = (file) =>
  Array.from({ length: LINES }, (_, at) =>
    at % 2 ? `export const before${at} = await load(${file}, "${at}");\n` : `// Part ${at} of module ${file}.\n`,
  ).join("");
const pathOf = (file) => `src/${file < 50 ? "few" : "many"}/part${Math.floor(file / 10)}/module${file}.ts`;

export async function benchReview(world) {
  world.commit(Object.fromEntries(Array.from({ length: 500 }, (_, file) => [pathOf(file), sourceOf(file)])));
  const change = (directory) => finishTask(world, `find ${directory} -name '*.ts' | xargs sed -i s/before/after/`);
  const runs = [await change("src/few"), await change("src")];
  const page = await openBrowser(world);
  const times = [[], []];
  for (let trial = 0; trial < TRIALS; trial++)
    for (const [index, run] of runs.entries()) {
      await page.evaluate(() => sessionStorage.clear());
      await page.goto(`/runs/${run.id}`);
      await button(page, "Changes").waitFor();
      // From the click to the frame that has highlighted code, by the page's own clock.
      times[index].push(
        await page.evaluate(`new Promise((resolve) => {
          const tab = [...document.querySelectorAll("button")].find(({ textContent }) => textContent === "Changes");
          const began = performance.now();
          const isShown = () => document.querySelector("diffs-container")?.shadowRoot?.querySelector("[data-line] span[style]");
          const look = () => requestAnimationFrame(() => (isShown() ? setTimeout(() => resolve(performance.now() - began)) : look()));
          tab.click();
          look();
        })`),
      );
    }
  return [
    timing(`A diff of 50 files and ${50 * LINES} lines, opening`, times[0], ""),
    timing(`A diff of 500 files and ${500 * LINES} lines, opening`, times[1], ""),
    figure("The second against the first", (median(times[1]) / median(times[0])).toFixed(2), "1.5"),
  ];
}
