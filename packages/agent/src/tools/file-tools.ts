import { applyPatchTool } from "./apply-patch.ts";
import { listDirTool, readManyFilesTool } from "./browse.ts";
import { readFileTool } from "./read-file.ts";
import { globTool, grepTool } from "./search.ts";
import type { Tool } from "./tool.ts";
import { editFileTool, writeFileTool } from "./write-files.ts";

export const FILE_TOOLS: readonly Tool[] = [
  readFileTool,
  writeFileTool,
  editFileTool,
  applyPatchTool,
  grepTool,
  globTool,
  readManyFilesTool,
  listDirTool,
];
