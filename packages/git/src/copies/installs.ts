// Distinguishes a package manager's changes to a dependency directory from edits made by hand.
import { basename, dirname, join } from "node:path";
import { statOf } from "../files.ts";
import { holds, parentsOf } from "./paths.ts";
import { textOf } from "./python.ts";
import type { Copy } from "./record.ts";

/** What npm, pnpm and yarn write in `node_modules` at the end of an install. */
const NODE_MARKERS = [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];
const PYTHON_MARKER = /(^|\/)([^/]+\.(dist-info|egg-link)|easy-install\.pth|conda-meta)(\/|$)/;
/** Written after the marker: launchers, and what tools keep beside the packages, such as `.prisma`. */
export const GENERATED = /^bin\/|(^|node_modules\/)\.(?!pnpm\/[^/]+\/)/;

/** Paths are relative to the copy. */
export interface TreeChanges {
  /** Edited or added. No directories. */
  written: string[];
  deleted: string[];
  /** Whether this path was in the copy when the run got it. */
  existed(path: string): boolean;
}

export interface Install {
  /** The markers that were written, relative to the copy. */
  markers: string[];
  isHandEdit(path: string): boolean;
}

/** Undefined if no package manager has run in the copy since `stampedAt`. */
export function findInstall(copy: Copy, changes: TreeChanges, stampedAt: number): Install | undefined {
  const markers = changes.written.filter((path) => PYTHON_MARKER.test(path) || NODE_MARKERS.includes(basename(path)));
  // In a monorepo, only the top `node_modules` has a marker.
  const above = (basename(copy.path) === "node_modules" ? ["", ...parentsOf(copy.path)] : [])
    .flatMap((directory) => NODE_MARKERS.map((name) => join(directory, "node_modules", name)))
    .filter((path) => dirname(path) !== copy.path && holds(copy.root, path));
  const times = [...markers.map((path) => join(copy.to, path)), ...above.map((path) => join(copy.root, path))]
    .map((file) => statOf(file))
    .map((stats, index) => (index < markers.length ? stats?.ctimeMs : stats?.mtimeMs) ?? 0)
    .filter((time) => time > stampedAt);
  if (times.length === 0 && !changes.deleted.some((path) => PYTHON_MARKER.test(path))) return undefined;
  const installedAt = times.reduce((a, b) => Math.max(a, b), stampedAt);

  const written = new Set(changes.written);
  const installed = new Set(
    markers
      .filter((path) => path.endsWith(".dist-info/RECORD"))
      .flatMap((record) =>
        textOf(join(copy.to, record))
          .split("\n")
          .map((line) => join(record, "../..", line.replace(/^"?(.*?)"?,[^,]*,[^,]*$/, "$1"))),
      ),
  );
  const isInUntouchedPackage = (path: string): boolean => {
    if (path.includes("site-packages/"))
      return changes.existed(dirname(path)) && !installed.has(path) && !PYTHON_MARKER.test(path);
    const name = /^(.*node_modules\/)?(@[^/]+\/)?[^./][^/]*(?=\/)/.exec(path)?.[0];
    return name !== undefined && changes.existed(`${name}/package.json`) && !written.has(`${name}/package.json`);
  };
  const isHandEdit = (path: string): boolean => {
    const stats = statOf(join(copy.to, path));
    return !!stats?.isFile() && !GENERATED.test(path) && (stats.mtimeMs > installedAt || isInUntouchedPackage(path));
  };
  return { markers, isHandEdit };
}
