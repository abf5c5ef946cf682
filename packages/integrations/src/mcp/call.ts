import type { Client } from "@fabro/client";
import { codeOf, excerpt, FabroError, type RunSummary } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import type { Server } from "@modelcontextprotocol/sdk/server/index.js";
import type { ToolAnnotations } from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import type { McpHost } from "./host.ts";

/** MCP clients give a call about a minute. */
export const MAX_WAIT_SECONDS = 50;
export const MAX_RESULT_CHARACTERS = 20_000;

export const RunId = z.string().trim().min(1).describe("A run's id, the start of it, or its name.");

/** What lasts from one call to the next. */
export interface Memory {
  /** The runs that were asked for and may not exist yet. A failure stays, to be reported. */
  preparing: Map<string, Promise<unknown>>;
  /** By run, what it was waiting for when a wait last said so. */
  reported: Map<string, string>;
}

/** One call of a tool. */
export interface Call {
  host: McpHost;
  server: Server;
  memory: Memory;
  /** Its requests are recorded as the agent's. */
  client: Client;
  /** Aborts if the MCP client cancels the call. */
  cancelled: AbortSignal;
  /** Aborts shortly before the MCP client would give up. */
  timeUp: AbortSignal;
}

export interface Tool<Arguments = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Arguments>;
  annotations: ToolAnnotations;
  /** An object is sent as JSON. */
  run(args: Arguments, call: Call): Promise<object | string>;
}

export const defineTool = <Arguments>(tool: Tool<Arguments>): Tool => tool;

/** A run's own agent sees only the runs that it started. */
export function isVisible({ parent }: RunSummary, { ownRun, earlierRunIds = [] }: McpHost): boolean {
  return !ownRun || (parent?.depth !== undefined && [ownRun.run_id, ...earlierRunIds].includes(parent.run_id));
}

export async function findRun(selector: string, call: Call, changing = false): Promise<RunSummary> {
  const { client, host, memory, timeUp } = call;
  await untilAborted(Promise.resolve(memory.preparing.get(selector)), timeUp).catch((error: unknown) => {
    throw error === timeUp.reason ? new FabroError("timed_out", `Run ${selector} is still being prepared.`) : error;
  });
  if (!host.ownRun) return client.resolve({ selector, changing, directory: process.cwd(), only_here: changing });
  const own = (await client.runs()).filter((run) => isVisible(run, host));
  const fitting = own.filter(({ run_id, name }) => name === selector || run_id.startsWith(selector.toUpperCase()));
  if (fitting[0] && fitting.length === 1) return fitting[0];
  const cause = fitting.length === 0 ? "is none of the runs that you started" : "fits several runs";
  throw new FabroError("run_not_found", `"${excerpt(selector, 80)}" ${cause}. List them with fabro_run_search.`);
}

/** For work that goes on without the call, and must not be asked for twice. */
export function inTime<Result>(work: Promise<Result>, { timeUp }: Call): Promise<Result | string> {
  return untilAborted(work, timeUp).catch((error: unknown) =>
    error === timeUp.reason ? "This is still under way. Do not repeat it. Check on it later." : Promise.reject(error),
  );
}

export const isTimeUp = (error: unknown): boolean => codeOf(error) === "timed_out";
