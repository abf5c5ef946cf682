// The `docker` or `podman` command. fabro uses only what the two have in common.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ContainerSettings, type Environment, excerpt, FabroError } from "@fabro/protocol";
import { onLines } from "@fabro/system";
import { execa } from "execa";
import { directoriesOnPath } from "../bwrap-command.ts";

export const TIMEOUT_MS = 60_000;

export const sandboxError = (message: string): FabroError => new FabroError("unsupported", message);

export interface LongCall {
  signal?: AbortSignal;
  onProgress(line: string): void;
}

export class Engine {
  readonly name: ContainerSettings["engine"];
  /** The user's own variables, such as DOCKER_HOST. None of them enters a container. */
  readonly env: Environment;

  constructor(name: ContainerSettings["engine"], env: Environment) {
    this.name = name;
    this.env = env;
  }

  get program(): string {
    const found = directoriesOnPath(this.env)
      .map((directory) => join(directory, this.name))
      .find(existsSync);
    if (found) return found;
    throw sandboxError(`The sandbox needs ${this.name}, which is not on the PATH.`);
  }

  /** podman would pass on the user's proxy variables, which may hold a password. */
  get noProxyFlags(): string[] {
    return this.name === "podman" ? ["--http-proxy=false"] : [];
  }

  /** Resolves with its output. `failure` starts the message of the error. With `long` there is no time limit. */
  async call(args: readonly string[], failure: string, long?: LongCall): Promise<string> {
    const limit = long ? { cancelSignal: long.signal } : { timeout: TIMEOUT_MS };
    const options = { cwd: "/", env: this.env, extendEnv: false, stdin: "ignore", reject: false, ...limit } as const;
    const child = execa(this.program, args, options);
    if (long) for (const stream of [child.stdout, child.stderr]) onLines(stream, long.onProgress);
    const { failed, timedOut, stdout, stderr, shortMessage = "" } = await child;
    long?.signal?.throwIfAborted();
    if (!failed) return stdout;
    throw this.errorOf(failure, timedOut ? `No answer within ${TIMEOUT_MS / 1000} s.` : stderr || shortMessage);
  }

  errorOf(failure: string, stderr: string): FabroError {
    const lines = stderr.trim().split("\n");
    const cause = lines.findLast((line) => /error|cannot|denied|fail/i.test(line)) ?? lines.at(-1);
    return sandboxError(`${failure}: ${excerpt(cause || `${this.name} gave no reason.`, 400)}`);
  }

  /** With `detached` it outlives this process, and so can pass on the end of its stdin. */
  spawn(args: readonly string[], { detached = false } = {}): ChildProcessWithoutNullStreams {
    const child = spawn(this.program, args, { cwd: "/", env: this.env, detached });
    child.stdin.on("error", () => {});
    // A "close" event follows.
    return child.on("error", () => {});
  }

  /** Whether root in a container is the user outside it. Rejects if the engine cannot be reached. */
  async isRootless(): Promise<boolean> {
    const info = JSON.parse(await this.call(["info", "--format", "{{json .}}"], `Cannot reach ${this.name}`));
    if (info.ServerErrors?.length) throw this.errorOf(`Cannot reach ${this.name}`, info.ServerErrors.join("\n"));
    return Boolean(info.host?.security?.rootless ?? info.SecurityOptions?.includes("name=rootless"));
  }
}

/** Resolves with why containers cannot be used here, or with undefined if they can. */
export async function engineProblem(name: Engine["name"], env: Environment): Promise<string | undefined> {
  const orElse = "To run unsandboxed, pass --sandbox local.";
  if (process.platform !== "linux") return `fabro's ${name} sandbox needs Linux. ${orElse}`;
  return new Engine(name, env).isRootless().then(
    () => undefined,
    ({ message }: Error) => `${message.replace(/(?<![.?])$/, ".")} ${orElse}`,
  );
}
