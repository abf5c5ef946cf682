import type { Client } from "@fabro/client";
import { isHeld, nameOf } from "@fabro/format";
import type { RunSummary } from "@fabro/protocol";
import type { Row } from "../../views/cells.ts";
import type { Hint } from "../terminal/chrome.ts";
import type { Key } from "../terminal/keys.ts";
import type { Requests } from "./requests.ts";

/** Reads the run's state only when the request is sent, so that two quick presses undo each other. */
export function togglePause(client: Client, requests: Requests, runId: string): void {
  requests.add(async () => client.control(runId, isHeld(await client.summary(runId)) ? "unpause" : "pause"));
}

/**
 * Repeats of these keys are ignored, because the first press changes their target. Enter answers a question, then
 * would send the draft. Ctrl-X sends the draft and Esc leaves a question, then either would stop the agent.
 */
export function isStrayRepeat({ name, isRepeat }: Key): boolean {
  return isRepeat === true && ["return", "ctrl+x", "ctrl+t", "escape"].includes(name);
}

export function pauseHint(run: RunSummary): Hint {
  return ["^P", isHeld(run) ? "go on" : "pause"];
}

/** Confirms a cancel. It needs `y` and then Enter, so that a sentence typed here by mistake cannot confirm. */
export class CancelQuestion {
  readonly run: RunSummary;
  /** The text typed at the prompt. If the answer is no, it may have been meant for the composer. */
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
