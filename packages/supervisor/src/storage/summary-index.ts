import { appendFileSync, readFileSync, type Stats, statSync, writeFileSync } from "node:fs";
import { VERSION } from "@fabro/protocol";
import { RunSummary } from "@fabro/protocol/api";

interface Entry {
  stamp: string;
  summary: RunSummary;
}

/** Part of each stamp, so that adding a field to RunSummary invalidates the cached summaries. */
const SUMMARY_KEYS = Object.keys(RunSummary.shape).length;
const stampOf = ({ size, mtimeMs }: Stats): string => `${VERSION}:${SUMMARY_KEYS}:${size}:${mtimeMs}`;

/** Caches summaries of finished and dormant runs, so start-up can skip their journals. Any error is a miss. */
export class SummaryIndex {
  readonly #path: string;
  readonly #entries = new Map<string, Entry>();
  #lines = 0;

  constructor(path: string) {
    this.#path = path;
    for (const line of attempt(() => readFileSync(path, "utf8").trimEnd().split("\n")) ?? []) {
      this.#lines++;
      attempt(() => {
        const entry: Entry = JSON.parse(line);
        this.#entries.set(entry.summary.run_id, entry);
      });
    }
  }

  /** Undefined if the journal has changed since the summary was recorded. */
  lookUp(runId: string, journalPath: string): RunSummary | undefined {
    const entry = this.#entries.get(runId);
    return entry && entry.stamp === attempt(() => stampOf(statSync(journalPath))) ? entry.summary : undefined;
  }

  record(summary: RunSummary, journalPath: string): void {
    attempt(() => {
      const entry = { stamp: stampOf(statSync(journalPath)), summary };
      if (this.#entries.get(summary.run_id)?.stamp === entry.stamp) return;
      this.#entries.set(summary.run_id, entry);
      this.#lines++;
      appendFileSync(this.#path, `${JSON.stringify(entry)}\n`, { mode: 0o600 });
    });
  }

  /** Drops the lines of other runs, and those that were superseded or torn. */
  keepOnly(runIds: ReadonlySet<string>): void {
    for (const id of this.#entries.keys()) if (!runIds.has(id)) this.#entries.delete(id);
    if (this.#lines === this.#entries.size) return;
    this.#lines = this.#entries.size;
    const text = [...this.#entries.values()].map((entry) => `${JSON.stringify(entry)}\n`).join("");
    attempt(() => writeFileSync(this.#path, text, { mode: 0o600 }));
  }
}

function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
