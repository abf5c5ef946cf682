import { isatty } from "node:tty";
import { isInBackground } from "@fabro/system";
import { takesControlCodes } from "../../output.ts";

/** Whether a view may take over the terminal. With stdout piped, the reader may be a pager that wants it too. */
export function isInteractive(): boolean {
  return isatty(0) && isatty(1) && takesControlCodes(process.stderr) && !isInBackground();
}
