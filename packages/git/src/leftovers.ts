import { readdirSync } from "node:fs";
import { join } from "node:path";
import { isCopy, isRepository, statOf } from "./files.ts";
import type { Repo } from "./repo.ts";
import { directoriesIn } from "./snapshot.ts";
import { commitsOnlyIn } from "./submodules.ts";
import { hasChanged, type Work } from "./work.ts";

const MOST_FILES = 100;

/** What a worktree holds that moving its trees elsewhere does not carry. */
export interface Leftover {
  /** From the top of the worktree. */
  path: string;
  /** A file that no tree has, a nested repository's or a submodule's commits, or edits in a submodule with nowhere to go. */
  kind: "file" | "history" | "submodule_history" | "submodule";
}

/** Whether git would ignore a new file in this directory. */
export async function isIgnoredDirectory(repo: Repo, directory: string): Promise<boolean> {
  return (await repo.text(["check-ignore", "--", `./${join(directory, "fabro-probe")}`], { allow: [1, 128] })) !== "";
}

/** The leftovers that the working tree at `destination` lacks. `start` is where the stages work, from the top. */
export async function leftoversOf(works: readonly Work[], destination: string, start: string): Promise<Leftover[]> {
  const found: Leftover[] = [];
  for (const work of works) {
    const { repo, prefix } = work;
    const there = (path: string): Repo => repo.at(join(destination, prefix, path));
    const files = [...work.unstaged];
    // Elsewhere an ignored file is a by-product, but here it is all that the run can make.
    if (prefix === "" && (await isIgnoredDirectory(repo, start)))
      files.push(...(await repo.list(["ls-files", "-z", "--others", "--", `:(literal)${start || "."}`])));

    for (const { path, link } of await directoriesIn(repo, work.tree)) {
      const inner = repo.at(join(repo.directory, path));
      if (!isRepository(inner.directory)) {
        // Git does not look inside a submodule that is not checked out.
        if (link && statOf(inner.directory)?.isDirectory())
          files.push(...readdirSync(inner.directory).map((name) => `${path}/${name}`));
      } else if ((await commitsOnlyIn(inner, there(path))).length > 0) {
        const kind = link && isRepository(there(path).directory) ? "submodule_history" : "history";
        found.push({ path: prefix + path, kind });
      }
    }
    if (!isRepository(there("").directory) && (await hasChanged(work)))
      found.push({ path: prefix.slice(0, -1), kind: "submodule" });

    for (const path of new Set(files)) {
      if (found.length >= MOST_FILES) break;
      const file = join(repo.directory, path);
      if (statOf(file) && !(await isCopy(file, join(destination, prefix, path))))
        found.push({ path: prefix + path, kind: "file" });
    }
  }
  return found;
}
