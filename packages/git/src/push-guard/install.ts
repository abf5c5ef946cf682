// Secrets are removed from a run's commits only when the stage ends, so a `git push` inside the stage is checked first.
// Every push starts `git pack-objects` from GIT_EXEC_PATH and hands it the outgoing commits, so the check wraps that.
// A pre-push hook can be skipped (`--no-verify`, `core.hooksPath`), and a login shell would drop a wrapper on the PATH.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { shellQuote } from "@fabro/protocol";
import { replaceFile } from "../files.ts";
import type { Workspace, WorkspaceState } from "../workspace/workspace.ts";

/** Enough to recognise a secret but not to use it, since the run's commands can read the list. */
export interface Fingerprint {
  start: string;
  length: number;
  sha256: string;
}

export function fingerprintOf(text: string): Fingerprint {
  return { start: text.slice(0, 2), length: text.length, sha256: createHash("sha256").update(text).digest("hex") };
}

/** `execPath` is for the run's GIT_EXEC_PATH, and `files` are what a sandbox must mount. */
export function pushGuardOf({ privateRoot }: Workspace): { execPath: string; files: [string, string, string] } {
  const execPath = join(privateRoot, "exec-path");
  return { execPath, files: [execPath, process.execPath, fileURLToPath(new URL("push-check.mjs", import.meta.url))] };
}

/** Commits up to `committed` are the user's own, and are not searched. Call only while no command is running. */
export async function installPushGuard(workspace: Workspace, committed: string): Promise<void> {
  const [directory, ...check] = pushGuardOf(workspace).files;
  const real = await workspace.checkout.text(["--exec-path"]);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  for (const name of readdirSync(real)) if (name !== "git") symlinkSync(join(real, name), join(directory, name));
  const git = join(real, "git");
  // Serving a fetch packs objects too, and only that has GIT_PROTOCOL set.
  const script = `#!/bin/sh
case $GIT_PROTOCOL$* in pack-objects*--revs*--stdout*)
  revisions=$(cat)
  echo "$revisions" | NODE_OPTIONS= ${[...check, git, listIn(directory), committed].map(shellQuote).join(" ")} >&2 || exit
  echo "$revisions" | ${shellQuote(git)} "$@"
  exit
esac
exec ${shellQuote(git)} "$@"
`;
  writeFileSync(join(directory, "git"), script, { mode: 0o755 });
  setGuardedHistory(workspace);
}

const listIn = (directory: string): string => join(directory, "secrets.json");

export function setGuardedSecrets(workspace: Workspace, secrets: readonly string[]): void {
  replaceFile(listIn(pushGuardOf(workspace).execPath), (path) =>
    writeFileSync(path, JSON.stringify(secrets.map(fingerprintOf)), { mode: 0o600 }),
  );
}

/** The commit that holds the user's uncommitted files, and the user's own commits, which may hold them by now. */
export type GuardedHistory = Pick<WorkspaceState, "base" | "userCommits">;

export const historyIn = (directory: string): string => join(directory, "history.json");

export function setGuardedHistory(workspace: Workspace): void {
  const [{ execPath }, { base, userCommits }] = [pushGuardOf(workspace), workspace.readState()];
  if (existsSync(execPath))
    replaceFile(historyIn(execPath), (path) => writeFileSync(path, JSON.stringify({ base, userCommits })));
}
