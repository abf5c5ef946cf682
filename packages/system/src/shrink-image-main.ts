// dist/shrink-image.mjs: reads an image file on stdin, and prints a ShrunkImage without its name.
import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { MAX_IMAGE_BYTES, messageOf } from "@fabro/protocol";
import type { Sharp } from "sharp";
import type { ShrunkImage } from "./images.ts";

/** Anthropic refuses a longer side once a request has many images. */
const MAX_SIDE = 2000;
const MAX_MEGAPIXELS = 250;

/** The first that is small enough is used. PNG keeps a screenshot's text sharp, and its transparency. */
const ENCODINGS = [
  { side: MAX_SIDE, quality: undefined },
  { side: MAX_SIDE, quality: 85 },
  { side: MAX_SIDE, quality: 60 },
  { side: 1400, quality: 60 },
  { side: 1000, quality: 60 },
];

async function shrink(file: Buffer): Promise<Omit<ShrunkImage, "name">> {
  const { default: sharp } = await import("sharp");
  // Leaves the other cores to the runs.
  sharp.concurrency(1);
  // By default sharp also fails on a warning, which many phones' JPEGs cause.
  const open = (): Sharp => sharp(file, { failOn: "error", limitInputPixels: false });
  const { format, autoOrient, exif, xmp, space, depth } = await open().metadata();
  const { width, height } = autoOrient;
  if (width * height > MAX_MEGAPIXELS * 1e6)
    throw new Error(`it has ${width}×${height} pixels, and the limit is ${MAX_MEGAPIXELS} megapixels.`);
  const describe = (data: Buffer, isPng: boolean, size: { width: number; height: number }) =>
    ({
      id: `${createHash("sha256").update(data).digest("hex")}.${isPng ? "png" : "jpg"}`,
      width: size.width,
      height: size.height,
      bytes: data.length,
      base64: data.toString("base64"),
      shrunkFrom: size.width * size.height < width * height ? [width, height] : undefined,
    }) satisfies Omit<ShrunkImage, "name">;

  const fits = Math.max(width, height) <= MAX_SIDE && file.length <= MAX_IMAGE_BYTES;
  // Metadata may turn the picture, or say where it was taken.
  const isPlain = !exif && !xmp && depth === "uchar" && (space === "srgb" || space === "b-w");
  if (fits && isPlain && (format === "png" || format === "jpeg")) {
    // A provider would refuse a file that breaks off, so decode all of it.
    await open().raw().toBuffer();
    return describe(file, format === "png", autoOrient);
  }
  for (const { side, quality } of ENCODINGS.slice(format === "jpeg" ? 1 : 0)) {
    const resized = open().autoOrient().resize(side, side, { fit: "inside", withoutEnlargement: true });
    const encoded = quality ? resized.flatten({ background: "white" }).jpeg({ quality }) : resized.png();
    const { data, info } = await encoded.toBuffer({ resolveWithObject: true });
    if (data.length <= MAX_IMAGE_BYTES) return describe(data, !quality, info);
  }
  throw new Error("it could not be made small enough.");
}

try {
  process.stdout.write(JSON.stringify(await shrink(await buffer(process.stdin))));
} catch (error) {
  const isDamaged = /corrupt|premature end|read error/i.test(messageOf(error));
  process.stderr.write(isDamaged ? "it is incomplete or damaged. Copy or export it again." : messageOf(error));
  process.exitCode = 1;
}
