// Where a run's branch is pushed, and which repository and branch its pull request is for.
import type { Repo } from "@fabro/git";
import { excerpt, FabroError } from "@fabro/protocol";
import type { GitHub, Repository } from "./github.ts";

export interface Destination {
  /** The remote that is pushed to, and its repository. */
  remote: string;
  head: Repository;
  /** The repository that gets the pull request, and the remote for it if there is one. */
  target: Repository;
  targetRemote?: string;
  /** Undefined leaves it to GitHub. */
  base?: string;
  /** The user named the base, so the work is moved onto it whatever the run started from. */
  isBaseGiven?: boolean;
}

/** A host without a dot is an alias in the user's ssh settings. */
export function repositoryIn(url: string): Repository | undefined {
  const [, host, owner, name] =
    /^(?:(?:\w+:\/\/)?(?:[^@/]+@)?([^:/]+)(?::\d+)?[:/])?\/?([\w.-]+)\/([\w.-]+?)(?:\.git)?\/?$/.exec(url) ?? [];
  if (!owner || !name || url.startsWith("/") || url.startsWith(".")) return undefined;
  const known = host?.replace(/^(?:ssh\.|www\.)?(github\.com)(?:[-_].*)?$/, "$1");
  return { host: known?.includes(".") ? known : undefined, owner, name };
}

const isSame = (a: Repository | undefined, b: Repository): boolean =>
  `${a?.owner}/${a?.name}`.toLowerCase() === `${b.owner}/${b.name}`.toLowerCase();

/** What is pushed to is also read from, since some remotes fetch from a mirror that lags. */
export function urlOf(
  checkout: Repo,
  remote: string,
  { remote: pushed }: Pick<Destination, "remote">,
): Promise<string> {
  return checkout.text(["remote", "get-url", ...(remote === pushed ? ["--push"] : []), "--", remote]);
}

/** The branch that the run started from, unless that was a tag, a commit or another run's. */
async function startingBranch(checkout: Repo, from: string | undefined): Promise<string | undefined> {
  if (from === undefined) return undefined;
  const name = await checkout.text(["rev-parse", "--symbolic-full-name", "--verify", "--quiet", from], {
    allow: [1, 128],
  });
  const branch = /^refs\/(?:heads|remotes\/[^/]+)\/(.+)/.exec(name)?.[1];
  return branch?.startsWith("fabro/run/") ? undefined : branch;
}

/** Chooses the repository as gh does: GH_REPO, then `gh repo set-default`, then upstream, github or origin. */
export async function destinationOf(
  github: GitHub,
  from: string | undefined,
  givenBase: string | undefined,
): Promise<Destination> {
  const { checkout, env } = github;
  const config = async (key: string): Promise<string | undefined> =>
    (await checkout.text(["config", key], { allow: [1] })) || undefined;
  const remotes = new Map<string, Repository | undefined>();
  let chosen = env.GH_REPO ? repositoryIn(env.GH_REPO) : undefined;
  for (const name of await checkout.lines(["remote"])) {
    const written = (await config(`remote.${name}.url`)) ?? "";
    remotes.set(name, repositoryIn(written) ?? repositoryIn(await checkout.text(["remote", "get-url", "--", name])));
    const resolved = await config(`remote.${name}.gh-resolved`);
    if (resolved) chosen ??= resolved === "base" ? remotes.get(name) : repositoryIn(resolved);
  }
  const branch = await startingBranch(checkout, from);
  const [only] = remotes.size === 1 ? remotes.keys() : [];
  const remote =
    (branch && (await config(`branch.${branch}.pushRemote`))) ||
    (await config("remote.pushDefault")) ||
    only ||
    // A fork's branches often track upstream, so origin comes first.
    (branch && !remotes.has("origin") && (await config(`branch.${branch}.remote`))) ||
    "origin";
  const target = chosen ?? ["upstream", "github", "origin", remote].map((name) => remotes.get(name)).find(Boolean);
  if (!remotes.has(remote) || !target)
    throw new FabroError(
      "pull_request_failed",
      `${checkout.directory} has no remote "${remote}" on GitHub. Add it with: git remote add ${remote} URL`,
    );
  const head = repositoryIn((await config(`remote.${remote}.pushurl`)) ?? "") ?? remotes.get(remote) ?? target;
  const targetRemote = isSame(head, target) ? remote : [...remotes].find(([, each]) => isSame(each, target))?.[0];
  const destination = { remote, head, target, targetRemote };
  if (!targetRemote) return { ...destination, base: givenBase };

  const wanted = givenBase ?? branch;
  const url = await urlOf(checkout, targetRemote, destination);
  const refs = await github.run("git", [
    "ls-remote",
    "--symref",
    "--",
    url,
    "HEAD",
    ...(wanted ? [`refs/heads/${wanted}`] : []),
  ]);
  if (refs.split("\n").some((line) => !line.startsWith("ref: ") && line.endsWith(`\trefs/heads/${wanted}`)))
    return { ...destination, base: wanted };
  const fallback = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(refs)?.[1];
  if (givenBase && fallback)
    throw new FabroError(
      "invalid_request",
      `${target.owner}/${target.name} has no branch "${excerpt(givenBase, 100)}".`,
    );
  return { ...destination, base: givenBase ?? fallback };
}

/** Such as `fabro/speed-up-the-importer`. */
export function branchNameFor(title: string): string {
  const words =
    title
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const slug = `${words.join("-")}-`.slice(0, 49).replace(/-[^-]*$/, "");
  // Git cannot have both `fabro/run` and a run's own branch.
  return `fabro/${slug === "" || slug === "run" ? "work" : slug}`;
}
