import { isatty } from "node:tty";
import {
  byteLength,
  characterCount,
  FabroError,
  HeadTailBuffer,
  keepHeadAndTail,
  MAX_ATTACHMENT_BYTES,
  MAX_STEER_CHARACTERS,
  type NewImage,
  shellQuote,
  steerTextProblem,
  TEXT_FOR_ATTACHMENT,
  textForImages,
} from "@fabro/protocol";
import { plain, printProgress } from "../output.ts";
import { checkImageCount, checkNoImageAsText, readImage, readImageFiles } from "./images.ts";
import { peekAtStdin, stdinIsShellPipe, stdinText, wholeStdin } from "./stdin.ts";

export interface SteerContent {
  text: string;
  attachment?: string;
  images?: NewImage[];
}

/** Escape codes can be most of a coloured log, so keep far more than an attachment holds until they are stripped. */
const MAX_RAW_BYTES = 4 * 1024 * 1024;

export function checkedText(text: string): string {
  const problem = steerTextProblem(text.trim());
  if (problem) throw new FabroError("invalid_request", problem);
  return text.trim();
}

interface Input {
  text: string;
  bytes: number;
  hadEscapes: boolean;
  image?: NewImage;
}

async function readStdin(): Promise<Input> {
  if (isatty(0)) printProgress("Reading from the terminal. End with Ctrl-D.", "dim");
  const { isImage, chunks } = await peekAtStdin();
  if (isImage) return { text: "", bytes: 0, hadEscapes: false, image: await readImage(chunks, "stdin") };
  const ends = new HeadTailBuffer(MAX_RAW_BYTES);
  for await (const chunk of stdinText(chunks)) ends.add(chunk);
  const raw = ends.toString();
  return { text: plain(raw), bytes: ends.bytes, hadEscapes: raw.includes("\u001b") };
}

function asAttachment({ text, bytes, hadEscapes }: Input): string {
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

function checkStdinIsFree(imagePaths: readonly string[]): void {
  if (imagePaths.includes("-"))
    throw new FabroError("usage", "--image - reads stdin, so the text cannot come from there too.");
}

/** The task of `exec`: its words, followed by stdin if the last word is `-` or there are no words. */
export async function readTask(
  words: readonly string[],
  imagePaths: readonly string[] = [],
): Promise<{ text: string; image?: NewImage }> {
  checkNoImageAsText(words, imagePaths);
  const hasDash = words.at(-1) === "-";
  const taskWith = (input: string): string =>
    [(hasDash ? words.slice(0, -1) : words).join(" "), input]
      .filter(Boolean)
      .join("\n\n")
      .replaceAll("\r\n", "\n")
      .trim();
  if (!hasDash && (words.length > 0 || isatty(0))) return { text: taskWith("") };
  if (hasDash) checkDashIsStdin(words, !isatty(0));
  checkStdinIsFree(imagePaths);
  const { isImage, chunks } = await peekAtStdin();
  if (isImage) return { text: taskWith(""), image: await readImage(chunks, "stdin") };
  const input = await wholeStdin(chunks);
  if (hasDash) checkDashIsStdin(words, input.trim() !== "");
  return { text: taskWith(input) };
}

/** Builds a steer from the words on the command line, the files of `--image` and, if needed, stdin. */
export async function readSteer(
  words: readonly string[],
  { textStdin = false, image: imagePaths = [] }: { textStdin?: boolean; image?: string[] } = {},
): Promise<SteerContent> {
  checkNoImageAsText(words, imagePaths);
  const hasDash = words.at(-1) === "-" || words[0] === "-";
  const typed = words.filter((word, index) => word !== "-" || (index > 0 && index < words.length - 1));
  if (typed.length > 0 && textStdin)
    throw new FabroError("usage", "Give TEXT or --text-stdin, not both. To attach stdin to TEXT, end with -");
  const text = typed.length > 0 ? checkedText(typed.join(" ")) : undefined;
  if (hasDash || textStdin) checkStdinIsFree(imagePaths);
  const isStdinFree = !imagePaths.includes("-");
  const readsStdin = hasDash || textStdin || (text === undefined && !isatty(0) && isStdinFree);
  if (text === undefined && !readsStdin && imagePaths.length === 0)
    throw new FabroError("usage", 'There is no text to send. Write: fabro steer RUN "your correction", or pipe it in.');
  if (text !== undefined && !hasDash && isStdinFree && stdinIsShellPipe())
    printProgress("hint: stdin was not read. To attach it to the steer, end the command with -", "yellow");
  if (hasDash) checkDashIsStdin(words, !isatty(0));

  const files = await readImageFiles(imagePaths);
  const input = readsStdin ? await readStdin() : undefined;
  const hasInput = input !== undefined && input.text.trim() !== "";
  if (hasDash) checkDashIsStdin(words, hasInput || input?.image !== undefined);
  const images = [...files, ...(input?.image ? [input.image] : [])];
  checkImageCount(images.length);
  const withImages = images.length > 0 ? { images } : {};
  if (hasInput) return { ...textAndAttachment(text, input), ...withImages };
  if (text !== undefined && input && !input.image)
    printProgress("note: stdin was empty, so nothing is attached.", "yellow");
  return { text: text ?? checkedText(images.length > 0 ? textForImages(images.length) : ""), ...withImages };
}

function textAndAttachment(text: string | undefined, input: Input): SteerContent {
  if (text !== undefined) return { text, attachment: asAttachment(input) };
  if (characterCount(input.text.trim()) <= MAX_STEER_CHARACTERS) return { text: checkedText(input.text) };
  printProgress(`note: The input is over ${MAX_STEER_CHARACTERS} characters, so it goes as an attachment.`, "yellow");
  return { text: TEXT_FOR_ATTACHMENT, attachment: asAttachment(input) };
}
