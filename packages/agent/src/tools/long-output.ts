import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { HeadTailBuffer, messageOf } from "@fabro/protocol";

const MAX_SAVED_BYTES = 64 * 2 ** 20;

/** A command's output. If there is too much to show, the model gets both ends, and a file with the whole. */
export class LongOutput {
  readonly #ends: HeadTailBuffer;
  readonly #limit: number;
  readonly #directory: string | undefined;
  readonly #draft = randomUUID();
  readonly #hash = createHash("sha256");
  #unsaved = "";
  #problem: string | undefined;

  constructor(limit: number, directory: string | undefined) {
    this.#ends = new HeadTailBuffer(limit);
    this.#limit = limit;
    this.#directory = directory;
  }

  add(text: string): void {
    if (this.#directory && this.#ends.bytes < MAX_SAVED_BYTES) this.#unsaved += text;
    this.#ends.add(text);
    if (this.#unsaved.length > this.#limit) this.#save();
  }

  finish(): string {
    const shown = this.#ends.toString().trimEnd();
    if (!this.#directory || this.#ends.bytes <= this.#limit) return shown;
    this.#save();
    if (this.#problem) return `[The whole output could not be saved: ${this.#problem}]\n${shown}`;
    // Named by its content, so that a command which is repeated has the same result, and a loop is noticed.
    const path = join(this.#directory, `${this.#hash.digest("hex").slice(0, 16)}.txt`);
    renameSync(join(this.#directory, this.#draft), path);
    const what = this.#ends.bytes > MAX_SAVED_BYTES ? "The first 64 MiB are" : "The whole output is";
    return `[${what} in ${path}. Use read_file or grep on it.]\n${shown}`;
  }

  #save(): void {
    const text = this.#unsaved;
    this.#unsaved = "";
    if (!this.#directory || this.#problem) return;
    this.#hash.update(text);
    try {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      appendFileSync(join(this.#directory, this.#draft), text);
    } catch (error) {
      this.#problem = messageOf(error);
    }
  }
}
