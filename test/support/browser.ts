import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { chromium } from "playwright-core";
import { needs } from "./terminal.ts";
import { scenario } from "./world.ts";

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const shows = (scope, text) => scope.getByText(text).first().waitFor();
export const partsOf = (page) => ({
  box: page.getByRole("textbox", { name: "Steer" }),
  composer: page.getByRole("region", { name: "Steering" }),
  receipts: page.getByRole("group", { name: "Receipts" }),
  transcript: page.getByRole("group", { name: "Transcript" }),
  toasts: page.getByRole("region", { name: "Notifications" }),
});
export const boxHolds = (page, text) =>
  page.waitForFunction((wanted) => document.querySelector(".composer textarea")?.value === wanted, text);

/** Opens a tab of the run's page, and gives its panel. */
export async function openView(page, run, name) {
  await page.goto(`/runs/${run.id}`);
  await button(page, name).click();
  return page.getByLabel(name, { exact: true });
}

/** Sends the composer's text with Enter, and waits until the supervisor has it. */
export async function sendSteer(page, text) {
  const { box } = partsOf(page);
  await box.fill(text);
  await Promise.all([page.waitForResponse(/\/(?:steer|continue)$/), box.press("Enter")]);
}

/** Pastes or drops files, each given as `{ name, type, bytes }`. */
export function giveFiles(target, how, files) {
  return target.evaluate(
    (element, [how, files]) => {
      const data = new DataTransfer();
      for (const { name, type, bytes } of files) data.items.add(new File([new Uint8Array(bytes)], name, { type }));
      const init = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      element.dispatchEvent(how === "paste" ? new ClipboardEvent(how, init) : new DragEvent(how, init));
    },
    [how, files.map((file) => ({ ...file, bytes: [...Buffer.from(file.bytes)] }))],
  );
}

/** Presses Tab until the control of that name has the focus. */
export async function tabTo(page, role, name) {
  const control = page.getByRole(role, { name, exact: true });
  await control.waitFor();
  for (let presses = 0; !(await control.evaluate((element) => element === document.activeElement)); presses++) {
    assert.ok(presses < 100, `Tab never reaches ${name}`);
    await page.keyboard.press("Tab");
  }
  await control.and(page.locator(':not([aria-disabled="true"])')).waitFor();
}

/** A Chromium from the PATH, with a scratch home, and signed in to the world's supervisor. */
export async function openBrowser(world, options = {}) {
  const home = mkdtempSync("/tmp/fabro-browser-");
  const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, env: { PATH: process.env.PATH, HOME: home } });
  const { url, sign_in_url } = await world.web();
  const context = await browser.newContext({
    baseURL: url,
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
    ...options,
  });
  const page = await context.newPage();
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on("dialog", (dialog) => page.faults.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
  page.on(
    "request",
    (request) =>
      [url, page.otherOrigin].includes(new URL(request.url()).origin) ||
      page.faults.push(`it asked for ${request.url()}`),
  );
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && page.faults.push(message.text()));
  world.cleanups.push(async () => {
    await browser.close();
    rmSync(home, { recursive: true, force: true });
  });
  await page.goto(sign_in_url);
  return page;
}

/** It fails if the page throws, opens an alert or asks another host for anything. `files` make the project a repository. */
export function inBrowser(name, body, { files, env, ...options } = {}) {
  return scenario(
    name,
    async (world) => {
      if (files) world.commit(files);
      const page = await openBrowser(world, options);
      await body(world, page);
      assert.deepEqual(page.faults, []);
    },
    { ...needs("chromium"), env, timeout: 120_000 },
  );
}

/** Runs in the page. A word is broken if its letters lie on two lines. */
function layoutFaults() {
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page is wider than its window"] : [];
  const labels = "button:not(.file-tree *, .other-environments *), .button, .badge, td, thead th, .run-header .facts";
  for (const element of document.querySelectorAll(labels)) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    for (let node = walker.nextNode(); node; node = walker.nextNode()) {
      for (const { index, 0: word } of node.data.matchAll(/[^ \n-]+/g)) {
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + word.length);
        if (new Set([...range.getClientRects()].map(({ top }) => Math.round(top))).size > 1)
          faults.push(`"${word}" is broken`);
      }
    }
  }
  return faults;
}

/** Checks with axe in both colour schemes, and that the page fits a laptop and two phones. */
export async function assertAccessible(page, name) {
  await page.evaluate(readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8"));
  const pictures = name && process.env.FABRO_TEST_SCREENSHOTS;
  const own = page.viewportSize();
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate("axe.run()");
    assert.deepEqual(
      violations.flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary }) => `${colorScheme}, ${id}: ${html} ${failureSummary}`),
      ),
      [],
    );
    for (const width of pictures || colorScheme === "light" ? [1280, 390, 320] : []) {
      await page.setViewportSize({ width, height: 800 });
      if (pictures) await page.screenshot({ path: `${pictures}/${name}-${width}-${colorScheme}.png`, fullPage: true });
      assert.deepEqual(await page.evaluate(layoutFaults), [], `at ${width} px`);
    }
    await page.setViewportSize(own);
  }
}
