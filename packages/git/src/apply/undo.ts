// Before `apply` changes a file, it saves the file's bytes in a commit under refs/fabro/undo/, one commit for each apply.
import { readlinkSync } from "node:fs";
import { join } from "node:path";
import { excerpt, FabroError } from "@fabro/protocol";
import { statOf } from "../files.ts";
import { runRef } from "../refs.ts";
import { asLines, type Repo } from "../repo.ts";
import { type Edits, EXECUTABLE, editTree, SYMLINK } from "../trees.ts";
import type { AppliedWork, Workspace } from "../workspace/workspace.ts";
import { blobName, readContents } from "./contents.ts";
import { FileSwap } from "./file-swap.ts";

export interface FileOutcome {
  /** Relative to the top of the checkout. */
  path: string;
  change: "added" | "changed" | "renamed" | "deleted";
  /** The earlier path of a renamed file. */
  from?: string;
}

/** Stored as the body of the undo commit's message. The commit's tree holds the saved files. */
interface UndoRecord {
  files: { path: string; saved?: string; isLink?: boolean; permissions?: number; written?: string }[];
  /** By the prefix of each repository: the work that had been applied before. */
  applied: Record<string, AppliedWork | null>;
}

const SUBJECT = "fabro: the files before apply";
const WITH_UNCOMMITTED = ", some of them uncommitted";
const FSYNC_CONFIG = ["core.fsync=loose-object,reference"];

/** `written` maps each path to its new blob hash, or undefined if deleted. Returns a function that drops the save. */
export async function saveForUndo(
  checkout: Repo,
  branch: string,
  written: ReadonlyMap<string, string | undefined>,
  applied: UndoRecord["applied"],
): Promise<() => Promise<unknown>> {
  const present = [...written.keys()].flatMap((path) => {
    const stats = statOf(join(checkout.directory, path));
    return stats && !stats.isDirectory() ? { path, stats } : [];
  });
  const store = ["hash-object", "-w", "--no-filters"];
  const regular = present.filter(({ stats }) => stats.isFile()).map(({ path }) => path);
  const quoted = regular.map((path) => `"${path.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`);
  const names = await checkout.lines([...store, "--stdin-paths"], { input: asLines(quoted), config: FSYNC_CONFIG });
  const saved = new Map(regular.map((path, at) => [path, names[at] ?? ""]));
  const edits: Edits = new Map();
  const files = new Map(
    [...written].map(([path, name]): [string, UndoRecord["files"][number]] => [path, { path, written: name }]),
  );
  for (const { path, stats } of present) {
    const isLink = stats.isSymbolicLink();
    const sha =
      saved.get(path) ??
      (await checkout.text([...store, "--stdin"], { input: readlinkSync(join(checkout.directory, path), "buffer") }));
    edits.set(path, { mode: isLink ? SYMLINK : stats.mode & 0o100 ? EXECUTABLE : "100644", sha });
    files.set(path, {
      path,
      written: written.get(path),
      saved: sha,
      isLink,
      permissions: isLink ? undefined : stats.mode & 0o7777,
    });
  }

  const inHead = asLines([...edits.keys()].map((path) => `HEAD:${path.replaceAll("\n", "")}`));
  const committed = await checkout.lines(["cat-file", "--batch-check=%(objectname)"], { input: inHead });
  const hasUncommitted = [...edits.values()].some((entry, at) => entry?.sha !== committed[at]);
  const record: UndoRecord = { files: [...files.values()], applied };
  const ref = runRef("undo", branch);
  const previous = await checkout.resolve(ref);
  const message = `${SUBJECT}${hasUncommitted ? WITH_UNCOMMITTED : ""}\n\n${JSON.stringify(record)}\n`;
  const commit = await checkout.commit(await editTree(checkout, undefined, edits), [previous], message);
  await checkout.text(["update-ref", ref, commit, previous ?? ""], { config: FSYNC_CONFIG });
  return () => dropSave(checkout, ref, commit, previous);
}

function dropSave(checkout: Repo, ref: string, commit: string, previous: string | undefined): Promise<string> {
  return checkout.text(["update-ref", ...(previous ? [ref, previous] : ["-d", ref]), commit]);
}

export async function isApplied({ checkout, branch }: Workspace): Promise<boolean> {
  return (await checkout.resolve(runRef("undo", branch))) !== undefined;
}

/** Undoes the latest apply that has not been undone. Undefined if there is none. */
export async function undoApply(workspace: Workspace): Promise<FileOutcome[] | undefined> {
  const { checkout } = workspace;
  const ref = runRef("undo", workspace.branch);
  const commit = await checkout.resolve(ref);
  if (!commit) return undefined;
  const { files, applied }: UndoRecord = JSON.parse(
    (await checkout.lines(["cat-file", "commit", commit])).at(-1) ?? "",
  );
  const current = files.map((file) => {
    const contents = readContents(join(checkout.directory, file.path));
    return { ...file, now: contents && blobName(contents.bytes, commit) };
  });
  // An apply that was killed leaves each file old, new or missing.
  const edited = current
    .filter(({ now, saved, written }) => now && now !== saved && now !== written)
    .map(({ path }) => path);
  if (edited.length > 0) {
    const cause = `You have changed these files since the apply, so nothing was undone: ${excerpt(edited.join(", "), 400)}`;
    throw new FabroError(
      "conflict",
      `${cause}\nMove them away and try again, or see a file as it was with: git show ${ref}:FILE`,
    );
  }

  const differing = current.filter(({ now, saved, written }) => now !== saved || saved === written);
  await FileSwap.within(checkout.directory, async (swap) => {
    for (const { path, saved, isLink = false, permissions } of differing)
      swap.stage(
        path,
        saved ? { bytes: await checkout.bytes(["cat-file", "blob", saved]), isLink, permissions } : undefined,
      );
    swap.commit();
  });
  for (const [prefix, work] of Object.entries(applied)) {
    const inner = prefix === "" ? workspace : workspace.submodule(prefix.slice(0, -1));
    if (inner.hasState) inner.writeApplied(work ?? undefined);
  }
  await dropSave(checkout, ref, commit, await checkout.resolve(`${commit}^`));
  return differing.map(({ path, saved, now }) => ({ path, change: !saved ? "deleted" : now ? "changed" : "added" }));
}

/** Deletes the undo ref, unless it holds uncommitted files, of which it may be the only copy. */
export async function dropSavesOfCommittedFiles(checkout: Repo, branch: string): Promise<void> {
  const ref = runRef("undo", branch);
  if ((await checkout.commits([ref], [], [`--grep=^${SUBJECT}${WITH_UNCOMMITTED}$`])).length === 0)
    await checkout.text(["update-ref", "-d", ref]);
}
