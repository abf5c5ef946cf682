import { createReadStream, type Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { codeOf } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import type { FileWrite } from "../files/atomic-write.ts";
import { fingerprintOf, MAX_EDITABLE_BYTES, type ReadStatus, readStatusOf, startHash } from "../files/fingerprint.ts";
import { asBytes, checkEncoding, inFormatOf } from "../files/text-format.ts";
import { changeFile } from "./masked-files.ts";
import { hashKeyOf, type ToolContext } from "./tool.ts";

/** read_file calls a file binary if its first chunk has a NUL. */
const FIRST_CHUNK_BYTES = 64 * 1024;

/** A file that a tool is about to change, as it is now. */
export interface WriteTarget {
  /** The path as the model wrote it. */
  name: string;
  /** With every link followed. */
  path: string;
  hashKey: string;
  /** Absent if there is no such file. */
  stats?: Stats;
  /** One character for each byte. Incomplete if the file is too large to edit. */
  content: string;
  readStatus: ReadStatus;
}

/** A file that is yet to be made at the real path `path`. */
export function newTarget(name: string, path: string, { cwd }: ToolContext): WriteTarget {
  return { name, path, hashKey: hashKeyOf(cwd, path), content: "", readStatus: "whole" };
}

export async function loadTarget(name: string, context: ToolContext): Promise<WriteTarget> {
  const path = realPathOf(resolve(context.cwd, name));
  const target = newTarget(name, path, context);
  const stats = await stat(path).catch((error: unknown) =>
    codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR" ? undefined : Promise.reject(error),
  );
  if (!stats) return target;
  if (!stats.isFile()) throw new Error(`${name} is not a regular file.`);
  const bytes = await buffer(createReadStream(path, { end: MAX_EDITABLE_BYTES }));
  const readStatus = readStatusOf(startHash().update(bytes), context.fileHashes.get(target.hashKey));
  return { ...target, stats, content: bytes.toString("latin1"), readStatus };
}

export const isBinary = ({ content }: WriteTarget): boolean => content.slice(0, FIRST_CHUNK_BYTES).includes("\0");

export function checkSize({ name, content }: WriteTarget): void {
  if (content.length > MAX_EDITABLE_BYTES) throw new Error(`${name} is over 64 MiB. Use the shell to change it.`);
}

/** Keeps the model from overwriting what it has not seen. `enough` lists the statuses accepted besides "whole". */
export function checkRead(target: WriteTarget, enough: readonly ReadStatus[] = []): void {
  const { name, readStatus } = target;
  checkSize(target);
  if (readStatus === "whole" || enough.includes(readStatus)) return;
  if (isBinary(target)) throw new Error(`${name} is a binary file, or UTF-16. To replace it, delete it first.`);
  const refusals = {
    unread: "exists and you have not read it. Read it first.",
    stale:
      "has changed since you last read it: a person, a command or another agent wrote to it. " +
      "Read it again, and keep those changes in what you write.",
    partial: "would be replaced, and you have read only part of it. Edit it, or read it whole if it is short enough.",
  };
  throw new Error(`${name} ${refusals[readStatus]}`);
}

/** The contents with which `text` replaces all of the file. */
export function replacementFor(target: WriteTarget, text: string, context: ToolContext): string {
  const { name, content } = target;
  const replacement = changeFile(target, text, context, (seen) => inFormatOf(seen, asBytes(text)));
  // Writing identical contents needs no prior read. A model does this when it repeats a call after a restart.
  if (replacement === content) return content;
  checkRead(target);
  checkEncoding(name, content, text);
  return replacement;
}

export function writeOf({ path, stats }: WriteTarget, content: string): FileWrite {
  return { path, bytes: Buffer.from(content, "latin1"), replaces: stats, like: stats };
}

/** The hash to record once `content` is written. None for a stale file, whose other changes the model has not seen. */
export function hashesAfter({ hashKey, readStatus }: WriteTarget, content: string): Record<string, string> {
  if (readStatus === "stale" || readStatus === "unread") return {};
  return { [hashKey]: fingerprintOf(startHash().update(content, "latin1"), readStatus === "partial") };
}

/** Writing through a hard link would also change files elsewhere, such as those in pnpm's store. */
export function hardLinkNote({ name, stats }: WriteTarget): string {
  return stats && stats.nlink > 1 ? ` ${name} had other hard links, which keep the old contents.` : "";
}
