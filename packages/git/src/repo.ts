import { existsSync } from "node:fs";
import { delimiter } from "node:path";
import { FabroError } from "@fabro/protocol/errors";
import { directoriesOnPath } from "@fabro/protocol/node/bubblewrap";
import { excerpt } from "@fabro/protocol/text";
import { execa } from "execa";
import { guardedVariables, guardOf } from "./guard.ts";

type Variables = Record<string, string | undefined>;

interface GitOptions {
  env?: Variables;
  input?: string | Uint8Array;
  /** Exit codes besides 0 that are no failure. */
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
];
/** A caller inside a git hook has these, and they would point our commands at its repository and index. */
const LOCATES_A_REPOSITORY = /^GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE)$/;

export function withoutRepositoryVariables<Value>(env: Record<string, Value>): Record<string, Value> {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATES_A_REPOSITORY.test(name)));
}

/** Git, in one working tree. A failure is a FabroError with git's own message. */
export class Repo {
  readonly directory: string;
  readonly #env: Variables;

  constructor(directory: string, env: Variables) {
    this.directory = directory;
    this.#env = {
      ...withoutRepositoryVariables(env),
      PATH: directoriesOnPath(env).join(delimiter) || undefined,
      GIT_OPTIONAL_LOCKS: "0",
      GIT_TERMINAL_PROMPT: "0",
    };
  }

  at(directory: string, env: Variables = {}): Repo {
    return new Repo(directory, { ...this.#env, ...env });
  }

  async bytes(args: readonly string[], { env, input = "", allow = [], config = [] }: GitOptions = {}): Promise<Buffer> {
    const guard = guardOf(this.directory, this.#env);
    const variables = {
      ...this.#env,
      ...env,
      ...(guard && (await guardedVariables(guard, this.directory, this.#env))),
    };
    const options = { cwd: this.directory, env: variables, extendEnv: false, input, maxBuffer: 2 ** 30 };
    const [file = "git", ...before] = [...(guard?.isNested ? guard.within : []), "git"];
    const result = await execa(
      file,
      [...before, ...[...CONFIG, ...config].flatMap((setting) => ["-c", setting]), ...args],
      {
        ...options,
        encoding: "buffer",
        stripFinalNewline: false,
        reject: false,
      },
    );
    if (result.exitCode === 0 || allow.includes(result.exitCode ?? -1)) return Buffer.from(result.stdout);
    const said = Buffer.from(result.stderr ?? "").toString() || result.originalMessage || result.shortMessage;
    const cause = existsSync(this.directory) ? excerpt(said ?? "", 500) : "there is no such directory";
    throw new FabroError("git_failed", `git ${args[0]} failed in ${this.directory}: ${cause}`);
  }

  /** Whether a sandboxed run can write here. */
  get isGuarded(): boolean {
    return guardOf(this.directory, this.#env) !== undefined;
  }

  async text(args: readonly string[], options?: GitOptions): Promise<string> {
    return (await this.bytes(args, options)).toString().replace(/\n$/, "");
  }

  /** For a command that was given -z. */
  async list(args: readonly string[], options?: GitOptions): Promise<string[]> {
    return (await this.bytes(args, options)).toString().split("\0").slice(0, -1);
  }

  /** The object that a name stands for, if there is one. */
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

  changedPaths(from: string, to: string): Promise<string[]> {
    return this.list(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]);
  }

  /** Needs no configured identity, and is never signed. */
  commit(
    tree: string,
    parent: string | undefined,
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
    return this.text(["commit-tree", "--no-gpg-sign", ...(parent ? ["-p", parent] : []), tree], {
      env,
      input: message.replaceAll("\0", ""),
    });
  }
}
