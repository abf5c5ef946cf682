import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { MAX_IMAGE_BYTES } from "@fabro/protocol";
import { shrinkImage } from "@fabro/system";
import sharp from "sharp";
import { noise, picture, pixelAt, png } from "../support/images.ts";
import { ROOT } from "../support/world.ts";

async function shrink(file) {
  const image = await shrinkImage(await file, "a.png", { distDirectory: join(ROOT, "dist") });
  const bytes = Buffer.from(image.base64, "base64");
  const { format, width, height, space, depth } = await sharp(bytes).metadata();
  assert.deepEqual(
    [image.id.endsWith(format === "png" ? ".png" : ".jpg"), image.width, image.height],
    [true, width, height],
  );
  assert.deepEqual([space, depth, bytes.length <= MAX_IMAGE_BYTES], ["srgb", "uchar", true]);
  return { bytes, shape: `${format} ${width}×${height}` };
}

for (const [name, file, shape] of [
  ["a JPEG with the wrong extension", () => picture("red").jpeg(), "jpeg 64×48"],
  ["a progressive JPEG", () => picture("red").jpeg({ progressive: true }), "jpeg 64×48"],
  ["a CMYK JPEG", () => picture("red").toColourspace("cmyk").jpeg(), "jpeg 64×48"],
  ["a small photo on its side", () => picture("red").withMetadata({ orientation: 8 }).jpeg(), "jpeg 48×64"],
  ["a 16-bit PNG", () => picture("red").toColourspace("rgb16").png(), "png 64×48"],
  ["a 5K screenshot in Display P3", () => picture("red", 5120, 2880).withIccProfile("p3").png(), "png 2000×1125"],
  ["a whole page", () => picture("red", 1000, 20_000).png(), "png 100×2000"],
  ["a GIF", () => picture("red").gif(), "png 64×48"],
  ["a WebP", () => picture("red").webp(), "png 64×48"],
])
  test(`${name} becomes ${shape}, with its colour`, async () => {
    const { bytes, shape: got } = await shrink(file().toBuffer());
    const [red, green, blue] = await pixelAt(bytes, 10, 10);
    assert.deepEqual([got, red > 200, Math.max(green, blue) < 70], [shape, true, true]);
  });

test("of an animation, the first frame is shown", async () => {
  const frames = await Promise.all([png("red"), png("blue")]);
  const { bytes, shape } = await shrink(
    sharp(frames, { join: { animated: true } })
      .gif()
      .toBuffer(),
  );
  assert.deepEqual([shape, (await pixelAt(bytes, 0, 0)).slice(0, 3)], ["png 64×48", [255, 0, 0]]);
});

test("a PNG that does not compress becomes a JPEG, which is then left as it is", async () => {
  const { bytes, shape } = await shrink(noise(2000, 2000).png({ compressionLevel: 0 }).toBuffer());
  assert.match(shape, /^jpeg/);
  assert.deepEqual((await shrink(bytes)).bytes, bytes);
});

test("another format, or a damaged file, is refused with the reason", async () => {
  const jpeg = await noise(200, 200).jpeg().toBuffer();
  for (const [file, cause] of [
    [Buffer.alloc(0), /is empty/],
    [Buffer.from("<svg/>"), /not a PNG, JPEG, GIF or WebP/],
    [picture("red").tiff().toBuffer(), /not a PNG, JPEG, GIF or WebP/],
    [Buffer.from("\0\0\0\x18ftypheic\0\0\0\0"), /HEIC photo.*Export it as JPEG/],
    ...["jpeg", "png", "gif", "webp"].map((format) => [
      noise(200, 200)
        .toFormat(format)
        .toBuffer()
        .then((whole) => whole.subarray(0, whole.length / 2)),
      new RegExp(`cannot be read as ${format}: it is incomplete or damaged`, "i"),
    ]),
    [Buffer.concat([jpeg, Buffer.alloc(32 * 2 ** 20)]), /limit of 32 MiB/],
  ])
    await assert.rejects(shrink(file), cause);
});
