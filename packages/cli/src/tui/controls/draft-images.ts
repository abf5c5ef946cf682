import { existsSync } from "node:fs";
import { type NewImage, plural, type StoredImage } from "@fabro/protocol";
import { checkImageCount, imageOf, readImageFiles } from "../../input/images.ts";
import { imageOnClipboard } from "../terminal/clipboard.ts";
import type { Requests } from "./requests.ts";

/** A stored image is one of a steer that was withdrawn. */
type DraftImage = NewImage | StoredImage;

/** Dropping a file on a terminal pastes its path, in quotes or with backslashes. */
export function droppedImagePath(pasted: string): string | undefined {
  const [, , quoted] = /^(['"])(.*)\1$/.exec(pasted.trim()) ?? [];
  const path = quoted ?? pasted.trim().replace(/\\(.)/g, "$1");
  return /^\/.*\.(?:png|jpe?g|gif|webp|heic)$/i.test(path) && existsSync(path) ? path : undefined;
}

/** The images of one draft. Each is read in the queue of requests, so a steer that is sent meanwhile waits for it. */
export class DraftImages {
  readonly #requests: Requests;
  readonly #images: DraftImage[] = [];
  #beingRead = 0;
  /** The latest image that could not be read. */
  #failure: unknown;

  constructor(requests: Requests) {
    this.#requests = requests;
  }

  get count(): number {
    return this.#images.length + this.#beingRead;
  }

  describe(): string {
    return this.count === 0 ? "" : `${plural(this.count, "image")}${this.#beingRead > 0 ? "…" : ""}`;
  }

  pasteFromClipboard(): void {
    this.#add(async () => [await imageOf(await imageOnClipboard(), `pasted image ${this.#images.length + 1}`)]);
  }

  addFile(path: string): void {
    this.#add(() => readImageFiles([path]));
  }

  /** For a steer that was refused or withdrawn. */
  takeBack(images: DraftImages | readonly StoredImage[]): void {
    this.#images.unshift(...(images instanceof DraftImages ? images.#images : images));
  }

  removeLast(): void {
    this.#images.pop();
  }

  /** The returned function is for the steer's request. It throws if an image that is still being read then fails. */
  toSend(): () => (NewImage | { id: string })[] {
    const earlier = this.#failure;
    return () => {
      if (this.#failure !== earlier) throw this.#failure;
      return this.#images.map((image) => ("id" in image ? { id: image.id } : image));
    };
  }

  #add(read: () => Promise<NewImage[]>): void {
    this.#beingRead++;
    this.#requests.add(async () => {
      try {
        checkImageCount(this.#images.length + 1);
        this.#images.push(...(await read()));
      } catch (error) {
        this.#failure = error;
        throw error;
      } finally {
        this.#beingRead--;
      }
    });
  }
}
