import { isAbsolute, relative, resolve } from "node:path";
import type { Redactor } from "@fabro/protocol/secrets";
import type { ProcessId } from "@fabro/protocol/shapes";
import type * as z from "zod";
import type { StageProcesses } from "../processes/stage-processes.ts";

/** Where a stage's tools work. */
export interface Workplace {
  cwd: string;
  /** What `~` stands for: the run's HOME, which need not be this process's. */
  home: string | undefined;
  processes: StageProcesses;
  redactor: Redactor;
}

export interface ToolContext extends Workplace {
  signal: AbortSignal;
  /** Files this conversation has read, searched or written, in the form `shownPath` gives. */
  filesSeen: ReadonlySet<string>;
  /** Journals the call with its process. Only a tool with the effect `process` calls it, before that process may run. */
  announce(process: ProcessId): Promise<void>;
  onOutput(text: string): void;
}

export interface ToolOutcome {
  /** What the model is shown, already within the tool's limits. */
  output: string;
  isError?: boolean;
  filesRead?: string[];
  fileWritten?: string;
}

export interface Tool<Arguments = unknown> {
  name: string;
  description: string;
  parameters: z.ZodType<Arguments>;
  effect: "read" | "write" | "process";
  /** Whatever it throws becomes an error result for the model. */
  run(args: Arguments, context: ToolContext): Promise<ToolOutcome>;
}

export function defineTool<Arguments>(tool: Tool<Arguments>): Tool {
  return tool;
}

export function absolutePath(cwd: string, path: string): string {
  return resolve(cwd, path);
}

/** One name for each file: relative inside the working directory, absolute outside it. */
export function shownPath(cwd: string, path: string): string {
  const absolute = absolutePath(cwd, path);
  const inside = relative(cwd, absolute);
  return inside === ".." || inside.startsWith("../") || isAbsolute(inside) ? absolute : inside;
}
