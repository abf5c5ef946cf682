import { inSandbox } from "../sandbox/file-tools.ts";
import { FILE_TOOLS } from "./file-tools.ts";
import { withPathGuard } from "./path-guard.ts";
import { shellTool } from "./shell.ts";
import type { Tool, Workplace } from "./tool.ts";
import { webFetchTool } from "./web-fetch.ts";

export function codingTools({ sandbox }: Pick<Workplace, "sandbox">): Tool[] {
  return [shellTool, ...FILE_TOOLS, webFetchTool].map((tool) =>
    withPathGuard(sandbox ? inSandbox(tool, sandbox) : tool),
  );
}
