// Making the two git directories of a working tree: fabro's private one, and the run's own `.git`.
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { readIfExists, replaceFile, withScratch } from "../files.ts";
import { type Config, configForRun, formatConfig, inWorkspace } from "./config.ts";
import { ConfinedDirectory } from "./confined.ts";
import { linkObjects } from "./objects.ts";
import { writeRefs } from "./run-repository-edits.ts";
import { sandboxedFilters } from "./sandbox.ts";
import { infoFilesOf, lfsDirectoryOf, type UserRepository } from "./user-repository.ts";
import type { Workspace, WorkspaceState } from "./workspace.ts";

const TOOL_TEMP_FILES = ".fabro-*.tmp";

export type History = Pick<WorkspaceState, "base" | "checkpoints" | "userCommits" | "runCommits" | "workBases">;

export function runConfigOf(workspace: Workspace, user: UserRepository): Config {
  return {
    ...configForRun(user, { directory: workspace.directory, isSandboxed: existsSync(workspace.sandboxMarker) }),
    "core.excludesfile": [join(workspace.directory, ".git/info/global-exclude")],
  };
}

/** Adds the copies to the user's `info/exclude`, so that they stay out of commits whatever `.gitignore` says. */
export function infoFilesFor(workspace: Workspace, user: UserRepository): Record<string, Buffer> {
  const files = infoFilesOf(user);
  const patterns = workspace
    .copiedPaths()
    .map((path) => `\n/${path.replace(/[\\*?[ ]/g, "\\$&").replaceAll("\n", "?")}`);
  return {
    ...files,
    "info/exclude": Buffer.concat([
      files["info/exclude"] ?? Buffer.alloc(0),
      Buffer.from(`\n${TOOL_TEMP_FILES}${patterns.join("")}\n`),
    ]),
  };
}

/** Read the user's refs before calling this, so that the store has every object that they name. */
export function linkUserObjects(workspace: Workspace, user: UserRepository): void {
  mkdirSync(join(workspace.store, "pack"), { recursive: true, mode: 0o700 });
  linkObjects(join(user.commonDirectory, "objects"), workspace.store);
}

/** Writes the user's current settings to the private git directory, or to the `directory` that will become it. */
export function writePrivateSettings(
  workspace: Workspace,
  user: UserRepository,
  directory = workspace.gitDirectory,
): void {
  const lfs = lfsDirectoryOf(user);
  const config = {
    ...runConfigOf(workspace, user),
    "core.excludesfile": [join(workspace.gitDirectory, "info/global-exclude")],
    // The run's branch is of no use to the user without its LFS files.
    ...(lfs && { "lfs.storage": [lfs] }),
    ...(existsSync(workspace.sandboxMarker) && sandboxedFilters(user.config, workspace)),
  };
  mkdirSync(join(directory, "info"), { recursive: true });
  const shallow = readIfExists(join(user.commonDirectory, "shallow"));
  const files = { ...infoFilesFor(workspace, user), config: formatConfig(config), ...(shallow && { shallow }) };
  // Not synced, since every stage writes them again.
  for (const [name, data] of Object.entries(files))
    if (!readIfExists(join(directory, name))?.equals(Buffer.from(data)))
      replaceFile(join(directory, name), (temporary) => writeFileSync(temporary, data));
}

/** Creates the private git directory atomically. If another process creates it first, that one is kept. */
export async function createPrivateDirectory(
  workspace: Workspace,
  user: UserRepository,
  history: History,
): Promise<void> {
  const { objectFormat, refs } = user;
  const config = runConfigOf(workspace, user);
  const state: WorkspaceState = {
    objectFormat,
    lfs: lfsDirectoryOf(user),
    ...history,
    refs,
    config,
    addedByRun: [],
    nowIgnored: [],
    links: {},
  };
  await withScratch(workspace.privateRoot, async (scratch) => {
    mkdirSync(join(scratch, "refs"));
    writeFileSync(join(scratch, "HEAD"), "ref: refs/heads/none\n");
    symlinkSync("../store/objects", join(scratch, "objects"));
    symlinkSync(join(user.gitDirectory, "git-crypt"), join(scratch, "git-crypt"));
    writePrivateSettings(workspace, user, scratch);
    writeFileSync(join(scratch, "state.json"), JSON.stringify(state));
    if (!workspace.hasState) renameSync(scratch, workspace.gitDirectory);
  }).catch((error: unknown) => workspace.hasState || Promise.reject(error));
}

function relocateLinks(directory: string, relocate: (target: string) => string): void {
  for (const { name } of readdirSync(directory, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink())) {
    const [link, target] = [join(directory, name), relocate(readlinkSync(join(directory, name)))];
    rmSync(link);
    symlinkSync(target, link);
  }
}

export interface RunRepositoryRequest {
  /** A commit, or `ref: NAME`. */
  head: string;
  /** Refs to create besides the user's. */
  refs?: ReadonlyMap<string, string>;
  /** Adds files to the new git directory before it replaces the existing `.git`. */
  fill?(directory: string): void;
}

/** Makes the run's `.git`, with no index. It borrows its objects from the store. */
export async function createRunRepository(
  workspace: Workspace,
  user: UserRepository,
  request: RunRepositoryRequest,
): Promise<void> {
  await withScratch(workspace.privateRoot, async (scratch) => {
    const directory = join(scratch, ".git");
    for (const name of ["refs/heads", "refs/tags", "objects/info", "objects/pack", "info", "hooks"])
      mkdirSync(join(directory, name), { recursive: true });
    const shallow = readIfExists(join(user.commonDirectory, "shallow"));
    const files = {
      HEAD: `${request.head}\n`,
      config: formatConfig(runConfigOf(workspace, user)),
      "objects/info/alternates": `${workspace.store}\n`,
      ...infoFilesFor(workspace, user),
      ...(shallow && { shallow }),
    };
    for (const [name, data] of Object.entries(files)) writeFileSync(join(directory, name), data);
    const copied = { hooks: join(user.commonDirectory, "hooks/"), "git-crypt": join(user.gitDirectory, "git-crypt/") };
    const options = { recursive: true, verbatimSymlinks: true, filter: (path: string) => !path.endsWith(".sample") };
    for (const [name, from] of Object.entries(copied))
      if (existsSync(from)) cpSync(from, join(directory, name), options);
    relocateLinks(join(directory, "hooks"), (target) => inWorkspace(target, user, workspace.directory));
    writeRefs(new ConfinedDirectory(directory), new Map([...Object.entries(user.refs), ...(request.refs ?? [])]));
    request.fill?.(directory);
    workspace.files.use(".git", (pinned) => {
      rmSync(pinned, { force: true });
      renameSync(directory, pinned);
    });
  });
}
