import { createHash } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { keyOfCorrection } from "@fabro/system";

const MAX_KEPT = 2000;

/** Notices a correction that an earlier run of the same repository got too. It keeps hashes, and no text. */
export class PastSteers {
  readonly #path: string;
  /** By hash, the first run that got it. */
  #runs: Map<string, string> | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  /** Returns the earlier run, if there was one. */
  record(checkout: string, text: string, runId: string): string | undefined {
    const hash = createHash("sha256")
      .update(`${checkout}\0${keyOfCorrection(text)}`)
      .digest("base64url");
    this.#runs ??= this.#load();
    const first = this.#runs.get(hash);
    if (first !== undefined) return first === runId ? undefined : first;
    this.#runs.set(hash, runId);
    appendFileSync(this.#path, `${hash} ${runId}\n`, { mode: 0o600 });
    if (this.#runs.size < 2 * MAX_KEPT) return undefined;
    this.#runs = new Map([...this.#runs].slice(-MAX_KEPT));
    writeFileSync(this.#path, [...this.#runs].map((entry) => `${entry.join(" ")}\n`).join(""));
    return undefined;
  }

  #load(): Map<string, string> {
    const text = existsSync(this.#path) ? readFileSync(this.#path, "utf8") : "";
    return new Map([...text.matchAll(/^(\S+) (\w{26})$/gm)].map(([, hash = "", runId = ""]) => [hash, runId]));
  }
}
