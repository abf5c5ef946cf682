import { basename } from "node:path";
import { statOf } from "../files.ts";
import { restoreDirectories, unlockDirectories } from "./directories.ts";
import { ignoredAmong } from "./ignored-files.ts";
import { NO_REPOSITORY, restoreRepository } from "./repository-state.ts";
import { type StagedFiles, withStagedFiles, writeFiles } from "./restore-files.ts";
import type { RestorePlan } from "./reversal.ts";
import type { Snapshotter } from "./snapshotter.ts";
import { keysThatDiffer, usualPermissions } from "./step-snapshot.ts";

export interface Restored {
  files: string[];
  notRestored: string[];
  hasMovedRefs: boolean;
}

/** Carries out a plan. `beforeChanging` is awaited once nothing but renames is left. Safe to repeat after a crash. */
export function restore(
  snapshots: Snapshotter,
  plan: RestorePlan,
  beforeChanging?: () => Promise<void>,
): Promise<Restored> {
  const { workspace, git } = snapshots;
  return withStagedFiles(git, workspace.privateRoot, plan.edits, async (staged) => {
    await beforeChanging?.();
    const edited = [...staged.keys(), ...keysThatDiffer(plan.from.directories, plan.directories)];
    unlockDirectories(workspace.files, plan.from.directories, edited);
    const write = (some: StagedFiles): Promise<string[]> =>
      writeFiles(workspace.files, some, (path) => plan.existing.has(path));
    const rules = new Map([...staged].filter(([path]) => basename(path) === ".gitignore"));
    const blocked = await write(rules);
    const deleted = [...staged].flatMap(([path, file]) => (file || rules.has(path) ? [] : path));
    // A file that a step only stopped ignoring looks new, but was there before.
    const ignored = new Set(rules.size > 0 ? await ignoredAmong(git, deleted) : []);
    const rest = [...staged].filter(([path]) => !ignored.has(path) && (!rules.has(path) || blocked.includes(path)));
    const failed = await write(new Map(rest));

    const changed = new Set([...staged.keys(), ...keysThatDiffer(plan.from.permissions, plan.permissions)]);
    const files = [...changed].filter((path) => !ignored.has(path) && !failed.includes(path)).sort();
    for (const path of files) {
      const stats = workspace.files.use(path, statOf);
      if (stats?.isFile()) workspace.files.chmod(path, plan.permissions.get(path) ?? usualPermissions(stats.mode));
    }
    restoreDirectories(workspace.files, plan.from.directories, plan.directories, edited);
    let hasMovedRefs = false;
    for (const [prefix, state] of plan.repositories) {
      const current = plan.from.repositories.get(prefix) ?? NO_REPOSITORY;
      hasMovedRefs ||= keysThatDiffer(current.files, state.files).some((path) => /^(?:refs|reftable)\//.test(path));
      const repository = prefix === "" ? workspace : workspace.submodule(prefix.slice(0, -1));
      await restoreRepository(repository, git, current, state);
    }
    await snapshots.noteRestored(files, [...ignored]);
    const exposed = rules.size > 0 ? await noLongerIgnored(snapshots, files) : [];
    return { files, notRestored: [...new Set([...plan.unsaved, ...failed, ...exposed])].sort(), hasMovedRefs };
  });
}

/** What the steps made while their own rules ignored it. No snapshot holds that, so it is named and not deleted. */
async function noLongerIgnored({ git }: Snapshotter, restored: readonly string[]): Promise<string[]> {
  const paths = await git.list([
    "ls-files",
    "-z",
    "--others",
    "--exclude-standard",
    "--directory",
    "--no-empty-directory",
  ]);
  return paths.filter((path) => !restored.some((file) => (path.endsWith("/") ? file.startsWith(path) : file === path)));
}
