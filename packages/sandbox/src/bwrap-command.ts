import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { excerpt } from "@fabro/protocol";
import { type Mount, readable } from "./mounts.ts";

type Variables = Record<string, string | undefined>;

const SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix /snap /sys".split(" ");
const RESOLVER = "/etc/resolv.conf";

/** Leaves out /run and /var, whose sockets would let a program escape the sandbox. */
export function systemMounts(): Mount[] {
  return [...SYSTEM, ...(existsSync(RESOLVER) ? [realpathSync(RESOLVER)] : [])].map(readable);
}

/** Absolute entries only: a relative one would resolve to programs inside a workspace. */
export function directoriesOnPath({ PATH = "" }: Variables): string[] {
  return PATH.split(delimiter).filter(isAbsolute);
}

function bwrapIn(env: Variables): string | undefined {
  return directoriesOnPath(env)
    .map((directory) => join(directory, "bwrap"))
    .find(existsSync);
}

/** The bwrap arguments to put before a command. Of two mounts the deeper wins, and at the same path the later. */
export function bwrapCommand(
  env: Variables,
  mounts: readonly Mount[],
  { network, cwd }: { network: boolean; cwd: string },
): [string, ...string[]] {
  const ordered = mounts.toSorted((a, b) => a.path.length - b.path.length);
  const flags = ordered.flatMap(({ path, access, source = path }) =>
    access === "none" ? ["--tmpfs", path] : [access === "read" ? "--ro-bind-try" : "--bind", source, path],
  );
  const sealed = ["/", ...ordered.flatMap(({ path, access }) => (access === "none" ? path : []))];
  // No new session: the command has no terminal to reach, and has to stay in the process group that an interrupt ends.
  return [
    bwrapIn(env) ?? "/usr/bin/bwrap",
    ...["--unshare-all", ...(network ? ["--share-net"] : []), "--cap-drop", "ALL"],
    ...[...flags, "--proc", "/proc", "--dev", "/dev", ...sealed.flatMap((path) => ["--remount-ro", path])],
    ...["--chdir", cwd],
  ];
}

/** Runs bwrap once. Resolves with why it cannot be used, or with undefined if it works. */
export async function bubblewrapProblem(env: Variables): Promise<string | undefined> {
  const orElse = "Or run unsandboxed, with --sandbox local.";
  if (process.platform !== "linux") return `The bubblewrap sandbox needs Linux. ${orElse}`;
  if (!bwrapIn(env))
    return `The sandbox needs bubblewrap, and bwrap is not on the PATH. Get it with: apt install bubblewrap. ${orElse}`;
  const [file, ...args] = bwrapCommand(env, systemMounts(), { network: false, cwd: "/" });
  return new Promise((resolve) =>
    execFile(file, [...args, "/bin/sh", "-c", ":"], { env: {} }, (error, _stdout, stderr) =>
      resolve(
        error
          ? `bubblewrap is not allowed here: ${excerpt(stderr || error.message, 300)} It needs unprivileged user namespaces. ${orElse}`
          : undefined,
      ),
    ),
  );
}
