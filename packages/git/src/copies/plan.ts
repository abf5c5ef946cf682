import { existsSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { isEnvFile } from "@fabro/protocol";
import { isInside, realPathOf } from "@fabro/system";
import { statOf } from "../files.ts";
import type { CopyPlace, Manifest, OutsideEnvironment } from "./manifest.ts";
import { hasManifest, readManifest, writeManifest } from "./manifest.ts";
import { CACHE, entriesOf, holds, outermost, parentsOf } from "./paths.ts";
import { BUILD_PRODUCT, editablesOf, interpretersOf, isEnvironment, isVenv, sharedPrefixes, textOf } from "./python.ts";
import { copiesOf, dropRecord, stampOf, writeRecord } from "./record.ts";
import { selectByPatterns, withWholeEnvironments } from "./select.ts";
import { pathsInValues, valuesInEnvFile } from "./variables.ts";

type Variables = Record<string, string>;
type Selection = Omit<Manifest, "patterns">;

/** Ignored data that a variable names is copied only up to this size. */
const MAX_NAMED_DATA = { bytes: 256 * 1024 * 1024, entries: 2000 };

const unique = (values: readonly string[]): string[] => [...new Set(values)];

/**
 * Chooses the copies and writes the manifest. It walks no tree, since the first model request waits for it.
 * `ignored` is what git ignores in the source, with directories not descended into. `needed` is copied in any case.
 */
export function planCopies(
  place: CopyPlace,
  from: {
    ignored: readonly string[];
    needed?: readonly string[];
    patterns: readonly string[] | undefined;
    env: Variables;
    /** The variables of `env` that settings give. A repository must not get ignored data just by naming it. */
    fromSettings?: readonly string[];
    parentRecords?: string;
  },
): { copied: string[]; leftBehind: string[] } {
  const ignored = withWholeEnvironments(place.source, from.ignored);
  const wanted = [...selectByPatterns(place.source, ignored, from.patterns), ...(from.needed ?? [])];
  const isBranch = from.parentRecords !== undefined || realPathOf(place.source) !== realPathOf(place.checkout);
  const selection = isBranch
    ? selectFromParent(place, ignored, wanted, from.parentRecords)
    : selectFromCheckout(place, ignored, wanted, from.env, from.fromSettings ?? []);
  // In a repository at ~, a directory that holds the workspace would be copied into itself.
  const [source, target] = [realPathOf(place.source), realPathOf(place.target)];
  const paths = outermost(selection.paths.filter((path) => !isInside(target, join(source, path))));
  const manifest = { ...selection, paths, patterns: from.patterns };
  // A workspace that is made anew has none of the copies of an earlier attempt.
  for (const copy of copiesOf(place, manifest)) if (!statOf(copy.to)) dropRecord(copy);
  writeManifest(place.records, manifest);
  const copied = new Set(paths);
  return { copied: paths, leftBehind: ignored.filter((path) => !enclosing(copied, path) && !CACHE.test(path)) };
}

/** The member of `paths` that is `path` or lies above it. */
function enclosing(paths: ReadonlySet<string>, path: string): string | undefined {
  return [...parentsOf(path), path].find((candidate) => paths.has(candidate));
}

/** An agent may have written the source, so its contents never decide what else is read or mounted in a sandbox. */
function selectFromParent(place: CopyPlace, ignored: string[], wanted: string[], records?: string): Selection {
  const parent = readManifest(records ?? place.records);
  const paths = [...wanted, ...parent.paths];
  const usesPython =
    parent.outside.length + parent.importPaths.length > 0 ||
    paths.some((path) => isEnvironment(join(place.source, path)));
  const outside = parent.outside.map(({ name, aliases, copy }) => ({
    name,
    from: copy,
    copy: join(place.outside, name),
    aliases: [...aliases, copy],
  }));
  return { ...parent, outside, paths: [...paths, ...ignored.filter((path) => usesPython && BUILD_PRODUCT.test(path))] };
}

function selectFromCheckout(
  place: CopyPlace,
  ignoredPaths: string[],
  wanted: string[],
  env: Variables,
  fromSettings: readonly string[],
): Selection {
  const root = realPathOf(place.checkout);
  const ignored = new Set(ignoredPaths);
  /** The paths that resolve into the checkout, made relative. */
  const inCheckout = (paths: readonly string[]): string[] =>
    paths
      .map((path) => realPathOf(resolve(root, path)))
      .filter((path) => isInside(path, root))
      .map((path) => relative(root, path));
  const ignoredAmong = (paths: readonly string[]): string[] =>
    inCheckout(paths).filter((path) => enclosing(ignored, path) && holds(root, path));
  const entries = (name: string): string[] => (env[name] ?? "").split(":").filter(Boolean);

  // Under a repository at ~, PATH leads to the user's own tools, which are no part of the project.
  const isHome = env.HOME !== undefined && isInside(realPathOf(env.HOME), root);
  const named = ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"].flatMap((name) => env[name] || []);
  const active = [...named, ...entries("PATH").map(dirname)]
    .map((path) => resolve(root, path))
    .filter((path) => isEnvironment(path) && !(isHome && existsSync(join(path, "condabin"))));
  const searched = ignoredAmong([...(isHome ? [] : entries("PATH")), ...entries("PYTHONPATH")]);
  const linked = wanted.map((path) => join(root, path)).filter((path) => statOf(path)?.isSymbolicLink());
  const paths = [
    ...wanted,
    ...ignoredAmong([...active, ...linked]),
    ...(isHome
      ? []
      : ignoredAmong(pathsInVariables(root, wanted, env, fromSettings)).filter((path) => isSmall(join(root, path)))),
    ...searched.map((path) => (isHome ? path : (enclosing(ignored, path) ?? path))),
  ];

  // `pip install -e .` would repoint an environment that the user chose, but not one that is on PATH for some tool.
  const firstPython = entries("PATH").find((directory) => existsSync(resolve(root, directory, "python3")));
  const chosen = [...named, ...linked, ...(firstPython ? [dirname(firstPython)] : [])].map((at) => resolve(root, at));
  const isPythonProject = ["", ...inCheckout(entries("PWD"))].some((directory) =>
    ["pyproject.toml", "setup.py"].some((name) => existsSync(join(root, directory, name))),
  );
  // This includes a venv in the checkout that git does not ignore: relocating the workspace's would count as work.
  const outside = outsideEnvironments(
    place,
    [...active, ...linked].filter(
      (venv) =>
        isVenv(venv) &&
        ignoredAmong([venv]).length === 0 &&
        !isInside(root, realPathOf(venv)) &&
        ((isPythonProject && chosen.includes(venv)) ||
          inCheckout(editablesOf(venv).map(({ path }) => path)).length > 0),
    ),
  );

  const inside = inCheckout(paths.filter((path) => isEnvironment(join(root, path)))).map((path) => join(root, path));
  const environments = unique([...inside, ...outside.map(({ from }) => from)]);
  const shared = sharedPrefixes(env).filter((prefix) => !environments.includes(realPathOf(prefix)));
  const importPaths = unique(inCheckout(shared.flatMap(editablesOf).map(({ importPath }) => importPath)));
  const editable = inCheckout(environments.flatMap(editablesOf).map(({ path }) => path));
  if (editable.length + importPaths.length > 0) {
    paths.push(...ignoredAmong(editable), ...ignoredPaths.filter((path) => BUILD_PRODUCT.test(path)));
  }
  const interpreters = unique(environments.flatMap((venv) => interpretersOf(venv, env.HOME)));
  return { paths, outside, interpreters, importPaths, movesAllPaths: !isHome };
}

/** The paths that variables and the `.env` files among `copied` name, such as that of a development database. */
function pathsInVariables(
  root: string,
  copied: readonly string[],
  env: Variables,
  skipped: readonly string[],
): string[] {
  const inFiles = copied.filter(isEnvFile).flatMap((path) => valuesInEnvFile(textOf(realPathOf(join(root, path)))));
  const values = Object.entries(env).flatMap(([name, value]) =>
    skipped.includes(name) || /^(?:HOME|FABRO_.*|_|(?:OLD)?PWD)$/.test(name) ? [] : value,
  );
  return pathsInValues([...values, ...inFiles]).filter((path) => isInside(path, root));
}

function isSmall(top: string): boolean {
  let bytes = 0;
  const paths = [top];
  for (const path of paths) {
    bytes += statOf(path)?.size ?? 0;
    if (bytes > MAX_NAMED_DATA.bytes || paths.length > MAX_NAMED_DATA.entries) return false;
    for (const { name } of entriesOf(path)) paths.push(`${path}/${name}`);
  }
  return true;
}

function outsideEnvironments(place: CopyPlace, venvs: readonly string[]): OutsideEnvironment[] {
  const root = realPathOf(place.checkout);
  return unique(venvs.map(realPathOf)).map((from, index) => {
    const name = `${index}-${basename(from)}`;
    // A link in the checkout is no alias: the workspace has a link of its own there.
    const aliases = venvs.filter((venv) => realPathOf(venv) === from && !isInside(venv, root));
    return { name, from, copy: join(place.outside, name), aliases: unique([from, ...aliases]) };
  });
}

/**
 * Takes over the copies in a workspace made by an earlier release. The next `Copier` relocates them.
 * A file that was written after `madeAt` may be the run's edit.
 */
export function adoptCopies(place: CopyPlace, copied: readonly string[], madeAt: Date): void {
  if (hasManifest(place.records)) return;
  const paths = outermost(withWholeEnvironments(place.target, copied));
  const interpreters = unique(paths.flatMap((path) => interpretersOf(join(place.checkout, path), homedir())));
  const manifest = { paths, outside: [], interpreters, importPaths: [] };
  for (const copy of copiesOf(place, manifest)) {
    mkdirSync(copy.directory, { recursive: true, mode: 0o700 });
    writeFileSync(stampOf(copy), "");
    utimesSync(stampOf(copy), madeAt, madeAt);
    writeRecord(copy, { kind: "adopted", isRelocated: false, staging: "adopted" });
  }
  writeManifest(place.records, manifest);
}
