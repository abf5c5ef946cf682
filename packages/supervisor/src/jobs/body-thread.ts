// dist/body-thread.mjs: shrinks the photos in a large request body, as the CLI does before it sends them.
import { MAX_IMAGE_BYTES, MAX_IMAGES } from "@fabro/protocol";
import { serveThread, shrinkImage } from "@fabro/system";

async function withPhotosShrunk(body: Blob, distDirectory: string): Promise<Uint8Array | undefined> {
  const value: { images?: { base64?: unknown }[] } = JSON.parse(await body.text());
  const photos = (value.images ?? []).flatMap((image) => {
    const file = Buffer.from(typeof image.base64 === "string" ? image.base64 : "", "base64");
    return file.length > MAX_IMAGE_BYTES ? { image, file } : [];
  });
  if (photos.length === 0 || photos.length > MAX_IMAGES) return undefined;
  for (const { image, file } of photos) image.base64 = (await shrinkImage(file, "", { distDirectory })).base64;
  return new TextEncoder().encode(JSON.stringify(value));
}

// A body with no photo or with any fault stays as it is, so that the route answers as it would a small one.
void serveThread(({ body, distDirectory }: { body: Blob; distDirectory: string }) =>
  withPhotosShrunk(body, distDirectory).catch(() => undefined),
);
