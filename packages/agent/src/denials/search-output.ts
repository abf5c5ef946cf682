// A search of a whole directory names no denied file, and yet may print its lines. Those are taken out of the output.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { commandsIn, operandsOf, type ShellCommand } from "../tools/shell-commands.ts";
import { isReadDenied, type RulePlace } from "./paths.ts";

/** Only this much of a line's start can be its file's name. */
const MAX_PATH_LENGTH = 1024;
export const LINES_LEFT_OUT = "[Lines of files that a deny rule covers were left out. Do not try to get round that.]";

export interface OutputFilter {
  push(text: string): string;
  flush(): string;
}

function isSearch({ program, args }: ShellCommand): boolean {
  return (
    /^(?:[ef]?grep|rg|ag|ack)$/.test(program) ||
    (program === "git" && args.includes("grep")) ||
    (program === "find" && args.includes("grep"))
  );
}

/** Undefined unless the script searches and a rule may apply. */
export function searchFilterFor(script: string, place: RulePlace): OutputFilter | undefined {
  const commands = place.denyRules?.length ? commandsIn(script) : [];
  if (!commands.some(isSearch)) return undefined;
  const directories = [place.cwd];
  for (const command of commands)
    if (command.program === "cd") directories.push(resolve(directories.at(-1) ?? "", operandsOf(command)[0] ?? "."));

  const isDeniedFile = (path: string): boolean => isFile(path) && isReadDenied(path, place);
  // A match follows its file's name and a colon, and a line of context follows a hyphen.
  const isDenied = (line: string): boolean =>
    [...line.slice(0, MAX_PATH_LENGTH).split(":", 1).join().concat(":").matchAll(/[:-]/g)].some(
      ({ index }) => index < line.length && directories.some((cwd) => isDeniedFile(resolve(cwd, line.slice(0, index)))),
    );
  let partial = "";
  let isDropping: boolean | undefined;
  let hasDropped = false;
  const take = (piece: string, isLast: boolean): string => {
    const text = partial + piece;
    const endsLine = isLast || text.endsWith("\n");
    const waits = isDropping === undefined && !endsLine && text.length < MAX_PATH_LENGTH;
    partial = waits ? text : "";
    if (waits) return "";
    const drops = isDropping ?? isDenied(text);
    isDropping = endsLine ? undefined : drops;
    const shown = drops ? (hasDropped ? "" : `${LINES_LEFT_OUT}\n`) : text;
    hasDropped ||= drops;
    return shown;
  };
  return {
    push: (text) =>
      text
        .split(/(?<=\n)/)
        .map((piece) => take(piece, false))
        .join(""),
    flush: () => take("", true),
  };
}

function isFile(path: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
  } catch {
    // The line's start is no path at all.
    return false;
  }
}
