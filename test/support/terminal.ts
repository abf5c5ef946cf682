import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { eventually } from "./processes.ts";
import { BIN } from "./world.ts";

export const NEEDS_TMUX = {
  skip: spawnSync("tmux", ["-V"]).status !== 0 && "needs tmux: apt install tmux, or brew install tmux",
};

/** Runs the CLI on a real terminal, in a tmux server of its own. */
export function inTerminal(world, args) {
  const options = { cwd: world.project, env: { ...world.env, LANG: "C.UTF-8" }, encoding: "utf8" };
  const tmux = (...command) =>
    execFileSync("tmux", ["-S", join(world.root, "tmux"), "-f", "/dev/null", ...command], options);
  const script = 'trap : INT; "$@"; echo "exit code $?"; sleep 600';
  tmux("new-session", "-d", "-x", "200", "-y", "60", "bash", "-c", script, "bash", process.execPath, BIN, ...args);
  const screen = () => tmux("capture-pane", "-p", "-J", "-S", "-");
  const close = () => spawnSync("tmux", ["-S", join(world.root, "tmux"), "kill-server"]);
  world.cleanups.push(close);
  return {
    screen,
    close,
    press: (...keys) => tmux("send-keys", ...keys),
    shows: (pattern) => eventually(() => pattern.test(screen()), `the terminal shows ${pattern}`),
  };
}
