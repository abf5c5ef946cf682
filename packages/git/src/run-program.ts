import { type ExecFileException, execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";

export interface ProgramOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  input?: string | Uint8Array;
  /** A file to read in place of `input`. */
  inputFile?: string;
  signal?: AbortSignal;
  onStart?(pid: number): void;
}

export interface ProgramResult {
  /** Null after exit code 0. Its `code` is the exit code, or says why the program did not start. */
  error: ExecFileException | null;
  stdout: Buffer;
  stderr: string;
}

/** Not execa, which takes twice as long for each call. A run's start makes dozens. */
export function runProgram(file: string, args: readonly string[], options: ProgramOptions): Promise<ProgramResult> {
  const { cwd, env, input, inputFile, signal, onStart } = options;
  return new Promise((resolve) => {
    const child = execFile(
      file,
      args,
      { cwd, env, encoding: "buffer", maxBuffer: 2 ** 30 },
      (error, stdout, stderr) => {
        signal?.removeEventListener("abort", kill);
        resolve({ error, stdout, stderr: stderr.toString() });
      },
    );
    // With execFile's own `signal`, the callback comes before the program has ended.
    const kill = (): boolean => child.kill("SIGKILL");
    signal?.addEventListener("abort", kill);
    if (child.pid) onStart?.(child.pid);
    // A program that exits without reading its input reports that through its exit code.
    const stdin = child.stdin?.on("error", () => {});
    if (stdin && inputFile) pipeline(createReadStream(inputFile), stdin, () => {});
    else stdin?.end(input);
  });
}
