import { basename, dirname, join } from "node:path";
import picomatch from "picomatch";
import { holds, parentsOf, subdirectoriesOf } from "./paths.ts";
import { isEnvironment } from "./python.ts";

const DEFAULT_PATTERNS = [".env*", "node_modules"];
/** Directories in which tools keep environments. Others are not searched, since they may be huge. */
const ENVIRONMENT_HOLDER = /(^|\/)\.(tox|nox|direnv|venvs)$/;

/** Git lists a venv with a `.gitignore` of `*` entry by entry. This replaces those entries with the venv itself. */
export function withWholeEnvironments(root: string, ignored: readonly string[]): string[] {
  const environments = new Set(
    ignored
      .filter((path) => path.endsWith("/.gitignore"))
      .map(dirname)
      .filter((path) => isEnvironment(join(root, path))),
  );
  return [...new Set(ignored.map((path) => parentsOf(path).find((parent) => environments.has(parent)) ?? path))];
}

/** The paths that `run.workspace.copy` asks for, among and inside `ignored`. */
export function selectByPatterns(
  root: string,
  ignored: readonly string[],
  patterns: readonly string[] | undefined,
): string[] {
  const globs = (patterns ?? DEFAULT_PATTERNS).map((glob) => glob.replace(/^\.?\/|\/(\*\*)?$/g, "")).filter(Boolean);
  const isWanted = picomatch(
    globs.map((glob) => (glob.includes("/") ? glob : `**/${glob}`)),
    { dot: true },
  );
  // Git names an ignored directory and nothing in it, so a path inside one is taken as it is written.
  const inside = globs
    .filter((glob) => !/(^|\/)\.{0,2}(\/|$)/.test(glob))
    .flatMap((glob) =>
      ignored.flatMap((path) => {
        const written = glob.startsWith("**/") ? join(dirname(path), glob.slice("**/".length)) : glob;
        return written.startsWith(`${path}/`) ? written : [];
      }),
    );
  const environments = patterns ? [] : ignored.flatMap((path) => environmentsAt(root, path));
  return [...ignored.filter((path) => isWanted(path)), ...inside, ...environments].filter((path) => holds(root, path));
}

function environmentsAt(root: string, path: string): string[] {
  if (isEnvironment(`${root}/${path}`)) return [path];
  if (!ENVIRONMENT_HOLDER.test(path)) return [];
  return subdirectoriesOf(join(root, path))
    .filter(isEnvironment)
    .map((directory) => join(path, basename(directory)));
}
