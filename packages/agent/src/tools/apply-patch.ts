import { mkdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "@fabro/protocol/errors";
import * as z from "zod";
import { applyHunks, parsePatch } from "./patch-format.ts";
import { defineTool, isOpenAiFamily, shownPath, type Tool } from "./tool.ts";
import { asBytes, checkWritable } from "./write-files.ts";

const BYTE_ORDER_MARK = asBytes("\uFEFF");

export const applyPatchTool: Tool = defineTool({
  name: "apply_patch",
  description: `Add, change, move or delete files. Read an existing file with read_file first. If any part does not fit, nothing changes.
*** Begin Patch
*** Update File: path/to/file
*** Move to: new/path (optional)
@@ the line that opens the function or class (optional)
 about three lines of context
-a line to remove
+a line to add
*** Add File: path/to/new
+each of its lines
*** Delete File: path/to/old
*** End Patch`,
  parameters: z.object({ patch: z.string().min(1) }),
  effect: "write",
  suits: isOpenAiFamily,
  async run({ patch }, context) {
    /** Null for a file to delete. */
    const planned = new Map<string, { content: string; mode?: number } | null>();
    for (const { action, path: written, moveTo, hunks } of parsePatch(patch)) {
      try {
        const path = await checkWritable(written, context);
        const before =
          action === "Add"
            ? { content: "" }
            : (planned.get(path) ?? { content: await readFile(path, "latin1"), mode: (await stat(path)).mode });
        const mark = before.content.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
        const whole =
          action === "Add"
            ? hunks.map((hunk) => ({ ...hunk, lines: hunk.lines.map(({ text }) => ({ mark: "+", text })) }))
            : hunks;
        planned.set(path, null);
        if (action === "Delete") continue;
        const content = mark + applyHunks(before.content.slice(mark.length), whole, asBytes);
        planned.set(moveTo ? await checkWritable(moveTo, context) : path, { ...before, content });
      } catch (cause) {
        throw new Error(`Nothing was changed. In ${written}: ${messageOf(cause)}`, { cause });
      }
    }
    // Writes come first, so that a move which fails has not deleted its source.
    for (const [path, file] of planned) {
      if (!file) continue;
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, file.content, { encoding: "latin1", mode: file.mode });
    }
    for (const [path, file] of planned) if (!file) await rm(path, { force: true });
    const listed = [...planned].map(([path, file]) => `${file ? "Wrote" : "Deleted"} ${shownPath(context.cwd, path)}`);
    return { output: listed.join("\n"), filesWritten: [...planned.keys()].map((path) => shownPath(context.cwd, path)) };
  },
});
