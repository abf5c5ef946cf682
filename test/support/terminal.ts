import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { shellQuote } from "@fabro/protocol";
import { eventually } from "./processes.ts";
import { BIN, ONE_AGENT, scenario } from "./world.ts";

export const needs = (...programs) => ({
  skip:
    programs.some((program) => spawnSync("sh", ["-c", `command -v ${program}`]).status !== 0) &&
    `needs ${programs.join(", ")} on the PATH; .ci/run names the Debian packages`,
});
const NEEDS_TMUX = needs("tmux");

/** Runs a program on a real terminal, in a tmux server of its own, with `fabro` on its PATH. */
export function onTerminal(world, command, { size = [100, 40], env } = {}) {
  const directory = mkdtempSync(join(world.root, "t"));
  const [socket, record] = ["socket", "record"].map((name) => join(directory, name));
  mkdirSync(join(directory, "bin"));
  symlinkSync(BIN, join(directory, "bin", "fabro"));
  writeFileSync(record, "");
  const PATH = [join(directory, "bin"), dirname(process.execPath), world.env.PATH].join(":");
  const options = { cwd: world.project, env: { ...world.env, PATH, LANG: "C.UTF-8", ...env }, encoding: "utf8" };
  const tmux = (...words) => execFileSync("tmux", ["-S", socket, "-f", "/dev/null", ...words], options);
  const dimensions = ([width, height]) => ["-x", String(width), "-y", String(height)];
  tmux(
    ...["set", "-g", "status", "off", ";", "new-session", "-d", ...dimensions(size), ...command, ";"],
    ...["pipe-pane", `cat >> ${shellQuote(record)}`],
  );
  const close = () => spawnSync("tmux", ["-S", socket, "kill-server"]);
  world.cleanups.push(close);
  const terminal = {
    tmux,
    close,
    /** With its scrollback. */
    screen: () => tmux("capture-pane", "-p", "-J", "-S", "-"),
    /** Every byte that was written to it. */
    received: () => readFileSync(record, "utf8"),
    press: (...keys) => tmux("send-keys", ...keys),
    type: (text) => tmux("send-keys", "-l", "--", text),
    paste: (text, flags = ["-p"]) => tmux("set-buffer", "--", text, ";", "paste-buffer", ...flags),
    resize: (to) => tmux("resize-window", ...dimensions(to)),
    until: (holds, what) =>
      eventually(() => holds(terminal.screen())).catch(() => assert.fail(`It never ${what}:\n${terminal.screen()}`)),
    shows: (pattern) => terminal.until((screen) => pattern.test(screen), `showed ${pattern}`),
    loses: (pattern) => terminal.until((screen) => !pattern.test(screen), `lost ${pattern}`),
    /** Waits for the exit code, and fails unless the terminal is as a shell expects it. */
    async exited() {
      await terminal.shows(/exit code \d+, .*\n/);
      const [, code, modes] = /exit code (\d+), (.*)/.exec(terminal.screen());
      const flags = tmux("display", "-p", "cursor #{cursor_flag} wrap #{wrap_flag} other screen #{alternate_on}");
      assert.equal(`${modes.trim()}, ${flags.trim()}`, "same modes, cursor 1 wrap 1 other screen 0");
      await eventually(() => terminal.received().includes("exit code"));
      assert.notEqual(
        terminal
          .received()
          .match(/\[\?2004[hl]/g)
          ?.at(-1),
        "[?2004h",
        "bracketed paste is off",
      );
      return Number(code);
    },
  };
  return terminal;
}

export function inTerminal(world, args, options) {
  const script = `trap : INT; was=$(stty -g); "$@"; code=$?
    [ "$was" = "$(stty -g)" ] && modes=same || modes=other; echo "exit code $code, $modes modes"; sleep 600`;
  return onTerminal(world, ["bash", "-c", script, "bash", process.execPath, BIN, ...args], options);
}

/** A scenario that needs tmux. */
export const onScreen = (name, body, options = {}) => scenario(name, body, { ...NEEDS_TMUX, ...options });

/** `fabro run` on a terminal, once it has asked the model for the first time. */
export async function runOnTerminal(world, source = ONE_AGENT, { args = [], ...options } = {}) {
  const terminal = inTerminal(world, ["run", world.write("flow.fabro", source), ...args], options);
  const request = await world.model.next();
  await terminal.shows(/ working /);
  const [{ run_id }] = await world.json(["ps"]);
  return { terminal, request, run: await world.handle(run_id) };
}
