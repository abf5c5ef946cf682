import { existsSync } from "node:fs";
import { delimiter } from "node:path";
import { excerpt, FabroError } from "@fabro/protocol";
import { directoriesOnPath } from "@fabro/sandbox";
import { runProgram } from "./run-program.ts";

export type Variables = Record<string, string | undefined>;

interface GitOptions {
  env?: Variables;
  input?: string | Uint8Array;
  /** A file to read in place of `input`. */
  inputFile?: string;
  /** Exit codes besides 0 that count as success. */
  allow?: readonly number[];
  /** Settings for this command, as `name=value`. */
  config?: readonly string[];
}

/** Our commands run no hooks and start nothing that outlives them. */
const CONFIG = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "core.safecrlf=false",
  "core.quotePath=false",
  "gc.auto=0",
  "maintenance.auto=false",
  "submodule.recurse=false",
  "index.sparse=false",
  "core.ignoreStat=false",
];
/** Set when fabro is called from a git hook. They would point our commands at the hook's repository and index. */
const LOCATES_A_REPOSITORY = /^GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE)$/;

export function withoutRepositoryVariables<Value>(env: Record<string, Value>): Record<string, Value> {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATES_A_REPOSITORY.test(name)));
}

export const asLines = (lines: Iterable<string>): string => [...lines].map((line) => `${line}\n`).join("");
/** The input of a command that is given -z. */
export const asList = (entries: Iterable<string>): string => [...entries].map((entry) => `${entry}\0`).join("");

/** Git, in one working tree. A failure is a FabroError with git's own message. */
export class Repo {
  readonly directory: string;
  readonly env: Variables;
  readonly #location: Variables;

  /** `location` names a git directory, index or object directory to use in place of the working tree's own. */
  constructor(directory: string, env: Variables, location: Variables = {}) {
    this.directory = directory;
    this.#location = location;
    this.env = {
      ...withoutRepositoryVariables(env),
      PATH: directoriesOnPath(env).join(delimiter) || undefined,
      GIT_OPTIONAL_LOCKS: "0",
      GIT_TERMINAL_PROMPT: "0",
    };
  }

  /** Git in another working tree. */
  at(directory: string, location: Variables = {}): Repo {
    return new Repo(directory, this.env, location);
  }

  /** Git in this working tree, with another index or object directory. */
  using(location: Variables): Repo {
    return this.at(this.directory, { ...this.#location, ...location });
  }

  async bytes(args: readonly string[], options: GitOptions = {}): Promise<Buffer> {
    const { env, input, inputFile, allow = [], config = [] } = options;
    const flags = [...CONFIG, ...config].flatMap((setting) => ["-c", setting]);
    const { error, stdout, stderr } = await runProgram("git", [...flags, ...args], {
      cwd: this.directory,
      env: { ...this.env, ...this.#location, ...env },
      input,
      inputFile,
    });
    if (!error || allow.some((code) => code === error.code)) return stdout;
    const said =
      stderr || (typeof error.code === "string" ? error.message : `it ended with ${error.signal ?? error.code}`);
    const cause = existsSync(this.directory) ? excerpt(said, 500) : "there is no such directory";
    throw new FabroError("git_failed", `git ${args[0]} failed in ${this.directory}: ${cause}`);
  }

  async text(args: readonly string[], options?: GitOptions): Promise<string> {
    return (await this.bytes(args, options)).toString().replace(/\n$/, "");
  }

  async lines(args: readonly string[], options?: GitOptions): Promise<string[]> {
    return (await this.text(args, options)).split("\n").filter(Boolean);
  }

  /** For a command that was given -z. */
  async list(args: readonly string[], options?: GitOptions): Promise<string[]> {
    return (await this.bytes(args, options)).toString().split("\0").slice(0, -1);
  }

  /** The hash of the object that a name refers to, if there is one. */
  async resolve(name: string): Promise<string | undefined> {
    return (
      (await this.text(["rev-parse", "--quiet", "--verify", "--end-of-options", name], { allow: [1] })) || undefined
    );
  }

  /** Undefined when HEAD is detached. */
  async branch(): Promise<string | undefined> {
    return (
      (await this.text(["symbolic-ref", "--quiet", "HEAD"], { allow: [1] })).replace(/^refs\/heads\//, "") || undefined
    );
  }

  gitDirectory(): Promise<string> {
    return this.text(["rev-parse", "--absolute-git-dir"]);
  }

  /** `rev-list` over any number of revisions. Missing ones are skipped. */
  commits(wanted: Iterable<string>, unwanted: Iterable<string>, flags: readonly string[] = []): Promise<string[]> {
    const input = asLines([...wanted, ...[...unwanted].map((name) => `^${name}`)]);
    return this.lines(["rev-list", "--ignore-missing", "--stdin", ...flags, "--"], { input });
  }

  async isAncestor(commit: string, of: string): Promise<boolean> {
    return (await this.lines(["rev-list", "-1", commit, "--not", of, "--"])).length === 0;
  }

  /** Undefined if the two have no history in common. */
  async mergeBase(a: string, b: string): Promise<string | undefined> {
    return (await this.text(["merge-base", a, b], { allow: [1] })) || undefined;
  }

  treeOf(treeish: string): Promise<string> {
    return this.text(["rev-parse", `${treeish}^{tree}`]);
  }

  emptyTree(): Promise<string> {
    return this.text(["mktree"]);
  }

  changedPaths(from: string, to: string): Promise<string[]> {
    return this.list(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]);
  }

  /** Needs no configured identity, and is never signed. */
  commit(
    tree: string,
    parents: readonly (string | undefined)[],
    message: string,
    author: { name?: string; email?: string } = {},
  ): Promise<string> {
    const { name = "Fabro", email = "noreply@fabro.sh" } = author;
    const env = {
      GIT_AUTHOR_NAME: name,
      GIT_AUTHOR_EMAIL: email,
      GIT_COMMITTER_NAME: name,
      GIT_COMMITTER_EMAIL: email,
    };
    const flags = parents.flatMap((parent) => (parent ? ["-p", parent] : []));
    return this.text(["commit-tree", "--no-gpg-sign", ...flags, tree], {
      env,
      input: message.replaceAll("\0", ""),
    });
  }
}
