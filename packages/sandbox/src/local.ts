import type { Sandbox } from "./sandbox.ts";

/** No sandbox: programs run as the user, on this machine. */
export const LOCAL: Sandbox = {
  isIsolated: false,
  hasNetwork: true,
  wrap: ({ argv, cwd, env, envInside }) => ({ argv, cwd, env: { ...env, ...envInside } }),
  pathOutside: (path) => path,
  shows: () => true,
};
