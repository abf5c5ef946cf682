import { fileURLToPath } from "node:url";
import { messageOf, type NewImage, plural, type StoredImage } from "@fabro/protocol";
import { checkImageCount, imageOf, isImagePath, readImageFile } from "../../input/images.ts";
import { imageOnClipboard } from "../terminal/clipboard.ts";
import type { RunHandle } from "./run-handle.ts";

/** A stored image is one of a steer that was withdrawn. */
type DraftImage = NewImage | StoredImage;

/** Dropping files on a terminal pastes their paths: in quotes, with backslashes, or as URLs. Other text has none. */
export function droppedImagePaths(pasted: string): string[] {
  const isDropped = (path: string): boolean => path.startsWith("/") && isImagePath(path);
  if (isDropped(pasted.trim())) return [pasted.trim()];
  const paths = (pasted.match(/'[^']*'|"[^"]*"|(?:\\.|\S)+/g) ?? []).map((word) => {
    if (word.startsWith("file:///")) return attempt(() => fileURLToPath(word)) ?? word;
    return /^['"]/.test(word) ? word.slice(1, -1) : word.replace(/\\(.)/g, "$1");
  });
  return paths.every(isDropped) ? paths : [];
}

function attempt(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The images of one draft. They are read apart from the view's requests, so that an interrupt never waits for one. */
export class DraftImages {
  readonly #run: RunHandle;
  readonly #images: DraftImage[] = [];
  #beingRead = 0;
  /** Settles with the error of the latest read, if it had one. */
  #reading: Promise<unknown> = Promise.resolve();

  constructor(run: RunHandle) {
    this.#run = run;
  }

  get count(): number {
    return this.#images.length + this.#beingRead;
  }

  describe(): string {
    return this.count === 0 ? "" : `${plural(this.count, "image")}${this.#beingRead > 0 ? "…" : ""}`;
  }

  pasteFromClipboard(): void {
    this.#add(async () => imageOf(await imageOnClipboard(), `pasted image ${this.#images.length + 1}`));
  }

  addFile(path: string): void {
    this.#add(() => readImageFile(path));
  }

  /** For a steer that was refused or withdrawn. */
  takeBack(images: DraftImages | readonly StoredImage[]): void {
    this.#images.unshift(...(images instanceof DraftImages ? images.#images : images));
  }

  removeLast(): void {
    this.#images.pop();
  }

  /** Waits for the images that are still being read, and rejects if one of those fails. */
  async toSend(): Promise<(NewImage | { id: string })[]> {
    const expected = this.count;
    const error = await this.#reading;
    if (this.#images.length < expected) throw error ?? new Error("An image could not be read.");
    return this.#images.map((image) => ("id" in image ? { id: image.id } : image));
  }

  #add(read: () => Promise<NewImage>): void {
    const { requests } = this.#run;
    this.#beingRead++;
    this.#reading = this.#reading.then(async () => {
      try {
        checkImageCount(this.#images.length + 1);
        this.#images.push(await read());
        return undefined;
      } catch (error) {
        requests.notice = [messageOf(error), "red"];
        return error;
      } finally {
        this.#beingRead--;
        requests.redraw();
      }
    });
  }
}
