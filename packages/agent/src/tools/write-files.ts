import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { byteLength, plural } from "@fabro/protocol/text";
import * as z from "zod";
import { absolutePath, defineTool, isOpenAiFamily, shownPath, type Tool, type ToolContext } from "./tool.ts";

/** Keeps the model from overwriting what it has never looked at. Scratch files are its own business. */
export async function checkWritable(filePath: string, { cwd, filesSeen }: ToolContext): Promise<string> {
  const path = absolutePath(cwd, filePath);
  const existing = await stat(path).catch(() => undefined);
  if (existing && !existing.isFile()) throw new Error(`${filePath} is not a regular file.`);
  const isScratch = path.startsWith("/tmp/") && !path.startsWith(`${cwd}/`);
  if (existing && !isScratch && !filesSeen.has(shownPath(cwd, filePath))) {
    throw new Error(`${filePath} exists and you have not read it. Read it first.`);
  }
  return path;
}

export const writeFileTool: Tool = defineTool({
  name: "write_file",
  description:
    "Create a file, or replace all of one that you have read. Missing directories are made. " +
    "To change part of a file, edit it instead.",
  parameters: z.object({ file_path: z.string().min(1), content: z.string() }),
  effect: "write",
  async run({ file_path, content }, context) {
    const path = await checkWritable(file_path, context);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
    return {
      output: `Wrote ${plural(byteLength(content), "byte")} to ${file_path}.`,
      filesWritten: [shownPath(context.cwd, path)],
    };
  },
});

/** One character for each byte, so that the parts of a file that are not UTF-8 come through an edit unchanged. */
export const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
const withCrlf = (text: string): string => text.replace(/\r?\n/g, "\r\n");

export const editFileTool: Tool = defineTool({
  name: "edit_file",
  description:
    "Replace exact text in a file that you have read. old_string must match once, whitespace included, " +
    "unless replace_all is set. Leave out the line numbers that read_file adds.",
  parameters: z.object({
    file_path: z.string().min(1),
    old_string: z.string().min(1),
    new_string: z.string(),
    replace_all: z.boolean().optional(),
  }),
  effect: "write",
  suits: (model) => !isOpenAiFamily(model),
  async run({ file_path, old_string, new_string, replace_all }, context) {
    const path = await checkWritable(file_path, context);
    const content = await readFile(path, "latin1");
    // The model is shown plain newlines, whichever the file has.
    const usesCrlf = content.includes("\r\n") && content.includes(asBytes(withCrlf(old_string)));
    const asInFile = (text: string): string => asBytes(usesCrlf ? withCrlf(text) : text);
    const between = content.split(asInFile(old_string));
    const matches = between.length - 1;
    if (matches === 0)
      throw new Error(`old_string is not in ${file_path}. Read the file again and copy the text exactly.`);
    if (matches > 1 && !replace_all) {
      throw new Error(
        `old_string is in ${file_path} ${matches} times. Include more of the text around it, or set replace_all.`,
      );
    }
    await writeFile(path, between.join(asInFile(new_string)), "latin1");
    return {
      output: `Replaced ${plural(matches, "occurrence")} in ${file_path}.`,
      filesWritten: [shownPath(context.cwd, path)],
    };
  },
});
