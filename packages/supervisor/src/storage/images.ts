// A run's images. A file is named by its hash and never changes, so runs that share one can share its inode.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { copyFile, link, mkdir, readdir, readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import type { LoadedImage } from "@fabro/protocol";
import { ImageId } from "@fabro/protocol/events";
import { syncDirectory, writeDurably } from "@fabro/system";
import type { RunFiles } from "./run-files.ts";

const isImageId = (name: string): boolean => ImageId.safeParse(name).success;

/** For a person's images. Resolves once they are on disk, so that a steer which names them can be accepted. */
export async function saveImages(files: RunFiles, images: readonly LoadedImage[]): Promise<void> {
  if (images.length === 0) return;
  await mkdir(files.images, { mode: 0o700, recursive: true });
  for (const { id, base64 } of images) {
    const draft = join(files.images, `.${randomUUID()}`);
    await writeDurably(draft, Buffer.from(base64, "base64"));
    await rename(draft, join(files.images, id));
  }
  await Promise.all([syncDirectory(files.images), syncDirectory(files.directory)]);
}

/** For an image that a tool returned. It is not synced, since the agent can read it again. */
export function saveToolImage(files: Pick<RunFiles, "images">, id: string, base64: string): void {
  const [path, draft] = [join(files.images, id), join(files.images, ".draft")];
  if (existsSync(path)) return;
  mkdirSync(files.images, { mode: 0o700, recursive: true });
  writeFileSync(draft, Buffer.from(base64, "base64"), { mode: 0o600 });
  renameSync(draft, path);
}

export async function readImage(files: Pick<RunFiles, "images">, id: string): Promise<Buffer<ArrayBuffer> | undefined> {
  return isImageId(id) ? readFile(join(files.images, id)).catch(() => undefined) : undefined;
}

/** Gives a fork or a continuation the images that its inherited events name. */
export async function inheritImages(source: RunFiles, target: RunFiles): Promise<void> {
  if (!existsSync(source.images)) return;
  await mkdir(target.images, { mode: 0o700, recursive: true });
  for (const id of (await readdir(source.images)).filter(isImageId)) {
    const [from, to] = [join(source.images, id), join(target.images, id)];
    // Some file systems have no hard links.
    await link(from, to).catch(() => copyFile(from, to));
  }
  await syncDirectory(target.images);
}
