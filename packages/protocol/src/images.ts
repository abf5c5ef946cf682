import type { StoredImage } from "./events/values.ts";

export interface LoadedImage extends StoredImage {
  base64: string;
}

export function mediaTypeOf({ id }: Pick<StoredImage, "id">): "image/png" | "image/jpeg" {
  return id.endsWith(".png") ? "image/png" : "image/jpeg";
}

/** Such as `broken.png (2000×1500)`. */
export function describeImage({ name, width, height }: StoredImage): string {
  return `${name} (${width}×${height})`;
}

/** Anthropic's formula. The other providers count fewer tokens for a large image. */
export function tokensOfImage({ width, height }: StoredImage): number {
  return Math.ceil((width * height) / 750);
}

/** The text of a steer that was sent with images alone. */
export function textForImages(count: number): string {
  return `Look at the attached ${count === 1 ? "image" : "images"}.`;
}

export function withoutBytes({ id, name, width, height, bytes }: StoredImage): StoredImage {
  return { id, name, width, height, bytes };
}
