// Commits hold only pointers to Git LFS files. This module passes the files between the user's and run's repositories.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { statOf, writeAtomic } from "../files.ts";
import { ConfinedDirectory } from "./confined.ts";
import type { Workspace } from "./workspace.ts";

function filesIn(lfs: ConfinedDirectory): string[] {
  const paths: string[] = [];
  lfs.eachFile("objects", (_, path) => paths.push(path));
  return paths;
}

/** Lets the run check out and push the user's files. Git LFS never writes to a file that it has, so links are safe. */
export function linkLfsFiles(workspace: Workspace): void {
  const { lfs } = workspace.readState();
  if (!lfs) return;
  const own = workspace.files.at(".git/lfs");
  for (const path of filesIn(new ConfinedDirectory(lfs)))
    own.use(path, (pinned) => statOf(pinned) ?? symlinkSync(join(lfs, path), pinned), { makeParents: true });
}

/** Copies the run's new LFS files to the user's repository, checking the hash of each. */
export function importLfsFiles(runGitDirectory: ConfinedDirectory, userLfs: string): void {
  const own = runGitDirectory.at("lfs");
  for (const path of filesIn(own)) {
    const oid = basename(path);
    const to = join(userLfs, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
    const bytes = existsSync(to) ? undefined : own.read(path);
    if (!bytes || createHash("sha256").update(bytes).digest("hex") !== oid) continue;
    mkdirSync(dirname(to), { recursive: true });
    writeAtomic(to, bytes);
  }
}
