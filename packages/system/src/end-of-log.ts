import { closeSync, fstatSync, openSync, readSync } from "node:fs";

const MAX_TAIL_BYTES = 16 * 1024;

/** The last lines of a log, which may be of any size. */
export function endOfLog(path: string): string {
  const fd = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(MAX_TAIL_BYTES);
    const length = readSync(fd, buffer, 0, MAX_TAIL_BYTES, Math.max(0, fstatSync(fd).size - MAX_TAIL_BYTES));
    return buffer.toString("utf8", 0, length);
  } finally {
    closeSync(fd);
  }
}
