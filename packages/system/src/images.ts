// Turns an image file into one that every provider accepts.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { excerpt, FabroError, type LoadedImage, MAX_IMAGE_BYTES, MAX_IMAGE_FILE_BYTES } from "@fabro/protocol";
import { findNode } from "./install.ts";

const MAX_SHRINK_MS = 30_000;
/** How many of a file's first bytes tell its format. */
export const IMAGE_HEAD_BYTES = 12;

const FORMATS = {
  PNG: /^\x89PNG\r\n/,
  JPEG: /^\xff\xd8\xff/,
  GIF: /^GIF8[79]a/,
  WebP: /^RIFF.{4}WEBP/s,
  HEIC: /^\0.{3}ftyp(?:hei[cx]|mif1)/s,
};

/** Goes by content, since screenshot tools and browsers often save a file with the wrong extension. */
export function imageFormatOf(bytes: Buffer): keyof typeof FORMATS | undefined {
  const head = bytes.toString("latin1", 0, IMAGE_HEAD_BYTES);
  return (Object.keys(FORMATS) as (keyof typeof FORMATS)[]).find((format) => FORMATS[format].test(head));
}

function refusal(message: string): FabroError {
  return new FabroError("invalid_request", message);
}

export function checkImageSize(name: string, bytes: number): void {
  if (bytes > MAX_IMAGE_FILE_BYTES)
    throw refusal(`${name} is over the limit of ${MAX_IMAGE_FILE_BYTES / 2 ** 20} MiB for an image.`);
}

export interface ShrunkImage extends LoadedImage {
  /** The width and height that it had, if they were reduced. */
  shrunkFrom?: [number, number];
}

/**
 * Resolves with an upright PNG or JPEG within the limits, or rejects with the reason. The decoder runs in a process
 * of its own, so that a large or damaged file can neither stall nor crash the caller.
 */
export async function shrinkImage(
  file: Buffer,
  givenName: string,
  { signal, distDirectory }: { signal?: AbortSignal; distDirectory?: string } = {},
): Promise<ShrunkImage> {
  const name = excerpt(givenName, 200);
  const format = imageFormatOf(file);
  if (format === "HEIC") throw refusal(`${name} is a HEIC photo, which models cannot read. Export it as JPEG.`);
  if (!format) throw refusal(`${name} is ${file.length === 0 ? "empty" : "not a PNG, JPEG, GIF or WebP image"}.`);
  checkImageSize(name, file.length);
  const script = join(distDirectory ?? fileURLToPath(new URL(".", import.meta.url)), "shrink-image.mjs");
  if (!existsSync(script)) throw refusal(`${name} cannot be shown, since this machine has no image decoder.`);
  const options = { env: {}, cwd: "/", signal, timeout: MAX_SHRINK_MS, maxBuffer: 2 * MAX_IMAGE_BYTES };
  return new Promise((resolve, reject) => {
    const { stdin } = execFile(findNode() ?? process.execPath, [script], options, (error, stdout, stderr) => {
      if (!error) return resolve({ ...JSON.parse(stdout), name });
      const cause = error.killed ? `it took over ${MAX_SHRINK_MS / 1000} s` : stderr || error.message;
      reject(signal?.aborted ? signal.reason : refusal(`${name} cannot be read as ${format}: ${excerpt(cause, 300)}`));
    });
    stdin?.on("error", () => {}).end(file);
  });
}
