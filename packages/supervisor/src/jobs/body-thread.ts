// dist/body-thread.mjs: parses a large request body, and shrinks the photos in it as the CLI does before it sends them.
import { MAX_IMAGE_BYTES, MAX_IMAGES } from "@fabro/protocol";
import { serveThread, shrinkImage } from "@fabro/system";
import { parseBody } from "./parse-body.ts";

void serveThread(async ({ body, distDirectory }: { body: Blob; distDirectory: string }) => {
  const value = parseBody(await body.text());
  const images: unknown = Object(value).images;
  // What is malformed stays as it is, for the route to refuse.
  if (!Array.isArray(images) || images.length > MAX_IMAGES) return value;
  for (const [at, image] of images.entries()) {
    const file = Buffer.from(typeof image?.base64 === "string" ? image.base64 : "", "base64");
    if (file.length <= MAX_IMAGE_BYTES) continue;
    image.base64 = (await shrinkImage(file, String(image.name ?? `image ${at + 1}`), { distDirectory })).base64;
  }
  return value;
});
