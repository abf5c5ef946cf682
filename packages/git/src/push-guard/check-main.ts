// dist/push-check.mjs RUN_DIRECTORY BASE GIT_ARGUMENTS…: exits 1 if that `git push` would publish a secret.
// It runs as one of the run's commands, and so knows the secrets that they can: those of their environment and of .env files.
import { realpathSync } from "node:fs";
import { isInside } from "@fabro/protocol/node/bubblewrap";
import { envFilesBelow, secretsInFiles } from "@fabro/protocol/node/env-files";
import { type Environment, Redactor } from "@fabro/protocol/secrets";
import { committedPartOf } from "../base/work-base.ts";
import { Repo } from "../repo.ts";
import { SecretFilter } from "../workspace/secret-files.ts";

const EVERYTHING: Record<string, string[]> = {
  "--all": ["--branches"],
  "--branches": ["--branches"],
  "--tags": ["--tags"],
  "--mirror": ["--all"],
};

/** The commits that no remote is known to have. */
async function outgoing(repo: Repo, args: readonly string[], committed: string): Promise<string[]> {
  const named = args.filter((word) => !word.startsWith("-")).map((word) => word.replace(/^\+|:.*/g, ""));
  // The first is the remote.
  const sources = named.slice(1).filter(Boolean);
  const sets = args.flatMap((word) => EVERYTHING[word] ?? []);
  if (sources.some((source) => source.includes("*"))) sets.push("--branches", "--tags");
  const tips = named.length < 2 && sets.length === 0 ? ["HEAD"] : sources;
  const commits = await Promise.all(tips.map((tip) => repo.resolve(`${tip}^{commit}`)));
  const wanted = commits.filter((commit) => commit !== undefined);
  return repo.commits(wanted, [committed], ["--no-merges", "--parents", ...sets, "--not", "--remotes", "--not"]);
}

async function filesWithSecrets(runDirectory: string, base: string, args: readonly string[]): Promise<string[]> {
  const at = args.indexOf("push");
  const here = new Repo(process.cwd(), process.env);
  const top = await here.text([...args.slice(0, at), "rev-parse", "--show-toplevel"], { allow: [128] });
  // Tests push from repositories of their own.
  if (top === "" || !isInside(top, realpathSync(runDirectory))) return [];
  const repo = here.at(top);
  const redactor = new Redactor(process.env as Environment);
  redactor.add(secretsInFiles(envFilesBelow(top)));
  const committed = (await repo.resolve(`${base}^{commit}`))
    ? await committedPartOf(repo, base)
    : await repo.emptyTree();
  const filter = new SecretFilter(repo, redactor.distinctValues, committed);
  for (const line of await outgoing(repo, args.slice(at + 1), committed)) {
    const [commit = "", parent = await repo.emptyTree()] = line.split(" ");
    await filter.editsFor(commit, parent);
  }
  return [...filter.paths];
}

const [runDirectory = "", base = "", ...args] = process.argv.slice(2);
const files = await filesWithSecrets(runDirectory, base, args);
if (files.length > 0) {
  console.error(`fabro: nothing was pushed, because a commit has a secret in: ${files.join(", ")}`);
  console.error("Take the secret out of every commit that has it, and push again. A later deletion is not enough.");
  process.exitCode = 1;
}
