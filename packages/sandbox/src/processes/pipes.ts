import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";

export interface Pipe {
  readFd: number;
  writeFd: number;
}

const PIPES_PER_BATCH = 32;
const spare: Pipe[] = [];
let refilling: Promise<void> | undefined;

async function refill(): Promise<void> {
  const directory = mkdtempSync(join(tmpdir(), "fabro-pipes-"));
  try {
    const paths = Array.from({ length: PIPES_PER_BATCH }, (_, index) => join(directory, String(index)));
    await execa("mkfifo", paths, { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` }, stdin: "ignore" });
    for (const path of paths) {
      spare.push({ readFd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writeFd: openSync(path, "w") });
    }
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/**
 * A real pipe for a child's output, where one is needed. Node hands children sockets, and on Linux
 * `echo oops > /dev/stderr` fails on a socket. Node cannot call pipe(2), so these are unlinked FIFOs, made in batches.
 */
export async function takePipe(): Promise<Pipe | undefined> {
  if (process.platform !== "linux") return undefined;
  while (spare.length === 0) {
    refilling ??= refill().finally(() => {
      refilling = undefined;
    });
    await refilling;
  }
  return spare.pop();
}

export function closeWriteEnd(pipe: Pipe | undefined): void {
  if (pipe) closeSync(pipe.writeFd);
}
