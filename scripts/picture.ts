// `npm run picture`: runs the bundled example in tmux, types a steer, and saves the screen as the README's picture.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { BIN, demoProject, ROOT, RUN_ARGUMENTS, STEER } from "./demo-project.ts";
import { screenSvg, THEMES } from "./screen-svg.ts";

const [COLUMNS, ROWS] = [100, 21];
const PATIENCE_MS = 60_000;

const { cwd, env, remove } = demoProject();
const options = {
  cwd,
  env: { ...env, NO_COLOR: undefined, CI: undefined, LANG: "C.UTF-8" },
  encoding: "utf8",
} as const;
const tmux = (...words: string[]): string =>
  execFileSync("tmux", ["-S", join(cwd, "..", "tmux"), "-f", "/dev/null", ...words], options);

async function screenWith(text: string): Promise<string> {
  for (const giveUpAt = Date.now() + PATIENCE_MS; Date.now() < giveUpAt; await delay(20)) {
    const screen = tmux("capture-pane", "-p", "-e", "-N");
    if (screen.includes(text)) return screen;
  }
  throw new Error(`The screen never showed "${text}".`);
}

try {
  const size = ["-x", String(COLUMNS), "-y", String(ROWS)];
  tmux("set", "-g", "status", "off", ";", "new-session", "-d", ...size, process.execPath, BIN, ...RUN_ARGUMENTS);
  await screenWith("There is the cause");
  tmux("send-keys", STEER, "Enter");
  await screenWith("That is a one-line");
  tmux("send-keys", "then run the linter too", "C-t", "and keep the commit sm");
  writeFileSync(
    join(ROOT, "docs", "terminal.svg"),
    screenSvg(await screenWith("run the tests again"), COLUMNS, THEMES.dark),
  );
} finally {
  tmux("kill-server");
  remove();
}
