import { isatty } from "node:tty";
import {
  byteLength,
  characterCount,
  FabroError,
  HeadTailBuffer,
  keepHeadAndTail,
  MAX_ATTACHMENT_BYTES,
  MAX_STEER_CHARACTERS,
  shellQuote,
  steerTextProblem,
} from "@fabro/protocol";
import { plain, printProgress } from "../output.ts";
import { stdinIsShellPipe, stdinText, wholeStdin } from "./stdin.ts";

export interface SteerContent {
  text: string;
  attachment?: string;
}

/** Escape codes can be most of a coloured log, so keep far more than an attachment holds until they are stripped. */
const MAX_RAW_BYTES = 4 * 1024 * 1024;
const TEXT_FOR_BARE_ATTACHMENT = "Take the attached input into account.";

export function checkedText(text: string): string {
  const problem = steerTextProblem(text.trim());
  if (problem) throw new FabroError("invalid_request", problem);
  return text.trim();
}

async function readStdin(): Promise<{ text: string; bytes: number; hadEscapes: boolean }> {
  if (isatty(0)) printProgress("Reading from the terminal. End with Ctrl-D.", "dim");
  const ends = new HeadTailBuffer(MAX_RAW_BYTES);
  for await (const chunk of stdinText()) ends.add(chunk);
  const raw = ends.toString();
  return { text: plain(raw), bytes: ends.bytes, hadEscapes: raw.includes("\u001b") };
}

function asAttachment({ text, bytes, hadEscapes }: Awaited<ReturnType<typeof readStdin>>): string {
  if (hadEscapes) printProgress("note: Escape codes were removed from the attachment.", "yellow");
  if (byteLength(text) > MAX_ATTACHMENT_BYTES) {
    printProgress(
      `note: The input has ${bytes} bytes, so its middle was cut to fit an attachment of 32 KiB.`,
      "yellow",
    );
  }
  return keepHeadAndTail(text, MAX_ATTACHMENT_BYTES);
}

/** Among unquoted words, as in `go back with cd -`, a dash stands for stdin only if something was piped in. */
function checkDashIsStdin(words: readonly string[], isPiped: boolean): void {
  if (isPiped || words.length <= 2) return;
  throw new FabroError(
    "usage",
    `'-' stands for stdin, but nothing was piped in. If it is part of the text, put the text in quotes: ${shellQuote(words.join(" "))}`,
  );
}

/** The task of `exec`: its words, followed by stdin if the last word is `-` or there are no words. */
export async function readTask(words: readonly string[]): Promise<string> {
  const hasDash = words.at(-1) === "-";
  if (hasDash) checkDashIsStdin(words, !isatty(0));
  const input = hasDash || (words.length === 0 && !isatty(0)) ? await wholeStdin() : "";
  if (hasDash) checkDashIsStdin(words, input.trim() !== "");
  const typed = (hasDash ? words.slice(0, -1) : words).join(" ");
  return [typed, input].filter(Boolean).join("\n\n").replaceAll("\r\n", "\n").trim();
}

/** Builds a steer's text and attachment from the words on the command line and, if needed, from stdin. */
export async function readSteer(words: readonly string[], textStdin: boolean): Promise<SteerContent> {
  const hasDash = words.at(-1) === "-" || words[0] === "-";
  const typed = words.filter((word, index) => word !== "-" || (index > 0 && index < words.length - 1));

  if (typed.length > 0) {
    if (textStdin)
      throw new FabroError("usage", "Give TEXT or --text-stdin, not both. To attach stdin to TEXT, end with -");
    const text = checkedText(typed.join(" "));
    if (!hasDash) {
      if (stdinIsShellPipe())
        printProgress("hint: stdin was not read. To attach it to the steer, end the command with -", "yellow");
      return { text };
    }
    checkDashIsStdin(words, !isatty(0));
    const input = await readStdin();
    checkDashIsStdin(words, input.text.trim() !== "");
    if (input.text.trim() !== "") return { text, attachment: asAttachment(input) };
    printProgress("note: stdin was empty, so nothing is attached.", "yellow");
    return { text };
  }

  if (!hasDash && !textStdin && isatty(0)) {
    throw new FabroError("usage", 'There is no text to send. Write: fabro steer RUN "your correction", or pipe it in.');
  }
  const input = await readStdin();
  if (characterCount(input.text.trim()) <= MAX_STEER_CHARACTERS) return { text: checkedText(input.text) };
  printProgress(`note: The input is over ${MAX_STEER_CHARACTERS} characters, so it goes as an attachment.`, "yellow");
  return { text: TEXT_FOR_BARE_ATTACHMENT, attachment: asAttachment(input) };
}
