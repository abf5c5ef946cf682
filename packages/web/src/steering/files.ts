// Images and text files that are pasted, dropped or picked. Photos would not fit in localStorage with the draft.
import { DAY_MS, plain } from "@fabro/format";
import type { NewImage } from "@fabro/protocol";
import { byteLength, keepHeadAndTail, MAX_ATTACHMENT_BYTES, MAX_IMAGE_FILE_BYTES, MAX_IMAGES } from "@fabro/protocol";
import { delMany, get, keys, set } from "idb-keyval";
import { encodeTime, ulid } from "ulid";

const IMAGE_TYPE = /^image\/(?:png|jpeg|gif|webp)$/;
const MAX_TEXT_FILE_BYTES = 16 * 1024 * 1024;
/** A request may have 64 MiB, and base64 adds a third. */
const MAX_IMAGES_BYTES = 45 * 1024 * 1024;
const KEPT_MS = 14 * DAY_MS;

/** An image in this browser's database. */
export interface KeptImage {
  key: string;
  name: string;
  bytes: number;
}

export async function dataUrlOf({ key, name }: KeptImage): Promise<string> {
  const url = await get<string>(key);
  if (url === undefined) throw new Error(`The browser no longer has ${name}. Remove it, and attach it again.`);
  return url;
}

export async function toNewImage(image: KeptImage): Promise<NewImage> {
  const url = await dataUrlOf(image);
  return { name: image.name, base64: url.slice(url.indexOf(",") + 1) };
}

/** Also deletes the images of drafts that were abandoned long ago. */
export async function forgetImages(images: readonly KeptImage[]): Promise<void> {
  const old = (await keys<string>()).filter((key) => key < encodeTime(Date.now() - KEPT_MS));
  await delMany([...old, ...images.map(({ key }) => key)]);
}

export const isImage = ({ type }: File): boolean => type.startsWith("image/") && type !== "image/svg+xml";

/** Throws if the file cannot be sent along with `others`. */
export async function keepImage(file: File, others: readonly { bytes?: number }[]): Promise<KeptImage> {
  const { name, type, size } = file;
  if (!IMAGE_TYPE.test(type)) throw new Error(`${name} is not a PNG, JPEG, GIF or WebP image.`);
  if (size > MAX_IMAGE_FILE_BYTES) throw new Error(`${name} is over ${MAX_IMAGE_FILE_BYTES / 2 ** 20} MiB.`);
  if (others.length >= MAX_IMAGES) throw new Error(`The limit is ${MAX_IMAGES} images, so ${name} is left out.`);
  if (others.reduce((sum, { bytes = 0 }) => sum + bytes, size) > MAX_IMAGES_BYTES)
    throw new Error(`The images may have ${MAX_IMAGES_BYTES / 2 ** 20} MiB together, so ${name} is left out.`);
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const key = ulid();
  await set(key, reader.result);
  return { key, name: name.slice(-255), bytes: size };
}

export async function textOfFile(file: File, maxBytes = MAX_TEXT_FILE_BYTES): Promise<string> {
  if (file.size > maxBytes) throw new Error(`${file.name} is over ${maxBytes / 2 ** 20} MiB.`);
  const text = await file.text().catch(() => Promise.reject(new Error(`${file.name} cannot be read as a file.`)));
  // Bytes that are not UTF-8 come out as U+FFFD.
  if (/[\0\ufffd]/.test(text)) throw new Error(`${file.name} is neither an image nor UTF-8 text.`);
  if (text.trim() === "") throw new Error(`${file.name} is empty.`);
  return `${file.name}:\n${plain(text)}`;
}

/** Joins texts into one attachment, and cuts its middle if it is too long. */
export function joinAttachments(...texts: string[]): { attachment: string; isCut: boolean } {
  const whole = texts.filter(Boolean).join("\n\n");
  return { attachment: keepHeadAndTail(whole, MAX_ATTACHMENT_BYTES), isCut: byteLength(whole) > MAX_ATTACHMENT_BYTES };
}
