import { isAbsolute, relative, resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import type { ToolDefinition } from "@fabro/models/client";
import type { DenyRule, Permissions, PlanItem, ProcessId, Redactor } from "@fabro/protocol";
import type { Sandbox, StageProcesses } from "@fabro/sandbox";
import { realPathOf } from "@fabro/system";
import * as z from "zod";

/** Where a stage's tools work. */
export interface ToolEnvironment {
  cwd: string;
  /** What `~` stands for: the run's HOME, which need not be this process's. */
  home: string | undefined;
  processes: StageProcesses;
  sandbox: Sandbox;
  redactor: Redactor;
  /** With the run's proxy and certificates. */
  fetch: typeof fetch;
  /** Replaces each tool's own limit on what the model is shown. */
  maxOutputBytes?: number;
  /** Where the whole of a long output is kept. A sandbox can read it. */
  outputDirectory?: string;
  denyRules?: readonly DenyRule[];
  /** The root of the user's checkout, which file tools stay out of, and the root of the run's copy of it. */
  checkout?: { root: string; workspace: string; runDirectory: string };
  /** Resolves once these absolute paths, or all if none is given, are no longer being copied into the workspace. */
  copied?: (paths?: readonly string[]) => Promise<void>;
  /** The pipes of the MCP server that has fabro's own tools. The supervisor runs it, outside any sandbox. */
  openRunTools?: () => { stdin: Writable; stdout: Readable };
}

export interface ToolContext extends ToolEnvironment {
  signal: AbortSignal;
  callId?: string;
  /** The hash of each file as this conversation last read or wrote it, keyed by `hashKeyOf`. */
  fileHashes: ReadonlyMap<string, string>;
  /** Journals the call's start and its process. Only a `process` tool calls it, before letting that process run. */
  announce(process: ProcessId): Promise<void>;
  onOutput(text: string): void;
}

export interface ToolOutcome {
  /** What the model is shown, already within the tool's limits. */
  output: string;
  isError?: boolean;
  /** Image files in Base64, as the tool found them. The loop shrinks and stores them. */
  images?: { name: string; base64: string }[];
  /** For the user. */
  warning?: string;
  plan?: PlanItem[];
  filesRead?: string[];
  filesWritten?: string[];
  /** What this call adds to the context's `fileHashes`. */
  fileHashes?: Record<string, string>;
}

export interface Tool<Arguments = unknown> {
  name: string;
  description: string;
  parameters: z.ZodType<Arguments>;
  /** The JSON Schema to send the model. By default it is derived from `parameters`. */
  inputSchema?: Record<string, unknown>;
  /** `remote` reaches outside the workspace, and `agents` only talks to sub-agents or the operator. */
  effect: "read" | "write" | "process" | "remote" | "agents";
  /** It runs before the reply's other calls, since the worker may exit meanwhile. It must be safe to repeat. */
  waitsForPerson?: boolean;
  /** Each vendor's models are given the tools that they were trained on. */
  isOfferedTo?(vendor: string | undefined): boolean;
  /** The files and directories that a call of a file tool touches, as the model named them. */
  paths?(args: Arguments): string[];
  /** Whatever it throws becomes an error result for the model. */
  run(args: Arguments, context: ToolContext): Promise<ToolOutcome>;
}

export function defineTool<Arguments>(tool: Tool<Arguments>): Tool {
  return tool;
}

/** Bad arguments, such as a malformed patch, name no file. */
export function pathsOfCall(tool: Tool | undefined, args: unknown): string[] {
  try {
    return tool?.paths?.(tool.parameters.parse(args)) ?? [];
  } catch {
    return [];
  }
}

/** A number that a model may also write as text, such as "1". */
export const numeric = <Schema extends z.ZodNumber>(schema: Schema): z.ZodType<number> =>
  z.preprocess(
    (value) => (typeof value === "string" && /^\s*-?[\d.]+\s*$/.test(value) ? Number(value) : value),
    schema,
  );

export function isAllowedAt(level: Permissions | undefined, { effect }: Pick<Tool, "effect">): boolean {
  if (level === "read-only") return effect === "read" || effect === "agents";
  return level !== "read-write" || (effect !== "process" && effect !== "remote");
}

export function mayChangeFiles({ effect }: Pick<Tool, "effect">): boolean {
  return effect !== "read" && effect !== "agents";
}

const definitions = new WeakMap<Tool, ToolDefinition>();

function definitionOf(tool: Tool): ToolDefinition {
  let definition = definitions.get(tool);
  if (!definition) {
    const { $schema: _dialect, ...inputSchema } = tool.inputSchema ?? z.toJSONSchema(tool.parameters, { io: "input" });
    definition = { name: tool.name, description: tool.description, inputSchema };
    definitions.set(tool, definition);
  }
  return definition;
}

export function definitionsFor(tools: readonly Tool[], vendor: string | undefined): ToolDefinition[] {
  return tools.filter((tool) => tool.isOfferedTo?.(vendor) ?? true).map(definitionOf);
}

/** One name for each file: relative inside the working directory, absolute outside it. */
export function shownPath(cwd: string, path: string): string {
  const absolute = resolve(cwd, path);
  const inside = relative(cwd, absolute);
  return inside === ".." || inside.startsWith("../") || isAbsolute(inside) ? absolute : inside;
}

/** A key for a file that is the same through every symlink to it, and in every workspace of the run. */
export function hashKeyOf(cwd: string, realPath: string): string {
  return shownPath(realPathOf(cwd), realPath);
}
