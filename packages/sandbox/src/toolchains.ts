import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Environment } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import { directoriesOnPath, systemMounts } from "./bwrap-command.ts";

/** What programs need beside their own directory. The rest of a toolchain's root often holds its credentials. */
const TOOLCHAIN_ENTRIES =
  "bin sbin lib lib64 libexec include share conf jre pkg versions version installs plugins pyvenv.cfg".split(" ");

function toolchainOf(directory: string, home: string, env: Environment): string[] {
  const root = dirname(directory);
  if (basename(root) === "node_modules") return [root];
  if (root === home || !/^(?:s?bin|shims)$/.test(basename(directory))) return [directory];
  // ~/.local/share is where all programs keep their data.
  const beside = TOOLCHAIN_ENTRIES.filter((name) => name !== "share" || basename(root) !== ".local");
  const ofGo = existsSync(join(root, "pkg", "tool")) ? [root] : [];
  const ofRust = existsSync(join(directory, "rustup")) ? [env.RUSTUP_HOME ?? join(home, ".rustup")] : [];
  return [directory, ...beside.map((name) => join(root, name)), ...ofGo, ...ofRust];
}

function linkTargetsIn(directory: string): string[] {
  const links = readdirSync(directory, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink());
  return links
    .map(({ name }) => join(directory, name))
    .filter(existsSync)
    .map((path) => realpathSync(path));
}

/** The non-system paths that programs on the PATH need. Never the home or its parents, or a path in `untrusted`. */
export function toolchainsOn(env: Environment, home: string, untrusted: readonly string[]): string[] {
  const system = systemMounts().map(({ path }) => path);
  const isCoveredBy = (roots: readonly string[], path: string): boolean => roots.some((root) => isInside(path, root));
  const directories = new Set(directoriesOnPath(env).map((directory) => join(directory, ".")));
  const needed: string[] = [];
  for (const directory of directories) {
    if (
      !existsSync(directory) ||
      !statSync(directory).isDirectory() ||
      isCoveredBy([...system, ...untrusted], directory)
    )
      continue;
    const targets = linkTargetsIn(directory);
    needed.push(...toolchainOf(directory, home, env), ...targets);
    // pipx and uv link to a program in a toolchain of its own.
    for (const target of targets) if (basename(dirname(target)) === "bin") directories.add(dirname(target));
  }
  const found: string[] = [];
  for (const path of needed)
    if (existsSync(path) && !isInside(home, path) && !isCoveredBy([...system, ...untrusted, ...found], path))
      found.push(path);
  return found;
}
