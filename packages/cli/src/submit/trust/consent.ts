import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { createHome, isInside, locateHome, realPathOf } from "@fabro/system";
import { digestOf, repositoryRootOfFile, type TrustRequest } from "@fabro/workflow";
import * as z from "zod";

/** The requests of one file that the user has agreed to. */
const Consent = z.object({ file: z.string(), digests: z.array(z.string()) });
type Consent = z.infer<typeof Consent>;

export const consentDirectory = (): string => join(locateHome(process.env).root, "trust");
const recordOf = (file: string): string => join(consentDirectory(), `${digestOf(file)}.json`);

/** A missing or damaged record counts as no consent. */
function readRecord(path: string): Consent | undefined {
  try {
    return Consent.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    return undefined;
  }
}

/** The checkout of which `root` is a linked worktree, else `root` itself. */
function mainCheckoutOf(root: string): string {
  try {
    const gitDirectory = resolve(root, readFileSync(join(root, ".git"), "utf8").replace("gitdir:", "").trim());
    const linked = (name: string): string =>
      realPathOf(resolve(gitDirectory, readFileSync(join(gitDirectory, name), "utf8").trim()));
    // Any archive can contain a .git file. Only a real worktree is listed in the repository that it points to.
    const isListed =
      linked("gitdir") === join(root, ".git") &&
      dirname(realPathOf(gitDirectory)) === join(linked("commondir"), "worktrees");
    return isListed ? dirname(linked("commondir")) : root;
  } catch {
    return root;
  }
}

/** A worktree shares the consent of its main checkout, for the same content. */
export function hasConsent({ file, digest }: TrustRequest): boolean {
  const root = repositoryRootOfFile(file);
  return [file, join(mainCheckoutOf(root), relative(root, file))].some((path) =>
    readRecord(recordOf(path))?.digests.includes(digest),
  );
}

/** Replaces any earlier consent for each file, so that reverting to an old script needs consent again. */
export function recordConsent(requests: readonly TrustRequest[]): void {
  for (const file of new Set(requests.map((request) => request.file))) {
    createHome(locateHome(process.env));
    // A home may lie inside a repository, and consent must not be committed.
    if (mkdirSync(consentDirectory(), { recursive: true, mode: 0o700 }))
      writeFileSync(join(consentDirectory(), ".gitignore"), "*\n");
    const digests = requests.filter((request) => request.file === file).map(({ digest }) => digest);
    const draft = `${recordOf(file)}.${process.pid}`;
    writeFileSync(draft, `${JSON.stringify({ file, digests } satisfies Consent)}\n`, { mode: 0o600 });
    renameSync(draft, recordOf(file));
  }
}

/** Revokes consent for `files` and for every file in the repository and its worktrees. Returns the files affected. */
export function revokeConsent(root: string, files: readonly string[]): string[] {
  const main = mainCheckoutOf(root);
  const names = existsSync(consentDirectory()) ? readdirSync(consentDirectory()) : [];
  const revoked = names
    .flatMap((name) => readRecord(join(consentDirectory(), name))?.file ?? [])
    .filter(
      (file) => files.includes(file) || isInside(file, root) || mainCheckoutOf(repositoryRootOfFile(file)) === main,
    );
  for (const file of revoked) rmSync(recordOf(file), { force: true });
  return revoked.sort();
}
