// A sandboxed run can write a nested repository's settings, and the files that a filter runs. Git would obey both.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { bwrapCommand, readable, systemMounts, writable } from "@fabro/protocol/node/bubblewrap";
import { credentialNames, type Environment } from "@fabro/protocol/secrets";
import { shellQuote } from "@fabro/protocol/text";
import { execa } from "execa";

type Variables = Record<string, string | undefined>;

/** Beside a run's worktrees, out of its reach. It lists the object stores that they read. */
const MARKER = ".sandboxed";
const IN_A_WORKTREE = /^(?<top>(?<run>.*?\/worktrees\/[0-9A-Z]{26})\/(?:\.branches\/)?[^/]+)(?<inside>\/.+)?$/s;

/** From then on, every Repo in or below the run's worktrees is guarded. With no `stores` it is undone, for a fresh one. */
export function guardWorkspace(worktree: string, stores: readonly string[] | undefined): void {
  const marker = join(dirname(worktree), MARKER);
  if (stores) writeFileSync(marker, JSON.stringify(stores));
  else for (const path of [worktree, marker]) rmSync(path, { recursive: true, force: true });
}

export function guardedPaths(directory: string): string[] {
  return JSON.parse(readFileSync(join(IN_A_WORKTREE.exec(directory)?.groups?.run ?? "", MARKER), "utf8"));
}

export interface Guard {
  /** Only the worktree's own settings are out of the run's reach. */
  isNested: boolean;
  /** The words that put a command in a sandbox where it can change nothing but the worktree. */
  within: [string, ...string[]];
}

export function guardOf(directory: string, env: Variables): Guard | undefined {
  const { run, top = "", inside } = IN_A_WORKTREE.exec(directory)?.groups ?? {};
  if (run === undefined || !existsSync(join(run, MARKER))) return undefined;
  const mounts = [...systemMounts(), ...[run, ...guardedPaths(top), join(top, ".git")].map(readable), writable(top)];
  return { isNested: inside !== undefined, within: bwrapCommand(env, mounts, { network: false, cwd: directory }) };
}

/** A nested repository's git runs in a sandbox, with no credential. Of the worktree's own git, the filters do. */
export async function guardedVariables({ isNested, within }: Guard, cwd: string, env: Variables): Promise<Variables> {
  if (isNested) return Object.fromEntries(credentialNames(env as Environment).map((name) => [name, undefined]));
  const options = { cwd, env, extendEnv: false, reject: false };
  const { stdout = "" } = await execa(
    "git",
    ["config", "-z", "--get-regexp", "^filter\\..*\\.(clean|smudge|process)$"],
    options,
  );
  // Git LFS writes to the repository, and runs nothing that a worktree names.
  const filters = [...stdout.matchAll(/([^\n\0]+)\n([^\0]+)\0/g)].filter(
    ([, , command = ""]) => !/^git-lfs [\w %-]+$/.test(command),
  );
  const first = Number(env.GIT_CONFIG_COUNT ?? 0);
  const prefix = [...within, "env", "-i", `PATH=${env.PATH}`, "sh", "-c"]
    .map(shellQuote)
    .join(" ")
    .replaceAll("%", "%%");
  // Git puts the file's name, quoted, in the place of %f, which here has to be outside our own quotes.
  const confined = (name = "", command = ""): string =>
    `${prefix} ${shellQuote(command.replaceAll("%f", '"$0"'))}${name.endsWith(".process") ? "" : " %f"}`;
  const overrides = filters.flatMap(([, name, command], index) => [
    [`GIT_CONFIG_KEY_${first + index}`, name],
    [`GIT_CONFIG_VALUE_${first + index}`, confined(name, command)],
  ]);
  return { GIT_CONFIG_COUNT: String(first + filters.length), ...Object.fromEntries(overrides) };
}
