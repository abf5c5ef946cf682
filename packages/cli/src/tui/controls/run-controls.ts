import type { Client } from "@fabro/client";
import { isHeld, nameOf } from "@fabro/format";
import type { RunSummary } from "@fabro/protocol";
import type { Row } from "../../views/cells.ts";
import type { Hint } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import type { Requests } from "./requests.ts";

/** Whether it is held is asked when its turn comes, so that two quick presses undo each other. */
export function togglePause(client: Client, requests: Requests, runId: string): void {
  requests.add(async () => client.control(runId, isHeld(await client.summary(runId)) ? "unpause" : "pause"));
}

/**
 * The first press of these keys changes what they act on. Enter answers a question, and would then send the draft
 * behind it. Ctrl-X sends the draft and Esc leaves a question, and either would then stop the agent.
 */
export function isStrayRepeat({ name, isRepeat }: Key): boolean {
  return isRepeat === true && ["return", "ctrl+x", "ctrl+t", "escape"].includes(name);
}

export function pauseHint(run: RunSummary): Hint {
  return ["^P", isHeld(run) ? "go on" : "pause"];
}

/** It takes a y and then Enter, so that no sentence that is typed into it by mistake says yes. */
export class CancelQuestion {
  readonly run: RunSummary;
  /** What was typed into it, which was meant for something else if the answer is no. */
  typed = "";

  constructor(run: RunSummary) {
    this.run = run;
  }

  press({ name, text }: Key): "yes" | "no" | undefined {
    if (name === "return") return this.typed === "" ? "no" : "yes";
    this.typed += text;
    return text !== "" && "yes".startsWith(this.typed.toLowerCase()) ? undefined : "no";
  }

  row(): Row {
    return [
      [`Cancel ${nameOf(this.run)}?`, "bold"],
      [" Its work so far is kept. ", "dim"],
      [`[y/N] ${this.typed}`],
      [" ", "inverse"],
    ];
  }
}
