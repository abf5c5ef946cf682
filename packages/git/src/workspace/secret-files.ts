// Keeps known secrets out of the commits that are published to the user's repository.
import { isEnvFile } from "@fabro/protocol";
import { asLines, type Repo } from "../repo.ts";
import { changesBetween, type Edits, editTree, isRegular } from "../trees.ts";

const MAX_PATHS = 500;

/** Returns [path, secret] for each match. Secrets are passed on stdin, since other users can read a command line. */
async function find(
  repo: Repo,
  tree: string | undefined,
  secrets: readonly string[],
  paths: readonly string[],
): Promise<[string, string][]> {
  const flags = [
    "-z",
    "-o",
    "-a",
    "-F",
    "--no-color",
    "--no-line-number",
    "--no-column",
    "--no-textconv",
    "--full-name",
    "--no-recurse-submodules",
  ];
  const output = await repo.text(
    ["grep", ...flags, "-f", "-", ...(tree ? [tree] : []), "--", ...paths.map((path) => `:(literal)${path}`)],
    {
      input: asLines(secrets),
      allow: [1],
    },
  );
  const hit = tree ? /\w+:([^\0]+)\0(.*)\n?/g : /([^\0]+)\0(.*)\n?/g;
  return [...output.matchAll(hit)].map(([, path = "", secret = ""]) => [path, secret]);
}

/** The values that `commit` has in a file other than a .env file, and that therefore are not secret. */
export async function committedAmong(checkout: Repo, commit: string, values: readonly string[]): Promise<string[]> {
  if (values.length === 0) return [];
  // The working tree is searched first, since that is quicker and makes a partial clone download nothing.
  const hits = await find(checkout, undefined, values, []);
  const paths = [...new Set(hits.map(([path]) => path))].filter((path) => !isEnvFile(path)).slice(0, MAX_PATHS);
  return paths.length === 0 ? [] : (await find(checkout, commit, values, paths)).map(([, value]) => value);
}

export class SecretFilter {
  /** The files that have been kept out. */
  readonly paths = new Set<string>();
  readonly #repo: Repo;
  readonly #secrets: readonly string[];
  readonly #committed: string;

  /** A secret that `committed` already contains is public, and is not filtered. */
  constructor(repo: Repo, secrets: readonly string[], committed: string) {
    this.#repo = repo;
    this.#secrets = secrets;
    this.#committed = committed;
  }

  /** The edits to `tree` that revert each file that has gained a secret to its content in `before`. */
  async editsFor(tree: string, before: string): Promise<Edits> {
    const repo = this.#repo;
    const changes =
      this.#secrets.length > 0
        ? (await changesBetween(repo, before, tree)).filter(({ after }) => isRegular(after))
        : [];
    const hits: [string, string][] = [];
    for (let at = 0; at < changes.length; at += MAX_PATHS)
      hits.push(
        ...(await find(
          repo,
          tree,
          this.#secrets,
          changes.slice(at, at + MAX_PATHS).map(({ path }) => path),
        )),
      );
    if (hits.length === 0) return new Map();

    const found = [...new Set(hits.map(([, secret]) => secret))];
    const [committed, earlier] = await Promise.all([
      find(repo, this.#committed, found, []),
      find(repo, before, found, []),
    ]);
    const gained = hits
      .filter(([, secret]) => !committed.some(([, other]) => other === secret))
      .filter(([path, secret]) => !earlier.some(([file, other]) => file === path && other === secret))
      .map(([path]) => path);
    for (const path of gained) this.paths.add(path);
    return new Map(changes.filter(({ path }) => gained.includes(path)).map(({ path, before }) => [path, before]));
  }

  /** Rewrites the commits from `known` to `tip` to drop secrets from their files and messages. Returns the new tip. */
  async history(tip: string, known: readonly string[]): Promise<string> {
    const repo = this.#repo;
    if (this.#secrets.length === 0 || known.includes(tip)) return tip;
    const rewritten = new Map<string, string>();
    for (const line of await repo.commits([tip], known, ["--reverse", "--topo-order", "--parents"])) {
      const [commit = "", ...old] = line.split(" ");
      const parents = old.map((parent) => rewritten.get(parent) ?? parent);
      const edits = await this.editsFor(commit, parents[0] ?? (await repo.emptyTree()));
      const raw = (await repo.bytes(["cat-file", "commit", commit])).toString("latin1");
      const end = raw.indexOf("\n\n");
      const message = this.#secrets.reduce(
        (text, secret) => text.replaceAll(Buffer.from(secret).toString("latin1"), "REDACTED"),
        raw.slice(end),
      );
      if (edits.size === 0 && message === raw.slice(end) && !old.some((parent) => rewritten.has(parent))) continue;
      const headers = [
        `tree ${await editTree(repo, commit, edits)}`,
        ...parents.map((parent) => `parent ${parent}`),
        ...(raw.slice(0, end).match(/^(?:author|committer|encoding) .*/gm) ?? []),
      ];
      const input = Buffer.from(headers.join("\n") + message, "latin1");
      rewritten.set(commit, await repo.text(["hash-object", "-w", "-t", "commit", "--stdin"], { input }));
    }
    return rewritten.get(tip) ?? tip;
  }
}
