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
import { messageOf } from "@fabro/protocol";
import { TORN_LINES } from "@fabro/system";

const NEWLINE = 0x0a;
const READ_BYTES = 64 * 1024;
const syncData = promisify(fdatasync);

const stampOf = ({ ino, mtimeMs, size }: Stats): string => `${ino}:${mtimeMs}:${size}`;

export class JournalDamage extends Error {}

/** Yields the complete lines between two offsets, in batches. `end` is the offset just after each batch. */
async function* linesOf(path: string, start: number, end: number): AsyncGenerator<{ lines: string[]; end: number }> {
  if (start >= end) return;
  let parts: Buffer[] = [];
  let offset = start;
  for await (const chunk of createReadStream(path, {
    start,
    end: end - 1,
    highWaterMark: READ_BYTES,
  }) as AsyncIterable<Buffer>) {
    const last = chunk.lastIndexOf(NEWLINE);
    if (last !== -1) {
      yield {
        lines: Buffer.concat([...parts, chunk.subarray(0, last)])
          .toString()
          .split("\n"),
        end: offset + last + 1,
      };
      parts = [];
    }
    parts.push(chunk.subarray(last + 1));
    offset += chunk.length;
  }
}

/** The `events.jsonl` of a run or a session. It holds no file open between calls, so any number of runs can wait. */
export class Journal {
  readonly path: string;
  /** The synced length. Nothing past it is ever read. */
  size: number;
  #hasStrayBytes = false;
  /** The file's inode, mtime and size after our last write. Undefined once someone else has changed it. */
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
        this.#truncateToSynced(fd);
      } finally {
        closeSync(fd);
      }
    }
  }

  /** Reads every line and cuts off a torn last one. If `onLine` throws, changes nothing and throws JournalDamage. */
  static async open(path: string, onLine: (line: string, seq: number) => void): Promise<Journal> {
    const file = await open(path, "r");
    try {
      const { size } = await file.stat();
      let whole = 0;
      let seq = 0;
      for await (const { lines, end } of linesOf(path, 0, size)) {
        try {
          for (const line of lines) onLine(line, ++seq);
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
      if (this.#hasStrayBytes) this.#truncateToSynced(fd);
      this.#changing(fd, () => writeFileSync(fd, bytes));
      await syncData(fd);
      this.size += bytes.length;
      this.#hasStrayBytes = false;
    } catch (error) {
      try {
        this.#truncateToSynced(fd);
      } catch {
        // The next append tries again before it writes.
      }
      throw error;
    } finally {
      closeSync(fd);
    }
  }

  /** The lines from event `seq` to the last one synced when reading starts. Seeks by bisection, without a scan. */
  async *batchesFrom(seq: number): AsyncGenerator<string[]> {
    const { size } = this;
    for await (const { lines } of linesOf(this.path, await this.#offsetAtOrBefore(seq, size), size)) {
      const wanted = lines.slice(Math.max(0, seq - seqOf(lines[0] ?? "")));
      if (wanted.length > 0) yield wanted;
    }
  }

  async *linesFrom(seq: number): AsyncGenerator<string> {
    for await (const lines of this.batchesFrom(seq)) yield* lines;
  }

  /** Bisects on the `seq` that every line starts with. */
  async #offsetAtOrBefore(seq: number, size: number): Promise<number> {
    let [low, high] = [0, seq <= 1 ? 0 : size];
    const firstRead = async (start: number): Promise<{ lines: string[]; end: number } | undefined> => {
      for await (const read of linesOf(this.path, start, size)) return read;
      return undefined;
    };
    while (high - low > READ_BYTES) {
      const middle = Math.floor((low + high) / 2);
      // `middle` falls inside a line, so use the end of the first read, which is a line boundary.
      const between = (await firstRead(middle))?.end ?? size;
      const [line] = (await firstRead(between))?.lines ?? [];
      if (line !== undefined && seqOf(line) <= seq) low = between;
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

  #truncateToSynced(fd: number): void {
    this.#changing(fd, () => ftruncateSync(fd, this.size));
    this.#hasStrayBytes = false;
  }
}

function seqOf(line: string): number {
  return Number(/^\{"seq":(\d+)/.exec(line)?.[1] ?? JSON.parse(line).seq);
}

export function toLine({ seq, ...event }: { seq: number }): string {
  return JSON.stringify({ seq, ...event });
}
