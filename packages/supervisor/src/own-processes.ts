import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Environment, FabroError, isApiErrorCode } from "@fabro/protocol";
import { findNode, type Home } from "@fabro/system";
import type { Build } from "./build.ts";

/** Starts a hidden command of fabro, which exits when its stdin ends, and so with the supervisor. Its stderr is the log. */
export type StartOwn = (command: "__run-tools" | "__slack", env?: Environment) => ChildProcess;

export function ownProcessStarter(home: Home, build: { directory: string }): StartOwn {
  return (command, env) => {
    const child = spawn(findNode() ?? process.execPath, [join(build.directory, "bin", "fabro.js"), command], {
      cwd: "/",
      env: { ...process.env, ...env, FABRO_HOME: home.root, FABRO_CONFIG: home.settings },
      stdio: ["pipe", "pipe", "inherit"],
    });
    // A failure to start is followed by `close`, as an exit is.
    for (const emitter of [child, child.stdin]) emitter?.on("error", () => {});
    return child;
  };
}

export interface CliCommand {
  args: readonly string[];
  directory: string;
  env: Environment;
  /** Sent to its stdin as JSON. */
  input?: object;
}

/** Runs a command of the CLI with `--json`. `notes` are the lines of its stderr. Rejects with the command's error. */
export type RunCli = <Result>(command: CliCommand) => Promise<{ result: Result; notes: string[] }>;

export function cliRunner(home: Home, build: Build): RunCli {
  return async ({ args, directory, env, input }) => {
    if (!existsSync(directory)) throw new FabroError("command_failed", `${directory} no longer exists.`);
    // The copy of the build lacks the devcontainer program, so it serves only once the install has changed.
    const { changed, directory: install } = build.status();
    const script = join(changed ? build.directory : install, "bin", "fabro.js");
    const child = spawn(findNode() ?? process.execPath, [script, "--json", ...args], {
      cwd: directory,
      env: { FABRO_CONFIG: home.settings, ...env, FABRO_HOME: home.root, FABRO_SUPERVISOR_CHILD: "1", PWD: directory },
    });
    child.stdin.on("error", () => {}).end(JSON.stringify(input ?? {}));
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    const lines = stderr.split("\n").filter(Boolean);
    const [failure] = lines.filter((line) => line.startsWith('{"error"')).map((line) => JSON.parse(line).error);
    const notes = lines.filter((line) => !line.startsWith('{"error"')).map((line) => line.replace(/^note: /, ""));
    if (stdout !== "" && !failure) return { result: JSON.parse(stdout), notes };
    const message = [failure?.message ?? "fabro ended without an answer.", ...notes].join("\n");
    throw new FabroError(isApiErrorCode(failure?.code ?? "") ? failure.code : "command_failed", message);
  };
}
