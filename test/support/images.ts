import { createCipheriv } from "node:crypto";
import sharp from "sharp";

/** A plain picture, to be finished with `.png().toBuffer()` or the like. */
export const picture = (background, width = 64, height = 48) =>
  sharp({ create: { width, height, channels: 3, background } });

export const png = (...args) =>
  picture(...args)
    .png()
    .toBuffer();

/** The same noise each time, which no encoder can compress. */
export function noise(width, height) {
  const pixels = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(
    Buffer.alloc(width * height * 3),
  );
  return sharp(pixels, { raw: { width, height, channels: 3 } });
}

/** 12 megapixels, as a phone that was held upright stores them: on their side, with a place. The sky is blue. */
export async function phonePhoto() {
  return noise(4032, 3024)
    .composite([{ input: await png("blue", 1000, 3024), left: 0, top: 0 }])
    .withExif({ IFD3: { GPSLatitudeRef: "N", GPSLatitude: "51/1 30/1 3230/100" } })
    .withMetadata({ orientation: 6 })
    .jpeg({ quality: 80 })
    .toBuffer();
}

export async function pixelAt(file, left, top) {
  return [...(await sharp(file).extract({ left, top, width: 1, height: 1 }).raw().toBuffer())];
}
