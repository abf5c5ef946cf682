import { formatDuration } from "@fabro/protocol";
import { type ShellEnding, WatchedOutput } from "@fabro/sandbox";
import * as z from "zod";
import { searchFilterFor } from "../denials/search-output.ts";
import { LongOutput } from "./long-output.ts";
import { defineTool, numeric, type Tool } from "./tool.ts";
import { masksWrittenBy } from "./written-masks.ts";

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 3_600_000;
const MAX_BYTES = 30_000;

function describe(ending: ShellEnding, timeoutMs: number): string {
  switch (ending.termination) {
    case "exited":
      return `Exit code: ${ending.exitCode}`;
    case "timed_out":
      return `The command timed out after ${formatDuration(timeoutMs)} and was killed. Pass a larger timeout_ms, or run it in the background.`;
    case "cancelled":
      return "The command was interrupted and killed before it finished.";
  }
}

export const shellTool: Tool = defineTool({
  name: "shell",
  description:
    "Run a bash command in the working directory, and get its exit code and output (stdout and stderr together). " +
    "Each call is a new shell: cd and variables do not carry over. There is no stdin, pager or editor. " +
    "`command &` returns at once and keeps running until this stage ends; redirect its output to a file to read it later. " +
    "Long output is cut in the middle, and saved whole in a file.",
  parameters: z.object({
    command: z.string().min(1),
    timeout_ms: numeric(z.number().positive()).optional().describe("Default 120000; at most 3600000."),
    description: z.string().optional().describe("A few words on what this is for, shown to the operator."),
  }),
  effect: "process",
  async run({ command, timeout_ms }, context) {
    const { processes, signal, announce, onOutput, maxOutputBytes } = context;
    const began = Date.now();
    const timeoutMs = Math.min(timeout_ms ?? DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
    const output = new LongOutput(maxOutputBytes ?? MAX_BYTES, context.outputDirectory);
    const watched = new WatchedOutput(onOutput);
    const filter = searchFilterFor(command, context);
    const add = (text: string): undefined => {
      output.add(text);
      watched.add(text);
    };
    const ending = await processes.run({
      script: command,
      signal,
      timeoutMs,
      announce,
      onOutput: (stream, text) => add(filter && stream === "stdout" ? filter.push(text) : text),
    });
    add(filter?.flush() ?? "");
    watched.flush();
    const shown = output.finish();
    const masks = await masksWrittenBy(command, began, context);
    return {
      output: [describe(ending, timeoutMs), shown, masks && `[${masks.note}]`].filter(Boolean).join("\n"),
      warning: masks?.warning,
      isError: ending.termination !== "exited" || ending.exitCode !== 0,
    };
  },
});
