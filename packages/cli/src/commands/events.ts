import { once } from "node:events";
import type { WatchedEvent } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { parseTime } from "../input/time-option.ts";
import { EXIT, type GlobalOptions, onClosedPipe, printJson, styled } from "../output.ts";
import { clip } from "../views/cells.ts";
import { prettyEvent } from "../views/pretty-event.ts";

interface EventsOptions extends GlobalOptions {
  pretty?: boolean;
  follow?: boolean;
  live?: boolean;
  tail?: number;
  since?: string;
}

function printPretty(event: WatchedEvent): void {
  const parts = clip(prettyEvent(event), process.stdout.columns || Number.POSITIVE_INFINITY).map(([text, style]) =>
    styled(style, text, process.stdout),
  );
  process.stdout.write(`${parts.join("").trimEnd()}\n`);
}

export async function events(
  selector: string,
  { follow, live, tail, since, pretty, json }: EventsOptions,
): Promise<void> {
  onClosedPipe(() => process.exit(EXIT.ok));
  const print = pretty && !json ? printPretty : printJson;
  const earliest = since === undefined ? 0 : parseTime("--since", since);
  const { client, run } = await findRun(selector, "read");
  const sinceSeq = tail === undefined ? 1 : Math.max(1, run.last_seq - tail + 1);
  const source = follow || live ? client.follow(run.run_id, { sinceSeq, live }) : client.events(run.run_id, sinceSeq);
  for await (const event of source) {
    if (Date.parse(event.ts) >= earliest) print(event);
    if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
  }
}
