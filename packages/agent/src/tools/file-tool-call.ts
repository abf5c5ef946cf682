// What the worker and dist/file-tool.mjs send each other, one JSON object a line.
import { fileURLToPath } from "node:url";
import type { Environment, Secret } from "@fabro/protocol";
import { findRipgrep } from "./search-programs.ts";
import type { Tool, ToolContext, ToolEnvironment } from "./tool.ts";

export const WRITE_TIMEOUT_MS = 60_000;

export interface FileToolCall extends Pick<ToolEnvironment, "cwd" | "denyRules" | "checkout"> {
  name: string;
  args: unknown;
  home: string | undefined;
  fileHashes: [string, string][];
  maxOutputBytes: number | undefined;
  /** Needed to redact output before it is cut, and to edit a file that holds one. */
  secrets: Secret[];
}

/** `programs` holds the path of ripgrep, if there is one, under the variable that tells the script. */
export async function fileToolPrograms(): Promise<{ script: string; programs: Environment }> {
  const ripgrep = await findRipgrep();
  return {
    script: fileURLToPath(new URL("file-tool.mjs", import.meta.url)),
    programs: ripgrep ? { FABRO_RIPGREP: ripgrep } : {},
  };
}

export function callOf({ name }: Tool, args: unknown, context: ToolContext, secrets: Secret[]): FileToolCall {
  const { cwd, home, fileHashes, maxOutputBytes, denyRules, checkout } = context;
  return { name, args, cwd, home, fileHashes: [...fileHashes], maxOutputBytes, denyRules, checkout, secrets };
}

/** Without `call`, it cancels the call with that id. The reply is `{ id, outcome }`. */
export interface FileToolRequest {
  id: number;
  call?: FileToolCall;
}
