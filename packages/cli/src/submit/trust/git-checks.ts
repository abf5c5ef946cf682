import type { Repo } from "@fabro/git";
import { realPathOf } from "@fabro/system";
import { type FileRead, isInRepository, requestToRead, type TrustRequest } from "@fabro/workflow";
import { repositoryFor } from "../../connection/connect.ts";

async function checkoutHere(): Promise<Repo | undefined> {
  const root = await repositoryFor(process.cwd());
  return root === undefined ? undefined : new (await import("@fabro/git")).Repo(root, process.env);
}

/** The `paths` whose content at `ref` differs from the checkout's. */
export async function changedAt(ref: string, paths: readonly string[]): Promise<string[]> {
  const repo = paths.length > 0 ? await checkoutHere() : undefined;
  if (!repo) return [];
  const wanted = paths.filter((path) => isInRepository(path, repo.directory)).map((path) => `:(literal)${path}`);
  // An invalid ref is reported later, when the snapshot is taken.
  const commit = wanted.length > 0 && (await repo.resolve(`${ref}^{commit}`));
  return commit ? repo.list(["diff", "--name-only", "-z", "--no-renames", commit, "--", ...wanted]) : [];
}

/** A prompt could leak an ignored file into a sandbox. An ignored workflow is exempt: it is the user's own. */
export async function readsOfIgnored(reads: readonly FileRead[]): Promise<TrustRequest[]> {
  const repo = reads.length > 0 ? await checkoutHere() : undefined;
  if (!repo) return [];
  const paths = [...new Set(reads.flatMap(({ file, path }) => [file, path]).map(realPathOf))];
  // One at a time, since git gives up at a path in a submodule.
  const ignored = new Set<string>();
  for (const path of paths.filter((each) => isInRepository(each, repo.directory)))
    if (await repo.text(["check-ignore", "--", path], { allow: [1, 128] })) ignored.add(path);
  return reads
    .filter(({ file, path }) => ignored.has(realPathOf(path)) && !ignored.has(realPathOf(file)))
    .map((read) => requestToRead(read, "copy_ignored"));
}
