// The clipboard programs are stand-ins that print what the real ones do.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { png } from "../support/images.ts";
import { inTerminal, onScreen, runOnTerminal } from "../support/terminal.ts";
import { heldUntil, ONE_AGENT } from "../support/world.ts";

const [RED, BLUE] = await Promise.all([png("red"), png("blue")]);
const byType = (listing) =>
  `case "$*" in *${listing}) echo text/html; [ -e ~/clipboard ] && echo image/png;; *image/png) ${heldUntil("go")}; cat ~/clipboard;; esac`;
const DESKTOPS = {
  xclip: [{ DISPLAY: "none" }, byType("TARGETS")],
  "wl-paste": [{ WAYLAND_DISPLAY: "none", DISPLAY: "none" }, byType("--list-types")],
  "powershell.exe": [{ WSL_DISTRO_NAME: "Debian", WAYLAND_DISPLAY: "none" }, "base64 -w0 ~/clipboard; printf '\\r\\n'"],
};
const ON_LINUX = process.platform === "linux" ? {} : { skip: "it needs Linux" };

for (const [program, [env, script]] of Object.entries(DESKTOPS))
  onScreen(
    `Ctrl-V pastes an image with ${program}, and Enter waits for it`,
    async (world) => {
      chmodSync(world.write(join(world.root, "tools", program), `#!/bin/sh\n${script}\n`), 0o755);
      const PATH = `${world.root}/tools:${world.env.PATH}`;
      const { terminal, request } = await runOnTerminal(world, ONE_AGENT, { env: { ...env, PATH } });
      terminal.press("C-v");
      await terminal.shows(/The clipboard holds no PNG/);
      world.write("../clipboard", RED);
      terminal.press("C-v");
      terminal.type("this overlaps");
      await terminal.shows(/> this overlaps.*with 1 image/s);
      terminal.press("Enter");
      await terminal.shows(/ing.*: this overlaps/);
      world.release("go");
      await terminal.shows(/waiting \(with 1 image\): this overlaps/);
      request.finish();
      const next = await world.model.next();
      assert.deepEqual([next.steers.length, next.images.map(({ bytes }) => bytes)], [1, [RED]]);
    },
    ON_LINUX,
  );

onScreen(
  "a dropped file is attached, returns with a withdrawn steer, and goes with Backspace",
  async (world) => {
    const { terminal, request } = await runOnTerminal(world);
    terminal.press("C-v");
    await terminal.shows(/There is no clipboard here/);
    const [red, blue] = [RED, BLUE].map((file, at) => world.write(join(world.project, `shot ${at}.png`), file));
    terminal.paste(red.replaceAll(" ", "\\ "));
    terminal.paste(`'${blue}' `);
    await terminal.shows(/with 2 images ─/);
    terminal.press("Enter");
    await terminal.shows(/waiting \(with 2 images\)/);
    terminal.press("C-r");
    await terminal.shows(/with 2 images ─/);
    terminal.press("C-u", "BSpace");
    await terminal.shows(/with 1 image ─/);
    terminal.press("Enter");
    await terminal.shows(/waiting \(with 1 image\): Look at the attached image/);
    request.finish();
    assert.deepEqual(
      (await world.model.next()).images.map(({ bytes }) => bytes),
      [RED],
    );
  },
  ON_LINUX,
);

onScreen("top takes several files that are dropped at once, and says so if they go unsent", async (world) => {
  await world.start(ONE_AGENT);
  const terminal = inTerminal(world, ["top"]);
  await terminal.shows(/● /);
  terminal.press("C-s");
  await terminal.shows(/Type a correction/);
  const [red, blue] = [RED, BLUE].map((file, at) => world.write(join(world.project, `shot ${at}.png`), file));
  terminal.paste(`'${red}' ${pathToFileURL(blue)}`);
  await terminal.shows(/with 2 images ─/);
  terminal.press("C-d");
  await terminal.shows(/The 2 images that you attached went unsent/);
});
