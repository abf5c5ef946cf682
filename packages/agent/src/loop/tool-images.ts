import { describeImage, type ImageStore, MAX_IMAGES, messageOf, type StoredImage } from "@fabro/protocol";
import { shrinkImage } from "@fabro/system";
import type { ToolOutcome } from "../tools/tool.ts";

/** Shrinks and stores a tool's images. Its output gains a line for each, which describes it or says what is wrong. */
export async function storeToolImages(
  { output, isError, images: files = [] }: ToolOutcome,
  store: ImageStore,
  signal: AbortSignal,
): Promise<{ output: string; isError?: boolean; images?: StoredImage[] }> {
  const images: StoredImage[] = [];
  const lines: string[] = [];
  for (const { name, base64 } of files.slice(0, MAX_IMAGES)) {
    try {
      const image = await shrinkImage(Buffer.from(base64, "base64"), name, { signal });
      images.push(store.store(image));
      lines.push(
        `Image: ${describeImage(image)}${image.shrunkFrom ? `, shrunk from ${image.shrunkFrom.join("×")}` : ""}`,
      );
    } catch (error) {
      lines.push(signal.aborted ? `The call was interrupted before ${name} was read.` : messageOf(error));
    }
  }
  if (files.length > MAX_IMAGES) lines.push(`Only the first ${MAX_IMAGES} of ${files.length} images are shown.`);
  return {
    output: [output, ...lines].filter(Boolean).join("\n"),
    isError: isError || (output === "" && images.length === 0),
    images: images.length > 0 ? images : undefined,
  };
}
