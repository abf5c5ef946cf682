import { applyPatchTool } from "./apply-patch.ts";
import { listDirTool, readManyFilesTool } from "./browse.ts";
import { readFileTool } from "./read-file.ts";
import { globTool, grepTool } from "./search.ts";
import { shellTool } from "./shell.ts";
import type { Tool } from "./tool.ts";
import { webFetchTool } from "./web-fetch.ts";
import { editFileTool, writeFileTool } from "./write-files.ts";

export const CODING_TOOLS: readonly Tool[] = [
  shellTool,
  readFileTool,
  writeFileTool,
  editFileTool,
  applyPatchTool,
  grepTool,
  globTool,
  readManyFilesTool,
  listDirTool,
  webFetchTool,
];
