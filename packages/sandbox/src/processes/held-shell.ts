import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { Socket } from "node:net";
import type { Duplex, Readable } from "node:stream";
import type { Environment } from "@fabro/protocol";
import { identify, signalGroup } from "@fabro/system";
import type { HeldShell } from "../sandbox.ts";
import { closeWriteEnd, type Pipe, takePipe } from "./pipes.ts";
import { endGroup } from "./terminate.ts";

const BASH = existsSync("/bin/bash") ? "/bin/bash" : "bash";

/**
 * The shell runs nothing until the whole script has arrived on descriptor 3, and just exits if the worker dies first.
 * Sending the script this way also avoids the size limit on one argument.
 */
const WAIT_THEN_RUN = `IFS= read -r -d '' fabro_script <&3 || exit; exec 3<&-; eval "$fabro_script"`;

export interface Command {
  argv: readonly [string, ...string[]];
  cwd: string;
  env: Environment;
}

function readerOf(pipe: Pipe | undefined, socket: unknown): Readable {
  return pipe ? new Socket({ fd: pipe.readFd, readable: true, writable: false }) : (socket as Readable);
}

/** Starts a shell on this machine. `wrap` gives what to spawn for it. */
export async function spawnHeldShell(
  wrap: (argv: Command["argv"], env: Environment) => Command,
  given: Environment,
  stdin: "ignore" | "pipe",
): Promise<HeldShell> {
  const [out, err] = [await takePipe(), await takePipe()];
  // Not execa: this is on the path of every tool round, and all that it would add here is two milliseconds.
  const stdio = [stdin, out?.writeFd ?? "pipe", err?.writeFd ?? "pipe", "pipe"] as const;
  // With SSH_CLIENT set or a socket for stdin, a top-level `bash -c` reads ~/.bashrc. --norc stops that in this shell,
  // and SHLVL in one that the script becomes with `exec`.
  const { argv, cwd, env } = wrap([BASH, "--norc", "-c", WAIT_THEN_RUN, "bash"], { ...given, SHLVL: "1" });
  const [file, ...args] = argv;
  const shell = spawn(file, args, { cwd, env, detached: true, stdio: [...stdio] });
  closeWriteEnd(out);
  closeWriteEnd(err);
  const [stdout, stderr] = [readerOf(out, shell.stdout), readerOf(err, shell.stderr)];

  if (shell.pid === undefined) {
    stdout.destroy();
    stderr.destroy();
    const [error] = await once(shell, "error");
    const reason = existsSync(cwd) ? error.message : `the directory ${cwd} does not exist`;
    throw new Error(`Cannot start ${file}: ${reason}`);
  }
  const gate = (shell.stdio[3] as Duplex).on("error", () => {});
  const id = identify(shell.pid) ?? { pid: shell.pid, start_time: "" };
  const exited: HeldShell["exited"] = new Promise((resolve) =>
    shell.once("exit", (exitCode, signal) => resolve({ exitCode, signal })),
  );
  return {
    id,
    stdin: shell.stdin?.on("error", () => {}) ?? null,
    stdout,
    stderr,
    exited,
    release: (script) => gate.end(`${script}\0`),
    abandon: () => gate.end(),
    isRunning: () => signalGroup(id, 0),
    end: (graceMs) => endGroup(id, graceMs, exited),
    kill: async () => void signalGroup(id, "SIGKILL"),
  };
}
