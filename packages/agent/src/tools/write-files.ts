import { isUtf8 } from "node:buffer";
import { plural } from "@fabro/protocol";
import * as z from "zod";
import { writeAtomically } from "../files/atomic-write.ts";
import { asBytes, checkEncoding, inFormatOf, replaceText } from "../files/text-format.ts";
import { changeAsSeen, changeFile } from "./masked-files.ts";
import { defineTool, shownPath, type Tool, type ToolOutcome } from "./tool.ts";
import type { WriteTarget } from "./write-target.ts";
import { checkRead, hardLinkNote, hashesAfter, loadTarget, replacementFor, writeOf } from "./write-target.ts";

async function save(cwd: string, target: WriteTarget, content: string, report: string): Promise<ToolOutcome> {
  await writeAtomically([writeOf(target, content)]);
  return {
    output: report + hardLinkNote(target),
    filesWritten: [shownPath(cwd, target.name)],
    fileHashes: hashesAfter(target, content),
  };
}

export const writeFileTool: Tool = defineTool({
  name: "write_file",
  description:
    "Create a file, or replace all of one that you have read. Missing directories are made. " +
    "To change part of a file, edit it instead.",
  parameters: z.object({ file_path: z.string().min(1), content: z.string() }),
  effect: "write",
  paths: ({ file_path }) => [file_path],
  async run({ file_path, content: text }, context) {
    const target = await loadTarget(file_path, context);
    const content = replacementFor(target, text, context);
    const note =
      inFormatOf(target.content, asBytes(text)) === asBytes(text)
        ? ""
        : " It keeps its CRLF line endings or byte order mark.";
    const report = `Wrote ${plural(content.length, "byte")} to ${file_path}.${note}`;
    return save(context.cwd, { ...target, readStatus: "whole" }, content, report);
  },
});

function noMatchAdvice({ content, readStatus }: WriteTarget, oldString: string): string {
  if (oldString.includes("\uFFFD") && !isUtf8(Buffer.from(content, "latin1")))
    return "The file is not UTF-8, and \uFFFD stands for bytes that cannot be shown. Match the text around them.";
  const reason = readStatus === "stale" ? "The file has changed since you last read it. " : "";
  return `${reason}Read the file again and copy the text exactly.`;
}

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
  isOfferedTo: (vendor) => vendor !== "openai",
  paths: ({ file_path }) => [file_path],
  async run({ file_path, old_string, new_string, replace_all }, context) {
    const target = await loadTarget(file_path, context);
    if (!target.stats) throw new Error(`There is no file ${file_path}. Use write_file to create it.`);
    // A single exact match changes only text that the model quoted, so a stale read (after a formatter) is enough.
    checkRead(target, replace_all ? ["partial"] : ["partial", "stale"]);
    let count = 0;
    const replace = (seen: string): string => {
      const replaced = replaceText(seen, asBytes(old_string), asBytes(new_string));
      count = replaced.count;
      return replaced.content;
    };
    let content = changeFile(target, `${old_string}\n${new_string}`, context, replace);
    // The text may start or end inside a mask.
    if (count === 0) content = changeAsSeen(target, context, replace);
    if (count === 0) throw new Error(`old_string is not in ${file_path}. ${noMatchAdvice(target, old_string)}`);
    if (count > 1 && !replace_all) {
      throw new Error(
        `old_string is in ${file_path} ${count} times. Include more of the text around it, or set replace_all.`,
      );
    }
    checkEncoding(file_path, target.content, new_string);
    const note = target.readStatus === "stale" ? " Other parts of the file have changed since you last read it." : "";
    return save(context.cwd, target, content, `Replaced ${plural(count, "occurrence")} in ${file_path}.${note}`);
  },
});
