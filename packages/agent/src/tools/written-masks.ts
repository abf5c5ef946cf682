// The shell cannot put a secret back, so a mask in a command may end up in a file where the secret should be.
import { statSync } from "node:fs";
import { join } from "node:path";
import { excerpt } from "@fabro/protocol";
import { execa } from "execa";
import { findRipgrep } from "./search-programs.ts";
import type { ToolContext } from "./tool.ts";

const SEARCH_TIMEOUT_MS = 10_000;
/** A file's time can lag the clock by a tick. */
const CLOCK_SLACK_MS = 50;

/** Finds masks that a command begun at `since` wrote to files. `note` is for the model, and `warning` for the user. */
export async function masksWrittenBy(
  command: string,
  since: number,
  { cwd, redactor, signal }: ToolContext,
): Promise<{ note: string; warning?: string } | undefined> {
  const masks = redactor.masksIn(command);
  if (masks.length === 0) return undefined;
  const ripgrep = await findRipgrep();
  const flags = ripgrep
    ? ["--no-config", "--no-ignore", "--hidden", "--glob=!.git", "--glob=!node_modules"]
    : ["grep", "--no-index"];
  const { stdout } = await execa(
    ripgrep ?? "git",
    [...flags, "--null", "-lF", ...masks.flatMap((mask) => ["-e", mask])],
    {
      cwd,
      stdin: "ignore",
      reject: false,
      cancelSignal: signal,
      timeout: SEARCH_TIMEOUT_MS,
    },
  );
  const isNew = (path: string): boolean =>
    (statSync(join(cwd, path), { throwIfNoEntry: false })?.ctimeMs ?? 0) >= since - CLOCK_SLACK_MS;
  const files = (stdout ?? "").split("\0").filter((path) => path !== "" && isNew(path));
  const list = masks.join(", ");
  if (files.length === 0) return { note: `The command ran with the text ${list}, which is a mask and not the secret.` };
  const warning = `A command wrote the mask ${list}, and not the secret, to ${excerpt(files.sort().join(", "), 400)}.`;
  return {
    warning,
    note: `${warning} Only the file tools put a secret back. If it replaced one, say so in your reply.`,
  };
}
