import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { chromium } from "playwright-core";
import { needs } from "./terminal.ts";
import { scenario } from "./world.ts";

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
    (request) => request.url().startsWith(`${url}/`) || page.faults.push(`it asked for ${request.url()}`),
  );
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && page.faults.push(message.text()));
  world.cleanups.push(async () => {
    await browser.close();
    rmSync(home, { recursive: true, force: true });
  });
  await page.goto(sign_in_url);
  return page;
}

/** It fails if the page throws, opens an alert or asks another host for anything. */
export function inBrowser(name, body, options = {}) {
  return scenario(
    name,
    async (world) => {
      const page = await openBrowser(world, options);
      await body(world, page);
      assert.deepEqual(page.faults, []);
    },
    needs("chromium"),
  );
}

export async function assertAccessible(page) {
  await page.evaluate(readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8"));
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate("axe.run()");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary }) => `${colorScheme}, ${id}: ${html} ${failureSummary}`),
      ),
      [],
    );
  }
  assert.ok(
    await page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
    "the page is no wider than its window",
  );
}
