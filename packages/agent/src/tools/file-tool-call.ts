// What the worker and dist/file-tool.mjs send each other, one JSON object a line.
import { fileURLToPath } from "node:url";
import type { Secret } from "@fabro/protocol";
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

export async function fileToolPrograms(): Promise<{ script: string; rgPath: string }> {
  const { rgPath } = await import("@vscode/ripgrep");
  return { script: fileURLToPath(new URL("file-tool.mjs", import.meta.url)), rgPath };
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
