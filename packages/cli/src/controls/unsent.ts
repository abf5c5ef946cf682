import type { RunSummary } from "@fabro/protocol/api";
import { shortId } from "@fabro/protocol/ids";
import { isFinished } from "@fabro/protocol/status";
import { shellQuote } from "@fabro/protocol/text";
import { printProgress } from "../output.ts";
import { pasteable } from "../self.ts";
import type { Composer } from "./composer.ts";

/** For when a view closes, so that no typed word goes with it. */
export function printUnsent({ draft, stage }: Composer, { run_id, status }: RunSummary): void {
  if (draft.trim() === "") return;
  const steer = `steer ${shortId(run_id)}${stage === undefined ? "" : ` --stage ${shellQuote(stage)}`}`;
  printProgress("What you typed was not sent. To send it:", "yellow");
  printProgress(
    `  ${pasteable(`${isFinished(status) ? `continue ${shortId(run_id)}` : steer} -- ${shellQuote(draft.trim())}`)}`,
    "cyan",
  );
}
