import { byUrgency } from "@fabro/format";
import { messageOf, type RunSummary } from "@fabro/protocol";
import { Changes } from "./changes.ts";
import { client, type Feed } from "./connection.ts";

export class FleetFeed implements Feed {
  readonly changes = new Changes();
  /** Undefined until the first update arrives. */
  runs: RunSummary[] | undefined;
  error: string | undefined;
  readonly #endedSince: Date | undefined;

  constructor(endedSince: Date | undefined) {
    this.#endedSince = endedSince;
  }

  async follow(signal: AbortSignal): Promise<void> {
    for await (const runs of client.fleet({ endedSince: this.#endedSince, signal })) {
      this.runs = byUrgency(runs.values());
      this.error = undefined;
      this.changes.announce();
    }
  }

  fail(error: unknown): void {
    this.error = messageOf(error);
    this.changes.announce();
  }
}
