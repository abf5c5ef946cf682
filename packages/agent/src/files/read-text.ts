import { closeSync, constants, fstatSync, openSync, readFileSync, readlinkSync } from "node:fs";
import type { Sandbox } from "@fabro/sandbox";

/** Returns undefined if the file is unreadable, not a regular file, too large, or outside the sandbox. */
export function readText(path: string, maxBytes: number, sandbox: Sandbox): string | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    // It is the open file that is checked, so no link can be swapped in afterwards.
    const isShown = !sandbox.isIsolated || sandbox.shows(readlinkSync(`/proc/self/fd/${fd}`));
    return stats.isFile() && stats.size <= maxBytes && isShown ? new TextDecoder().decode(readFileSync(fd)) : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
