import { closeSync, openSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { PassThrough, type Readable, type Writable } from "node:stream";
import { messageOf, type ProcessId } from "@fabro/protocol";
import { identify, sendSignal } from "@fabro/system";
import { execa, type Options } from "execa";

export interface SpawnedWorker {
  process: ProcessId | undefined;
  stdin: Writable;
  stdout: Readable;
  /** Never rejects. `how` completes "The worker ...". */
  exited: Promise<{ clean: boolean; how: string }>;
  kill(signal?: NodeJS.Signals): void;
}

export type SpawnWorker = (logPath: string) => SpawnedWorker;

/** The run's environment arrives on stdin, so workers skip the supervisor's secrets and its short-lived TMPDIR. */
const INHERITED = ["PATH", "HOME", "USER", "LANG", "TZ", "NODE_V8_COVERAGE"];

/** Starts `command`, which must speak the worker protocol on its stdin and stdout. */
export function spawnByCommand(
  [file = "", ...args]: readonly string[],
  env = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.includes(name))),
): SpawnWorker {
  return (logPath) => {
    const log = openSync(logPath, "a", 0o600);
    const stdio = ["pipe", "pipe", log] as Options["stdio"];
    const child = execa(file, args, {
      cwd: "/",
      env,
      extendEnv: false,
      detached: true,
      buffer: false,
      reject: false,
      stdio,
    });
    closeSync(log);
    const { pid } = child;
    let hasExited = false;
    const exited: SpawnedWorker["exited"] =
      pid === undefined
        ? child.then(({ originalMessage }) => ({ clean: false, how: `could not be started (${originalMessage})` }))
        : new Promise((resolve) =>
            child.once("exit", (code, signal) => {
              // Processes left in the worker's group could hold its stdout open.
              sendSignal(-pid, "SIGKILL");
              hasExited = true;
              resolve({ clean: code === 0, how: signal ? `was killed by ${signal}` : `exited with code ${code}` });
            }),
          );
    return {
      process: pid === undefined ? undefined : identify(pid),
      stdin: child.stdin as Writable,
      stdout: child.stdout as Readable,
      exited,
      kill: (signal = "SIGKILL") => pid !== undefined && !hasExited && sendSignal(-pid, signal),
    };
  };
}

/** Gives pipes at once for a worker that takes time to start. If that fails, the cause is the last line of its log. */
export function spawnWhenReady(start: (signal: AbortSignal) => Promise<SpawnedWorker>, logPath: string): SpawnedWorker {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const killed = new AbortController();
  let started: SpawnedWorker | undefined;
  const exited = start(killed.signal).then(
    (worker) => {
      started = worker;
      stdin.pipe(worker.stdin.on("error", () => {}));
      worker.stdout.once("close", () => stdout.end()).pipe(stdout);
      if (killed.signal.aborted) worker.kill();
      return worker.exited;
    },
    async (error: unknown) => {
      await appendFile(logPath, `${messageOf(error)}\n`, { mode: 0o600 }).catch(() => {});
      stdout.end();
      return { clean: false, how: "could not be started" };
    },
  );
  return {
    process: undefined,
    stdin,
    stdout,
    exited,
    kill: (signal) => (started ? started.kill(signal) : killed.abort()),
  };
}

type WorkerFunction = (stdio: {
  input: Readable;
  output: Writable;
  log(line: string): void;
  signal: AbortSignal;
}) => Promise<number>;

/** Runs the worker's own code over paired streams, for tests that need thousands of runs. */
export function spawnInProcess(runWorker: WorkerFunction): SpawnWorker {
  return () => {
    const [stdin, stdout] = [new PassThrough(), new PassThrough()];
    const killed = new AbortController();
    const exited = runWorker({ input: stdin, output: stdout, log: () => {}, signal: killed.signal })
      .then(
        (code) => ({ clean: code === 0 && !killed.signal.aborted, how: `exited with code ${code}` }),
        (error: unknown) => ({ clean: false, how: `failed (${messageOf(error)})` }),
      )
      .finally(() => stdout.end());
    return { process: undefined, stdin, stdout, exited, kill: () => killed.abort() };
  };
}
