// What a run's repository takes from the user's.
import { join, relative, resolve } from "node:path";
import { readIfExists } from "../files.ts";
import type { Repo } from "../repo.ts";
import { type Config, readUserConfig } from "./config.ts";

export interface UserRepository {
  checkout: Repo;
  gitDirectory: string;
  /** Differs from `gitDirectory` if the checkout is a linked worktree. */
  commonDirectory: string;
  objectFormat: string;
  config: Config;
  /** The part of `config` that does not depend on the repository. */
  globalConfig: Config;
  /** Branches, tags, remote-tracking branches and notes. A value is an object, or `ref: NAME` for a symbolic ref. */
  refs: Record<string, string>;
}

/** Leaves `runBranch` out of `refs`, since the run has its own copy of it. */
export async function readUserRepository(checkout: Repo, runBranch: string): Promise<UserRepository> {
  const format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
  const [[gitDirectory = "", common = "", objectFormat = ""], { config, globalConfig }, lines] = await Promise.all([
    checkout.lines(["rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-object-format"]),
    readUserConfig(checkout),
    checkout.lines(["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes", "refs/notes"]),
  ]);
  const refs = lines
    .map((line) => [line.slice(0, line.indexOf(" ")), line.slice(line.indexOf(" ") + 1)])
    .filter(([name]) => name !== `refs/heads/${runBranch}`);
  const commonDirectory = resolve(checkout.directory, common);
  return {
    checkout,
    gitDirectory,
    commonDirectory,
    objectFormat,
    config,
    globalConfig,
    refs: Object.fromEntries(refs),
  };
}

/** The commits at the user's refs, leaving out the branches of runs. */
export function userCommitsOf({ refs }: UserRepository): string[] {
  return Object.entries(refs).flatMap(([name, sha]) =>
    name.includes("/fabro/run/") || sha.startsWith("ref: ") ? [] : sha,
  );
}

/** The directory of the user's hooks, from the top of the checkout, if a setting puts it there. */
export function hooksInCheckout({ config, checkout }: UserRepository): string | undefined {
  const path = config["core.hookspath"]?.at(-1);
  return path && relative(checkout.directory, resolve(checkout.directory, path));
}

export function lfsDirectoryOf({ config, commonDirectory }: UserRepository): string | undefined {
  if (!Object.keys(config).some((key) => key.startsWith("filter.lfs."))) return undefined;
  return resolve(commonDirectory, config["lfs.storage"]?.at(-1) ?? "lfs");
}

/** The files of a git directory that decide what is ignored, converted and checked out, by their paths in it. */
export function infoFilesOf({
  checkout,
  config,
  gitDirectory,
  commonDirectory,
}: UserRepository): Record<string, Buffer> {
  const { HOME = "/", XDG_CONFIG_HOME } = checkout.env;
  const globalIgnore = config["core.excludesfile"]?.at(-1) ?? join(XDG_CONFIG_HOME || "~/.config", "git/ignore");
  const sources = {
    // A sandbox has no access to the home directory.
    "info/global-exclude":
      globalIgnore &&
      resolve(
        checkout.directory,
        globalIgnore.replace(/^~(?=\/)/, () => HOME),
      ),
    "info/exclude": join(commonDirectory, "info/exclude"),
    "info/attributes": join(commonDirectory, "info/attributes"),
    "info/sparse-checkout": join(gitDirectory, "info/sparse-checkout"),
  };
  return Object.fromEntries(
    Object.entries(sources).map(([name, path]) => [name, readIfExists(path) ?? Buffer.alloc(0)]),
  );
}
