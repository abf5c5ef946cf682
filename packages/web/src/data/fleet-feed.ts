import { byUrgency } from "@fabro/format";
import type { RunSummary } from "@fabro/protocol";
import { Changes } from "./changes.ts";
import { client, type Feed } from "./connection.ts";

export class FleetFeed implements Feed {
  readonly changes = new Changes();
  /** Undefined until the first update arrives. */
  runs: RunSummary[] | undefined;
  error: unknown;
  readonly #endedSince: Date | undefined;

  /** Without `endedSince` it has every run, even the archived ones. */
  constructor(endedSince: Date | undefined) {
    this.#endedSince = endedSince;
  }

  async follow(signal: AbortSignal): Promise<void> {
    const endedSince = this.#endedSince;
    for await (const runs of client.fleet({ endedSince, includeArchived: endedSince === undefined, signal })) {
      this.runs = byUrgency(runs.values());
      this.error = undefined;
      this.changes.announce();
    }
  }

  fail(error: unknown): void {
    this.error = error;
    this.changes.announce();
  }
}
