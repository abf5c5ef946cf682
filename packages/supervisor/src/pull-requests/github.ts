// Runs git and gh in the user's checkout, with nobody there to answer a prompt.
import { Repo, withoutRepositoryVariables } from "@fabro/git";
import { type Environment, excerpt, FabroError, Redactor } from "@fabro/protocol";
import { PROCESS_MARKER, signalMarked } from "@fabro/system";
import { execa } from "execa";

/** A push runs the user's pre-push hook, which may be a test suite. */
const TIMEOUT_MS = { gh: 120_000, git: 600_000 };
const UNATTENDED = {
  GIT_TERMINAL_PROMPT: "0",
  GH_PROMPT_DISABLED: "1",
  GH_NO_UPDATE_NOTIFIER: "1",
  NO_COLOR: "1",
  GH_FORCE_TTY: "",
  CLICOLOR_FORCE: "",
};

/** A repository on GitHub. Without `host`, gh uses its default. */
export interface Repository {
  host?: string;
  owner: string;
  name: string;
}

export const pathOf = ({ owner, name }: Repository): string => `repos/${owner}/${name}`;

export class GitHub {
  readonly checkout: Repo;
  /** The caller's, with a marker by which leftover processes are found. */
  readonly env: Environment;
  readonly #marker: string;

  /** First ends what an earlier supervisor left running, so that it cannot act after what is read now. */
  static async open(root: string, env: Environment, marker: string): Promise<GitHub> {
    await signalMarked(marker, "SIGKILL");
    return new GitHub(root, env, marker);
  }

  private constructor(root: string, env: Environment, marker: string) {
    this.env = { ...withoutRepositoryVariables(env), [PROCESS_MARKER]: marker, ...UNATTENDED };
    this.checkout = new Repo(root, this.env);
    this.#marker = marker;
  }

  async run(program: "gh" | "git", args: readonly string[], input = ""): Promise<string> {
    const timeout = TIMEOUT_MS[program];
    const sweep = (): Promise<number> => signalMarked(this.#marker, "SIGKILL");
    // After a timeout, the program's children could still hold its output open.
    const sweeper = setTimeout(sweep, timeout + 1000);
    const options = { cwd: this.checkout.directory, env: this.env, extendEnv: false, input, reject: false, timeout };
    const result = await execa(program, args, options);
    clearTimeout(sweeper);
    if (result.timedOut) await sweep();
    if (!result.failed) return result.stdout;
    const cause =
      result.code === "ENOENT" && program === "gh"
        ? "gh is not on the PATH. Install it, and log in with: gh auth login"
        : (!result.timedOut && result.stderr) || result.shortMessage;
    const command = [program, ...args.slice(0, program === "gh" ? 2 : 1)].join(" ");
    throw new FabroError(
      "pull_request_failed",
      `${command} failed: ${excerpt(new Redactor(this.env).text(cause ?? ""), 400)}`,
    );
  }

  /** A `gh pr` command for that repository. */
  pr({ host, owner, name }: Repository, args: readonly string[], input?: string): Promise<string> {
    return this.run("gh", ["pr", ...args, `--repo=${[host, owner, name].filter(Boolean).join("/")}`], input);
  }

  text({ host }: Repository, path: string, body?: object, method = "POST"): Promise<string> {
    const flags = [...(host ? [`--hostname=${host}`] : []), ...(body ? [`--method=${method}`, "--input=-"] : [])];
    return this.run("gh", ["api", path, ...flags], JSON.stringify(body));
  }

  async json<Result>(repository: Repository, path: string, body?: object, method?: string): Promise<Result> {
    return JSON.parse(await this.text(repository, path, body, method));
  }

  async graphql<Result>(repository: Repository, query: string, variables: object): Promise<Result> {
    return (await this.json<{ data: Result }>(repository, "graphql", { query, variables })).data;
  }

  /** The commit of a branch at `url`, which is then in the checkout under `ref`. Undefined if there is no such branch. */
  async fetchBranch(url: string, branch: string, ref: string): Promise<string | undefined> {
    const tip = await this.tipOf(url, branch);
    if (!tip || (await this.checkout.resolve(ref)) === tip) return tip;
    const flags = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc"];
    await this.run("git", ["fetch", ...flags, "--", url, `+refs/heads/${branch}:${ref}`]);
    return this.checkout.resolve(ref);
  }

  async tipOf(url: string, branch: string): Promise<string | undefined> {
    const lines = (await this.run("git", ["ls-remote", "--", url, `refs/heads/${branch}`])).split("\n");
    return lines.find((line) => line.endsWith(`\trefs/heads/${branch}`))?.split("\t")[0];
  }
}
