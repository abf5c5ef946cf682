import { readdirSync } from "node:fs";
import { join } from "node:path";
import { isIgnoredDirectory } from "./checkout.ts";
import { isCopy, isRepository, statOf } from "./files.ts";
import { nestedTips, notReachableFrom, runTips } from "./run-commits.ts";
import { directoriesIn } from "./trees.ts";
import { hasChanged, type Work } from "./work.ts";
import type { Workspace } from "./workspace/workspace.ts";

const MAX_FILES = 100;

/** Something in a working tree that its git trees do not capture. */
export interface Leftover {
  /** Relative to the top of the working tree. */
  path: string;
  /** A file in no tree, a nested repository's or submodule's commits, or edits to a submodule the destination lacks. */
  kind: "file" | "history" | "submodule_history" | "submodule";
}

/**
 * The leftovers that the user's checkout lacks or, for an isolated branch, that its `parent` lacks.
 * `start` is the stages' working directory, relative to the top.
 */
export async function leftoversOf(works: readonly Work[], start: string, parent?: Workspace): Promise<Leftover[]> {
  const found: Leftover[] = [];
  for (const work of works) {
    const { workspace, prefix } = work;
    if (!workspace || !statOf(workspace.directory)) continue;
    const destination = parent ? join(parent.directory, prefix) : workspace.checkout.directory;
    const files = [...work.unstaged];
    // Ignored files are usually by-products, but in an ignored working directory they are all that the run can make.
    if (prefix === "" && (await isIgnoredDirectory(workspace.git, start)))
      files.push(...(await workspace.git.list(["ls-files", "-z", "--others", "--", `:(literal)${start || "."}`])));

    for (const { path, link } of await directoriesIn(work.repo, work.tree)) {
      const directory = join(workspace.directory, path);
      // Git does not look inside a submodule that is not checked out.
      if (link && !isRepository(directory) && statOf(directory)?.isDirectory())
        files.push(...readdirSync(directory).map((name) => `${path}/${name}`));
      if (link || !isRepository(directory)) continue;
      const nested = workspace.submodule(path);
      const tips = await nestedTips(nested, workspace.readState().objectFormat);
      if ((parent ? tips : await notReachableFrom(nested.checkout, tips)).length > 0)
        found.push({ path: prefix + path, kind: "history" });
    }
    if (prefix !== "") {
      const [path, isThere] = [prefix.slice(0, -1), isRepository(destination)];
      // A parent shares its branch's store, and so has its commits.
      const tips = parent && isThere ? [] : await notReachableFrom(workspace.checkout, await runTips(work));
      if (tips.length > 0) found.push({ path, kind: isThere ? "submodule_history" : "history" });
      if (!isThere && (await hasChanged(work))) found.push({ path, kind: "submodule" });
    }

    for (const path of new Set(files)) {
      if (found.length >= MAX_FILES) break;
      const file = join(workspace.directory, path);
      if (statOf(file) && !(await isCopy(file, join(destination, path))))
        found.push({ path: prefix + path, kind: "file" });
    }
  }
  return found;
}
