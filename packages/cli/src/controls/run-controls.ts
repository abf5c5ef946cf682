import type { Client } from "@fabro/client/client";
import type { RunSummary } from "@fabro/protocol/api";
import { isHeld } from "@fabro/protocol/standing";
import type { Hint } from "../terminal/chrome.ts";
import type { Row } from "../views/cells.ts";
import { nameOf } from "../views/receipts.ts";
import type { Requests } from "./requests.ts";

/** Whether it is held is asked when its turn comes, so that two quick presses undo each other. */
export function togglePause(client: Client, requests: Requests, runId: string): void {
  requests.add(async () => client.control(runId, isHeld(await client.summary(runId)) ? "unpause" : "pause"));
}

export function pauseHint(run: RunSummary): Hint {
  return ["^P", isHeld(run) ? "go on" : "pause"];
}

export function cancelQuestion(run: RunSummary): Row {
  return [
    [`Cancel ${nameOf(run)}?`, "bold"],
    [" Its work so far is kept.", "dim"],
  ];
}
