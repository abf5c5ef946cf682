import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { keepHeadAndTail, messageOf } from "@fabro/protocol";
import * as z from "zod";
import { readFileTool } from "./read-file.ts";
import { defineTool, numeric, type Tool, type ToolOutcome } from "./tool.ts";

const MAX_ENTRIES = 500;
const isGemini = (vendor: string | undefined): boolean => vendor === "gemini";

export const readManyFilesTool: Tool = defineTool({
  name: "read_many_files",
  description: "Read several files at once, each as read_file would.",
  parameters: z.object({ paths: z.array(z.string().min(1)).min(1).max(50) }),
  effect: "read",
  isOfferedTo: isGemini,
  paths: ({ paths }) => paths,
  async run({ paths }, context) {
    const maxOutputBytes = Math.max(256, Math.floor((context.maxOutputBytes ?? 100_000) / paths.length));
    const read = (file_path: string): Promise<ToolOutcome> =>
      readFileTool
        .run({ file_path }, { ...context, maxOutputBytes })
        .catch((error: unknown) => ({ output: messageOf(error) }));
    const files = await Promise.all(paths.map(read));
    return {
      output: files.map(({ output }, index) => `=== ${paths[index]} ===\n${output}`).join("\n"),
      images: files.flatMap(({ images = [] }) => images),
      filesRead: files.flatMap(({ filesRead = [] }) => filesRead),
      fileHashes: Object.fromEntries(files.flatMap(({ fileHashes = {} }) => Object.entries(fileHashes))),
    };
  },
});

export const listDirTool: Tool = defineTool({
  name: "list_dir",
  description: "List a directory. Directories end in a slash.",
  parameters: z.object({
    path: z.string().min(1),
    depth: numeric(z.int().positive()).optional().describe("How many levels. Default 1."),
  }),
  effect: "read",
  isOfferedTo: isGemini,
  paths: ({ path }) => [path],
  async run({ path, depth = 1 }, { cwd, maxOutputBytes = 20_000 }) {
    const entries: string[] = [];
    const visit = async (directory: string, levels: number): Promise<void> => {
      for (const entry of await readdir(join(resolve(cwd, path), directory), { withFileTypes: true })) {
        if (entries.length > MAX_ENTRIES) return;
        const name = directory + entry.name + (entry.isDirectory() ? "/" : "");
        entries.push(name);
        if (entry.isDirectory() && levels > 1 && entry.name !== ".git" && entry.name !== "node_modules")
          await visit(name, levels - 1);
      }
    };
    await visit("", depth);
    const more = entries.length > MAX_ENTRIES ? "\n[There are more.]" : "";
    return { output: keepHeadAndTail(entries.sort().join("\n"), maxOutputBytes) + more || "The directory is empty." };
  },
});
