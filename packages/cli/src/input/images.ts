// Images are shrunk before they are sent, so that a bad one is refused at once and a large one holds up no other run.
import { createReadStream, existsSync } from "node:fs";
import { basename } from "node:path";
import { codeOf, FabroError, MAX_IMAGES, messageOf, type NewImage } from "@fabro/protocol";
import { checkImageSize, shrinkImage } from "@fabro/system";

export function checkImageCount(count: number): void {
  if (count > MAX_IMAGES) throw new FabroError("usage", `That is ${count} images, and the limit is ${MAX_IMAGES}.`);
}

export async function imageOf(file: Buffer, givenName: string): Promise<NewImage> {
  const { name, base64 } = await shrinkImage(file, givenName);
  return { name, base64 };
}

/** Stops reading at the limit, since a pipe has no size. */
export async function readImage(chunks: AsyncIterable<Buffer>, name: string): Promise<NewImage> {
  const read: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    checkImageSize(name, bytes);
    read.push(chunk);
  }
  return imageOf(Buffer.concat(read), name);
}

export function readImageFile(path: string): Promise<NewImage> {
  return readImage(createReadStream(path), basename(path)).catch((error: unknown) => {
    if (error instanceof FabroError) throw error;
    const cause = { ENOENT: "there is no such file", EISDIR: "it is a directory" }[String(codeOf(error))];
    throw new FabroError("invalid_request", `Cannot read the image ${path}: ${cause ?? messageOf(error)}.`);
  });
}

/** Reads the values of `--image`, where `-` is stdin. */
export function readImageFiles(paths: readonly string[] = []): Promise<NewImage[]> {
  checkImageCount(paths.length);
  return Promise.all(paths.map((path) => (path === "-" ? readImage(process.stdin, "stdin") : readImageFile(path))));
}

export function isImagePath(path: string): boolean {
  return /\.(?:png|jpe?g|gif|webp|heic)$/i.test(path) && existsSync(path);
}

/** The shell expands `--image *.png` to one image and some words of text. */
export function checkNoImageAsText([first = ""]: readonly string[], imagePaths: readonly string[]): void {
  if (imagePaths.length > 0 && isImagePath(first))
    throw new FabroError("usage", `${first} would be sent as text. Put --image before each image, or quote the text.`);
}
