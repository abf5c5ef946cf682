import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { HeadTailBuffer } from "@fabro/protocol";
import { checkImageSize, imageFormatOf, realPathOf } from "@fabro/system";
import * as z from "zod";
import { fingerprintOf, MAX_EDITABLE_BYTES, readStatusOf, startHash } from "../files/fingerprint.ts";
import { defineTool, hashKeyOf, numeric, shownPath, type Tool } from "./tool.ts";

const MAX_BYTES = 50_000;

export const readFileTool: Tool = defineTool({
  name: "read_file",
  description:
    "Read a text file, or look at a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, which are not part of the file. " +
    "A long file is cut in the middle; use offset and limit to read the part you need.",
  parameters: z.object({
    file_path: z.string().min(1),
    offset: numeric(z.int().nonnegative()).optional().describe("The number of the first line to read. Default 1."),
    limit: numeric(z.int().positive()).optional().describe("How many lines to read."),
  }),
  effect: "read",
  paths: ({ file_path }) => [file_path],
  async run({ file_path, offset, limit }, { cwd, signal, redactor, maxOutputBytes, fileHashes }) {
    const path = resolve(cwd, file_path);
    // Opening a FIFO or a device could block, and an interrupt could not cancel that.
    const stats = await stat(path);
    if (!stats.isFile()) throw new Error(`${file_path} is not a regular file. Use glob to list a directory.`);

    const first = offset || 1;
    const last = first + (limit ?? Number.POSITIVE_INFINITY) - 1;
    const maxBytes = maxOutputBytes ?? MAX_BYTES;
    const shown = new HeadTailBuffer(maxBytes);
    const redacting = redactor.stream();
    let line = 0;
    let atLineStart = true;
    const addLines = (text: string): void => {
      for (const part of text === "" ? [] : text.split(/(?<=\n)/)) {
        if (atLineStart) line++;
        if (line >= first && line <= last) shown.add(atLineStart ? `${line}\t${part}` : part);
        atLineStart = part.endsWith("\n");
      }
    };
    // The hash is of the very bytes that are shown, so a change right after them is noticed.
    const hash = startHash();
    const decoder = new StringDecoder("utf8");
    for await (const bytes of createReadStream(path, { signal }) as AsyncIterable<Buffer>) {
      if (line === 0 && imageFormatOf(bytes)) {
        checkImageSize(file_path, stats.size);
        const name = shownPath(cwd, file_path);
        return { output: "", images: [{ name, base64: await readFile(path, { signal, encoding: "base64" }) }] };
      }
      if (line === 0 && bytes.includes(0)) throw new Error(`${file_path} is a binary file.`);
      hash.update(bytes);
      if (line <= last) {
        const text = decoder.write(bytes);
        addLines(redacting.push(line === 0 ? text.replace(/^\uFEFF/, "") : text));
      } else if (stats.size > MAX_EDITABLE_BYTES) break;
    }
    addLines(redacting.push(decoder.end()) + redacting.flush());

    const key = hashKeyOf(cwd, realPathOf(path));
    const isPartial =
      (first > 1 || line > last || shown.bytes > maxBytes) && readStatusOf(hash, fileHashes.get(key)) !== "whole";
    const nothing = line === 0 ? "The file is empty." : `The file has only ${line} lines.`;
    return {
      output: shown.toString().replaceAll("\r\n", "\n") || nothing,
      filesRead: [shownPath(cwd, file_path)],
      fileHashes: { [key]: fingerprintOf(hash, isPartial) },
    };
  },
});
