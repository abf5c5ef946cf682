// Another machine is cleaned when the run ends, so the ignored files that the run made there have to come back first.
import { join } from "node:path";
import { CACHE } from "../copies/paths.ts";
import { isEnvironment } from "../copies/python.ts";
import { isCopy, statOf } from "../files.ts";
import type { Snapshotter } from "../steps/snapshotter.ts";
import { ignoredInWorkspace } from "../workspace/snapshot.ts";

const DEPENDENCIES =
  /(?:^|\/)(?:node_modules|vendor|deps|Pods|[^/]+\.egg-info|\.(?:tox|nox|yarn|gradle|terraform))(?:\/|$)/;
/** Matches up to the end of the directory's name. */
const BUILD_OUTPUT =
  /^(?:.*?\/)??(?:dist|_?build|target|bin|obj|coverage|htmlcov|\.(?:next|nuxt|turbo|svelte-kit))(?=\/)/;
const MAX_RESULTS_BYTES = 2 ** 30;
/** For each directory of build output. */
const MAX_BUILD = { bytes: 64 * 2 ** 20, files: 5000 };

export interface IgnoredFiles {
  sent: string[];
  /** Results that cannot be sent: those past the limit, and repositories. */
  staying: string[];
  /** Directories of build output that are too large. */
  dropped: string[];
}

/** Sorts the ignored files that the run has made or changed. An artifact is never taken for build output. */
export async function ignoredToSend(
  { workspace, git }: Snapshotter,
  { withBuilds, isArtifact }: { withBuilds: boolean; isArtifact(file: string): boolean },
): Promise<IgnoredFiles> {
  const { directory, checkout } = workspace;
  const isDisposable = (path: string): boolean => DEPENDENCIES.test(path) || CACHE.test(path);
  const pathspecs = (await ignoredInWorkspace(workspace))
    .filter((path) => !isDisposable(path) && !isEnvironment(join(directory, path)))
    .filter((path) => withBuilds || !BUILD_OUTPUT.test(`${path}/`))
    .map((path) => `:(literal)${path}`);
  const found: IgnoredFiles = { sent: [], staying: [], dropped: [] };
  /** By directory of build output, and under "" the results. */
  const groups = new Map<string, { path: string; bytes: number }[]>();
  for (const path of pathspecs.length > 0 ? await git.list(["ls-files", "-z", "--others", "--", ...pathspecs]) : []) {
    const file = join(directory, path);
    const build = isArtifact(file) ? undefined : BUILD_OUTPUT.exec(path)?.[0];
    if (isDisposable(path) || (build && !withBuilds)) continue;
    if (path.endsWith("/")) found.staying.push(...(build ? [] : [path]));
    else if (!(await isCopy(file, join(checkout.directory, path)))) {
      const group = groups.get(build ?? "") ?? [];
      groups.set(build ?? "", group);
      group.push({ path, bytes: statOf(file)?.size ?? 0 });
    }
  }
  for (const [build, files] of groups) {
    const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
    if (build && (bytes > MAX_BUILD.bytes || files.length > MAX_BUILD.files)) {
      found.dropped.push(build);
      continue;
    }
    let room = MAX_RESULTS_BYTES;
    for (const file of files.sort((a, b) => a.bytes - b.bytes)) {
      room -= file.bytes;
      (room >= 0 ? found.sent : found.staying).push(file.path);
    }
  }
  return found;
}
