import { existsSync } from "node:fs";
import { getPriority, setPriority } from "node:os";
import { isAbsolute, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isInside, realPathOf } from "@fabro/system";
import { runProgram } from "../run-program.ts";
import type { CopyPlace } from "./manifest.ts";

/** Runs `cp` or `find` in a directory, and returns its output. A file that vanishes meanwhile is not an error. */
export type RunProgram = (program: "cp" | "find", args: readonly string[], cwd: string) => Promise<Buffer>;

const HARMLESS = /No such file or directory$|is a socket \(not copied\)\.?$/;

/** Copying keeps every core busy, and the first model request must not queue behind it. */
function lowerPriority(pid: number): void {
  try {
    setPriority(pid, Math.min(getPriority() + 10, 19));
  } catch {
    // The process has already ended.
  }
}

/** Spawning blocks the event loop, so at most one process is started per turn of the loop. */
let lastStart: Promise<void> = Promise.resolve();

export function programRunner(place: CopyPlace, env: Record<string, string>, signal?: AbortSignal): RunProgram {
  // These programs run outside any sandbox, so never take them from a directory that an agent can write to.
  const writable = [place.target, place.outside, place.source].map(realPathOf);
  if (writable.at(-1) === realPathOf(place.checkout)) writable.pop();
  // The `cp` on a Mac's PATH may be GNU's, which has no -c.
  const path = process.platform === "darwin" ? [] : (env.PATH ?? "").split(":").filter(isAbsolute);
  const locate = (program: string): string | undefined =>
    [...path, "/usr/bin", "/bin"]
      .map((directory) => join(directory, program))
      .find(
        (file) => existsSync(file) && !writable.some((top) => isInside(file, top) || isInside(realPathOf(file), top)),
      );

  return async (program, args, cwd) => {
    lastStart = lastStart.then(() => nextTurn());
    await lastStart;
    signal?.throwIfAborted();
    const options = { cwd, env: { ...env, LC_ALL: "C" }, signal, onStart: lowerPriority };
    const { error, stdout, stderr } = await runProgram(locate(program) ?? `/bin/${program}`, args, options);
    signal?.throwIfAborted();
    const complaints = stderr.split("\n").filter(Boolean);
    const problem = complaints.find((line) => !HARMLESS.test(line));
    if (error && (problem || complaints.length === 0 || error.code !== 1))
      throw new Error(problem ?? `${program} failed with ${error.signal ?? error.code}`);
    return stdout;
  };
}

/** The relative paths in the output of `find . -print0`. */
export function pathsIn(output: Buffer): string[] {
  return output
    .toString()
    .split("\0")
    .map((path) => path.slice("./".length))
    .filter(Boolean);
}
