// `npm run picture`: runs the bundled example in tmux, undoes its wrong turn, and saves the screen and the run's page for the README.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { chromium } from "playwright-core";
import { BIN, demoProject, ROOT, RUN_ARGUMENTS } from "./demo-project.ts";
import { screenSvg, THEMES } from "./screen-svg.ts";

const [COLUMNS, ROWS] = [100, 27];
const TIMEOUT_MS = 60_000;

const { cwd, env, fabro, remove, undoWrongTurn } = demoProject();
const options = {
  cwd,
  env: { ...env, NO_COLOR: undefined, CI: undefined, LANG: "C.UTF-8" },
  encoding: "utf8",
} as const;
const tmux = (...words: string[]): string =>
  execFileSync("tmux", ["-S", join(cwd, "..", "tmux"), "-f", "/dev/null", ...words], options);

async function screenWith(text: string): Promise<string> {
  for (const giveUpAt = Date.now() + TIMEOUT_MS; Date.now() < giveUpAt; await delay(20)) {
    const screen = tmux("capture-pane", "-p", "-e", "-N");
    if (screen.includes(text)) return screen;
  }
  throw new Error(`The screen never showed "${text}".`);
}

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, env: { PATH: env.PATH ?? "", HOME: env.HOME ?? "" } });
try {
  const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
  const size = ["-x", String(COLUMNS), "-y", String(ROWS)];
  tmux("set", "-g", "status", "off", ";", "new-session", "-d", ...size, process.execPath, BIN, ...RUN_ARGUMENTS);
  await screenWith("I will start");
  await page.goto(fabro("web", "last", "--bind", "0", "--no-open"));
  await screenWith("Nothing fails now");
  undoWrongTurn();
  await screenWith("That is a one-line");
  tmux("send-keys", "then run the linter too", "C-t", "and keep the commit sm");
  writeFileSync(
    join(ROOT, "docs", "terminal.svg"),
    screenSvg(await screenWith("run the tests again"), COLUMNS, THEMES.dark),
  );
  await page.screenshot({ path: join(ROOT, "docs", "web.png") });
} finally {
  await browser.close();
  tmux("kill-server");
  remove();
}
