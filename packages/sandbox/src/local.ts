import { signalMarked } from "@fabro/system";
import { spawnHeldShell } from "./processes/held-shell.ts";
import type { Sandbox } from "./sandbox.ts";

/** No sandbox: programs run as the user, on this machine. */
export const LOCAL: Sandbox = {
  isIsolated: false,
  hasNetwork: true,
  sharesLoopback: true,
  startShell: ({ cwd, env, envInside }, stdin) =>
    spawnHeldShell((argv, own) => ({ argv, cwd, env: { ...own, ...envInside } }), env, stdin),
  signalMarked,
  pathOutside: (path) => path,
  shows: () => true,
};
