// What can be learned of a Python installation from its files, without running it.

import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { isInside, realPathOf } from "@fabro/system";
import { statOf } from "../files.ts";
import { entriesOf, subdirectoriesOf } from "./paths.ts";

/** Files in site-packages whose lines are import paths. */
export const PATH_FILE = /\.(pth|egg-link)$/;
/** The import hooks that setuptools, editables (hatch, pdm), scikit-build and meson write for an editable install. */
export const IMPORT_HOOK = /^_.*editable.*\.py$/;
/** Files that an editable install builds in the source tree, and needs in order to work. */
export const BUILD_PRODUCT = /(\.(egg-info|so|pyd|dylib)|(^|\/)(_version|__version__|version)\.py)$/;

export function isVenv(directory: string): boolean {
  return existsSync(`${directory}/pyvenv.cfg`);
}

/** A Python virtual environment or a conda prefix. */
export function isEnvironment(directory: string): boolean {
  return isVenv(directory) || existsSync(`${directory}/conda-meta`);
}

/** Empty for a link, and for what cannot be read. */
export function textOf(file: string): string {
  try {
    return statOf(file)?.isFile() ? readFileSync(file, "utf8") : "";
  } catch {
    return "";
  }
}

function librariesOf(prefix: string): string[] {
  return ["lib", "lib64"].flatMap((lib) => subdirectoriesOf(join(prefix, lib), /^(python|pypy)/));
}

export function sitesOf(prefix: string): string[] {
  return librariesOf(prefix)
    .flatMap((library) => [join(library, "site-packages"), join(library, "dist-packages")])
    .filter((site) => statOf(site)?.isDirectory());
}

export interface Editable {
  /** As written in the install's files. */
  path: string;
  /** The PYTHONPATH entry that makes the same module importable. */
  importPath: string;
}

function editablesIn(file: string): Editable[] {
  if (PATH_FILE.test(file)) {
    const paths = textOf(file).split(/\r?\n/).filter(isAbsolute);
    return paths.map((path) => ({ path, importPath: path }));
  }
  const pairs = textOf(file).matchAll(/["']([\w.]+)["'][:,] (["'])(\/(?:\\.|[^\\\n])*?)\2/g);
  return [...pairs].map(([, module = "", , literal = ""]) => {
    const path = literal.replace(/\\(.)/g, "$1");
    const top = path.replace(/(\/__init__)?\.py$/, "");
    return { path, importPath: join(top, ...module.split(".").map(() => "..")) };
  });
}

export function editablesOf(prefix: string): Editable[] {
  return sitesOf(prefix).flatMap((site) =>
    entriesOf(site)
      .filter(({ name }) => PATH_FILE.test(name) || IMPORT_HOOK.test(name))
      .flatMap(({ name }) => editablesIn(join(site, name))),
  );
}

/** The installations that `python` may stand for when no virtual environment is active, and the user site. */
export function sharedPrefixes({ PATH = "", HOME, PYTHONUSERBASE, CONDA_PREFIX }: Record<string, string>): string[] {
  const onPath = PATH.split(":")
    .filter((directory) => isAbsolute(directory) && existsSync(join(directory, "python3")))
    .flatMap((directory) => {
      if (basename(directory) === "shims") return subdirectoriesOf(join(directory, "../versions"));
      // Debian's pip installs into /usr/local.
      return directory === "/usr/bin" ? ["/usr", "/usr/local"] : [dirname(directory)];
    });
  const ofUser = HOME ? [join(HOME, ".local"), ...subdirectoriesOf(join(HOME, "Library/Python"))] : [];
  return [...new Set([...onPath, ...ofUser, PYTHONUSERBASE ?? "", CONDA_PREFIX ?? ""])].filter(isAbsolute);
}

/** The directories that a venv's Python needs outside the venv. */
export function interpretersOf(venv: string, home = "/"): string[] {
  const configured = /^home *= *(\/.*)$/m.exec(textOf(join(venv, "pyvenv.cfg")))?.[1];
  if (!configured) return [];
  return [configured.trim(), dirname(realPathOf(join(venv, "bin/python")))]
    .filter((bin) => !isInside(bin, realPathOf(venv)))
    .flatMap((bin) => {
      const prefix = dirname(bin);
      const standard = librariesOf(prefix).filter((library) => existsSync(join(library, "os.py")));
      // Never return the whole of a shared prefix, such as ~/.local.
      const isShared = prefix === "/" || isInside(home, prefix) || prefix === join(home, ".local");
      return standard.length > 0 && !isShared ? [prefix] : [bin, ...standard];
    });
}
