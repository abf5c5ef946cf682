import { once } from "node:events";
import { findRun } from "../connect.ts";
import { parseMoment } from "../moments.ts";
import { printJson } from "../output.ts";

interface EventsOptions {
  follow?: boolean;
  live?: boolean;
  tail?: number;
  since?: string;
}

export async function events(selector: string, { follow, live, tail, since }: EventsOptions): Promise<void> {
  const earliest = since === undefined ? 0 : parseMoment("--since", since);
  const { client, run } = await findRun(selector, "read");
  const sinceSeq = tail === undefined ? 1 : Math.max(1, run.last_seq - tail + 1);
  const source = follow || live ? client.follow(run.run_id, { sinceSeq, live }) : client.events(run.run_id, sinceSeq);
  for await (const event of source) {
    if (Date.parse(event.ts) >= earliest) printJson(event);
    if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
  }
}
