import {
  closeSync,
  constants,
  createReadStream,
  fdatasync,
  fstatSync,
  ftruncateSync,
  openSync,
  type Stats,
  statSync,
  writeFileSync,
} from "node:fs";
import { appendFile, open, truncate } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "@fabro/protocol/errors";
import type { JournalEvent } from "@fabro/protocol/events";
import { parseJournalLine } from "@fabro/protocol/journal-line";
import { TORN_LINES } from "@fabro/protocol/node/home";

const NEWLINE = 0x0a;
const READ_BYTES = 64 * 1024;
const syncData = promisify(fdatasync);

const stampOf = ({ ino, mtimeMs, size }: Stats): string => `${ino}:${mtimeMs}:${size}`;

export class JournalDamage extends Error {}

/** The whole lines between two offsets, each with the offset just after it. */
async function* linesOf(path: string, start: number, end: number): AsyncGenerator<{ text: string; end: number }> {
  if (start >= end) return;
  let parts: Buffer[] = [];
  let offset = start;
  for await (const chunk of createReadStream(path, {
    start,
    end: end - 1,
    highWaterMark: READ_BYTES,
  }) as AsyncIterable<Buffer>) {
    let from = 0;
    for (let at = chunk.indexOf(NEWLINE); at !== -1; at = chunk.indexOf(NEWLINE, from)) {
      yield { text: Buffer.concat([...parts, chunk.subarray(from, at)]).toString(), end: offset + at + 1 };
      parts = [];
      from = at + 1;
    }
    parts.push(chunk.subarray(from));
    offset += chunk.length;
  }
}

/** One run's `events.jsonl`. It holds no file open between calls, so any number of runs can wait. */
export class Journal {
  readonly path: string;
  /** The synced length. Nothing past it is ever read. */
  size: number;
  #hasStrayBytes = false;
  /** The file as we last left it. Undefined once someone else has changed it. */
  #stamp: string | undefined;

  constructor(path: string, size: number) {
    this.path = path;
    this.size = size;
    this.#stamp = stampOf(statSync(path));
  }

  /** Whether someone else has changed the file, so that what was folded from it may be wrong. */
  wasEdited(): boolean {
    const stats = statSync(this.path, { throwIfNoEntry: false });
    return stats?.isFile() === true && stampOf(stats) !== this.#stamp;
  }

  /** Throws unless a write of this size would fit. A crash meanwhile leaves only a torn line. */
  checkRoom(bytes: number): void {
    const fd = openSync(this.path, constants.O_WRONLY | constants.O_APPEND);
    try {
      this.#changing(fd, () => writeFileSync(fd, Buffer.alloc(bytes, " ")));
    } finally {
      try {
        this.#cutBack(fd);
      } finally {
        closeSync(fd);
      }
    }
  }

  /** Reads every event, and cuts off a torn last line. Throws JournalDamage for any other fault, and then changes nothing. */
  static async open(path: string, onEvent: (event: JournalEvent) => void): Promise<Journal> {
    const file = await open(path, "r");
    try {
      const { size } = await file.stat();
      let whole = 0;
      let seq = 0;
      for await (const { text, end } of linesOf(path, 0, size)) {
        try {
          onEvent(parseJournalLine(text, ++seq));
        } catch (cause) {
          throw new JournalDamage(messageOf(cause), { cause });
        }
        whole = end;
      }
      if (seq === 0) throw new JournalDamage("it holds no whole event");
      if (whole < size) {
        const { buffer } = await file.read(Buffer.alloc(size - whole), 0, size - whole, whole);
        // Kept only for `fabro doctor` to explain, so a full disk need not stop the repair.
        await appendFile(join(dirname(path), TORN_LINES), buffer, { mode: 0o600 }).catch(() => {});
        await truncate(path, whole);
      }
      // A supervisor that was killed may have written without syncing, and we are about to act on what it wrote.
      await file.datasync();
      return new Journal(path, whole);
    } finally {
      await file.close();
    }
  }

  /** Resolves once `text` is on disk. If it rejects, the journal is back at its last synced length. */
  async append(text: string): Promise<void> {
    const bytes = Buffer.from(text);
    const fd = openSync(this.path, constants.O_WRONLY | constants.O_APPEND);
    try {
      if (this.#hasStrayBytes) this.#cutBack(fd);
      this.#changing(fd, () => writeFileSync(fd, bytes));
      await syncData(fd);
      this.size += bytes.length;
      this.#hasStrayBytes = false;
    } catch (error) {
      try {
        this.#cutBack(fd);
      } catch {
        // The next append tries again before it writes.
      }
      throw error;
    } finally {
      closeSync(fd);
    }
  }

  /** The lines from event `seq` on, as they stand when reading starts. Finding the first does not read those before it. */
  async *linesFrom(seq: number): AsyncGenerator<string> {
    const { size } = this;
    let skipping = true;
    for await (const { text } of linesOf(this.path, await this.#offsetAtOrBefore(seq, size), size)) {
      skipping &&= seqOf(text) < seq;
      if (!skipping) yield text;
    }
  }

  /** Bisects on the `seq` that every line starts with. */
  async #offsetAtOrBefore(seq: number, size: number): Promise<number> {
    let [low, high] = [0, seq <= 1 ? 0 : size];
    while (high - low > READ_BYTES) {
      const middle = Math.floor((low + high) / 2);
      let nextLineAt: number | undefined;
      let found = Number.POSITIVE_INFINITY;
      for await (const { text, end } of linesOf(this.path, middle, size)) {
        if (nextLineAt !== undefined) {
          found = seqOf(text);
          break;
        }
        nextLineAt = end;
      }
      if (nextLineAt !== undefined && found <= seq) low = nextLineAt;
      else high = middle;
    }
    return low;
  }

  #changing(fd: number, change: () => void): void {
    const stats = fstatSync(fd);
    const isOurs = stampOf(stats) === this.#stamp;
    this.#hasStrayBytes = true;
    try {
      change();
    } finally {
      if (stats.isFile()) this.#stamp = isOurs ? stampOf(fstatSync(fd)) : undefined;
    }
  }

  #cutBack(fd: number): void {
    this.#changing(fd, () => ftruncateSync(fd, this.size));
    this.#hasStrayBytes = false;
  }
}

function seqOf(line: string): number {
  return Number(/^\{"seq":(\d+)/.exec(line)?.[1] ?? JSON.parse(line).seq);
}

export function toLine({ seq, ...event }: JournalEvent): string {
  return JSON.stringify({ seq, ...event });
}
