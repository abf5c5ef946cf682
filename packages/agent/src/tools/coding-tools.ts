import { FILE_TOOLS } from "./file-tools.ts";
import { withPathGuard } from "./path-guard.ts";
import { inSandbox } from "./sandboxed-file-tools.ts";
import { shellTool } from "./shell.ts";
import type { Tool, ToolEnvironment } from "./tool.ts";
import { webFetchTool } from "./web-fetch.ts";

export function codingTools({ sandbox }: Pick<ToolEnvironment, "sandbox">): Tool[] {
  return [shellTool, ...FILE_TOOLS, webFetchTool].map((tool) => withPathGuard(inSandbox(tool, sandbox)));
}
