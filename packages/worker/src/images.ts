import type { ImageStore, LoadedImage, StoredImage, WorkerMessage } from "@fabro/protocol";
import { withoutBytes } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";

/** Twice what one request can hold. */
const MAX_CACHED = 40;

/** The run's images. A worker may share no disk with the supervisor, so it asks for each over its pipe when needed. */
export class PipedImages implements ImageStore {
  readonly #send: (message: WorkerMessage) => void;
  readonly #stop: AbortSignal;
  /** In Base64, with the most recently used last. */
  readonly #cache = new Map<string, Promise<string | undefined>>();
  readonly #waiting = new Map<string, ((base64: string | undefined) => void)[]>();

  constructor(send: (message: WorkerMessage) => void, stop: AbortSignal) {
    this.#send = send;
    this.#stop = stop;
  }

  store(image: LoadedImage): StoredImage {
    const { id, base64 } = image;
    this.#send({ type: "image", id, base64 });
    this.#remember(id, Promise.resolve(base64));
    return withoutBytes(image);
  }

  async load(image: StoredImage): Promise<LoadedImage | undefined> {
    const loading = this.#cache.get(image.id) ?? this.#request(image.id);
    this.#remember(image.id, loading);
    const base64 = await untilAborted(loading, this.#stop).catch(() => undefined);
    if (base64) return { ...image, base64 };
    this.#cache.delete(image.id);
    return undefined;
  }

  receive(id: string, base64: string | undefined): void {
    for (const resolve of this.#waiting.get(id) ?? []) resolve(base64);
    this.#waiting.delete(id);
  }

  #request(id: string): Promise<string | undefined> {
    this.#send({ type: "image.request", id });
    return new Promise((resolve) => this.#waiting.set(id, [...(this.#waiting.get(id) ?? []), resolve]));
  }

  #remember(id: string, base64: Promise<string | undefined>): void {
    this.#cache.delete(id);
    this.#cache.set(id, base64);
    for (const oldest of [...this.#cache.keys()].slice(0, -MAX_CACHED)) this.#cache.delete(oldest);
  }
}
