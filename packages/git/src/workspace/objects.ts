// Filling a run's object store, from the user's repository and from the run's own.
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { linkOrCopy, readIfExists, withScratch } from "../files.ts";
import { asLines, type Repo } from "../repo.ts";
import type { Workspace } from "./workspace.ts";

/** Relative to an object directory. Multi-pack indexes are left out, since they describe only their own directory. */
export const OBJECT_FILE = /^(?:[0-9a-f]{2}\/[0-9a-f]{38,}|pack\/[\w-]+\.(?:pack|idx|promisor))$/;

const namesIn = (directory: string): string[] => (existsSync(directory) ? readdirSync(directory) : []);

/** Hard links cost no space, and the user's `git gc` cannot take them away. */
export function linkObjects(objects: string, store: string, seen = new Set<string>()): void {
  if (seen.has(objects)) return;
  seen.add(objects);
  const link = (directory: string): boolean => {
    const present = new Set(namesIn(join(store, directory)));
    const names = namesIn(join(objects, directory)).filter(
      (name) => OBJECT_FILE.test(`${directory}/${name}`) && !present.has(name),
    );
    // Link the .idx files last, since git starts to use a pack as soon as it sees the index.
    for (const name of names.toSorted((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx"))))
      linkOrCopy(join(objects, directory, name), join(store, directory, name));
    return true;
  };
  // A concurrent `git gc` writes its new pack before deleting anything, so retry until no file vanishes during a pass.
  for (let isWhole = false; !isWhole; ) {
    try {
      isWhole = [...namesIn(objects).filter((name) => name.length === 2), "pack"].every(link);
    } catch (error) {
      const { code, path = "" } = error as NodeJS.ErrnoException;
      if (code !== "ENOENT" || !path.startsWith(objects) || namesIn(dirname(path)).includes(basename(path)))
        throw error;
    }
  }
  const alternates = readIfExists(join(objects, "info", "alternates"))?.toString() ?? "";
  for (const line of alternates.split("\n")) if (/^[^#]/.test(line)) linkObjects(resolve(objects, line), store, seen);
}

/** Copies the objects in `names` that the store lacks. `index-pack` rehashes each, so none can be forged. */
export async function importObjects(workspace: Workspace, view: Repo, names: readonly string[]): Promise<void> {
  const answers = await view
    .using({ GIT_OBJECT_DIRECTORY: workspace.store })
    .lines(["cat-file", "--batch-check=%(objectname)"], { input: asLines(names) });
  const missing = answers.filter((line) => line.endsWith(" missing")).map((line) => line.split(" ")[0] ?? "");
  if (missing.length === 0) return;
  await withScratch(workspace.privateRoot, async (scratch) => {
    const name = await view.text(["pack-objects", "--quiet", "--window=0", join(scratch, "new")], {
      input: asLines(missing),
    });
    await workspace.history.text(["index-pack", "--stdin"], { inputFile: join(scratch, `new-${name}.pack`) });
  });
}

/** The commits whose history can be read. What a shallow fetch brought has parents that are missing. */
export async function wholeAmong(
  repo: Repo,
  commits: readonly string[],
  known: readonly string[] = [],
): Promise<string[]> {
  const isWhole = (tips: readonly string[]): Promise<boolean> =>
    repo.commits(tips, known, ["--quiet"]).then(
      () => true,
      () => false,
    );
  if (commits.length === 0 || (await isWhole(commits))) return [...commits];
  const whole: string[] = [];
  for (const commit of commits) if (await isWhole([commit])) whole.push(commit);
  return whole;
}
