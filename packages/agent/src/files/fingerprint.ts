// What a conversation knows of a file: the hash of the contents that it last read or wrote.
import { createHash, type Hash } from "node:crypto";

/** A larger file is not hashed to its end for the sake of a few lines, and so cannot be edited. */
export const MAX_EDITABLE_BYTES = 64 * 2 ** 20;

/** Prefixes the hash of a file that the model has read only in part. */
const PARTIAL = "partial:";

export type ReadStatus = "unread" | "stale" | "partial" | "whole";

export const startHash = (): Hash => createHash("sha256");

export function fingerprintOf(hash: Hash, isPartial: boolean): string {
  return (isPartial ? PARTIAL : "") + hash.copy().digest("hex").slice(0, 32);
}

export function readStatusOf(hash: Hash, known: string | undefined): ReadStatus {
  if (known === undefined) return "unread";
  if (known === fingerprintOf(hash, false)) return "whole";
  return known === fingerprintOf(hash, true) ? "partial" : "stale";
}
