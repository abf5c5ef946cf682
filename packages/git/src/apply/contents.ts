// Computes the bytes that `apply` writes. Git stores converted files, but the user must get only the run's edit.
import { createHash } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { statOf } from "../files.ts";
import { mergeText } from "../merge-trees.ts";
import { type Entry, EXECUTABLE, isRegular, SYMLINK, type TreeChange } from "../trees.ts";
import type { Plan } from "./plan.ts";

export interface Contents {
  /** For a symlink, its target. */
  bytes: Buffer;
  isLink: boolean;
  /** If absent, the file gets the default permissions. */
  permissions?: number;
  isExecutable?: boolean;
}

/** Undefined for anything but a file or a link. */
export function readContents(path: string): Contents | undefined {
  const stats = statOf(path);
  if (stats?.isSymbolicLink()) return { bytes: readlinkSync(path, "buffer"), isLink: true };
  return stats?.isFile() ? { bytes: readFileSync(path), isLink: false, permissions: stats.mode & 0o7777 } : undefined;
}

/** Git's blob hash of these bytes, using the same algorithm as the hash `like`. */
export function blobName(bytes: Buffer, like: string): string {
  return createHash(like.length === 40 ? "sha1" : "sha256")
    .update(`blob ${bytes.length}\0`)
    .update(bytes)
    .digest("hex");
}

const withLf = (bytes: Buffer): Buffer => Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1");

/** Each line of `text` gets the ending that it has in `original`, and a new line gets the more common ending. */
export function withLineEndingsOf(original: Buffer, text: Buffer): Buffer {
  const lines = [...original.toString("latin1").matchAll(/([^\n]*?)(\r?\n)/g)];
  const endings = new Map<string, string[]>();
  for (const [, line = "", ending = ""] of lines.toReversed()) {
    if (!endings.has(line)) endings.set(line, []);
    endings.get(line)?.push(ending);
  }
  const usual = lines.filter(([, , ending]) => ending === "\r\n").length * 2 > lines.length ? "\r\n" : "\n";
  const parts = withLf(text).toString("latin1").split("\n");
  const last = parts.pop();
  return Buffer.from(parts.map((line) => line + (endings.get(line)?.pop() ?? usual)).join("") + last, "latin1");
}

/** The workspace's file if it hashes to the entry, and otherwise what git would check out. */
async function bytesOf({ work: { workspace }, checkout }: Plan, path: string, { sha }: Entry): Promise<Buffer> {
  const own = workspace?.files.read(path);
  if (workspace && own) {
    if (blobName(own, sha) === sha) return own;
    if (sha === (await workspace.git.text(["hash-object", "--stdin", `--path=${path}`], { input: own }))) return own;
  }
  return checkout.bytes(["cat-file", "--filters", `--path=${path}`, sha]);
}

/** Merges back the user's lines that a git filter, such as a notebook output stripper, hid from the run. */
async function withFilteredLines(
  { checkout }: Plan,
  path: string,
  old: Buffer,
  { sha }: Entry,
  bytes: Buffer,
): Promise<Buffer> {
  if (blobName(old, sha) === sha || blobName(withLf(old), sha) === sha) return bytes;
  const seen = await checkout.bytes(["cat-file", "--filters", `--path=${path}`, sha]);
  return (!seen.equals(old) && (await mergeText(checkout, { ours: old, base: seen, theirs: bytes }))) || bytes;
}

export async function contentsFor(plan: Plan, { from, path, before }: TreeChange, after: Entry): Promise<Contents> {
  const { checkout } = plan;
  if (after.mode === SYMLINK) return { bytes: await checkout.bytes(["cat-file", "blob", after.sha]), isLink: true };
  const isExecutable = after.mode === EXECUTABLE;
  const old = isRegular(before) ? readContents(join(checkout.directory, from)) : undefined;
  if (!before || old?.permissions === undefined) {
    // Git does not record that a file, such as a key, is for its owner alone.
    const { mode = 0o644 } = plan.work.workspace?.files.use(path, statOf) ?? {};
    const permissions = mode & 0o077 ? undefined : mode & 0o700;
    return { bytes: await bytesOf(plan, path, after), isLink: false, isExecutable, permissions };
  }

  const bytes =
    before.sha === after.sha
      ? old.bytes
      : await withFilteredLines(plan, from, old.bytes, before, await bytesOf(plan, path, after));
  // Git normalizes line endings in such a file, so a difference in them is not the run's change.
  const hidesEndings = (raw: Buffer, { sha }: Entry): boolean => blobName(withLf(raw), sha) === sha;
  const keepsEndings =
    (old.bytes.includes("\r\n") || bytes.includes("\r\n")) &&
    hidesEndings(old.bytes, before) &&
    hidesEndings(bytes, after);
  // Grant execute permission wherever there is read permission.
  const changed = isExecutable ? old.permissions | ((old.permissions & 0o444) >> 2) : old.permissions & ~0o111;
  const permissions = before.mode === after.mode ? old.permissions : changed;
  return { bytes: keepsEndings ? withLineEndingsOf(old.bytes, bytes) : bytes, isLink: false, permissions };
}
