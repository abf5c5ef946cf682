import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { firstBytes, formatDuration } from "@fabro/protocol";
import { readUpTo, TimedOut, withTimeLimit } from "@fabro/system";
import * as z from "zod";
import { denialOf } from "../denials/denials.ts";
import { defineTool, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_TIMEOUT_MS = 60_000;
const MAX_BYTES = 100 * 1024;
const MAX_DOWNLOADED_BYTES = 4 * 1024 * 1024;
const MAX_REDIRECTS = 10;

/** Runs in a thread: converting a large page takes seconds, which would delay an interrupt. */
async function textOfPage(html: string, signal: AbortSignal): Promise<string> {
  const thread = new Worker(new URL("html-thread.mjs", import.meta.url), { workerData: html, execArgv: [] });
  try {
    return (await once(thread, "message", { signal }))[0];
  } finally {
    // The thread may have failed just before an abort, so ignore a late error event.
    void thread.on("error", () => {}).terminate();
  }
}

async function get(address: string, context: ToolContext, signal: AbortSignal, redirects = 0): Promise<ToolOutcome> {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address))
    throw new Error(`"${address}" is not an http or https URL.`);
  const response = await context.fetch(address, {
    signal,
    headers: { "user-agent": "fabro", accept: "text/markdown, text/html, */*" },
  });
  const location = response.status >= 300 && response.status < 400 && response.headers.get("location");
  const type = response.headers.get("content-type") ?? "text/plain";
  if (location || !/text|json|xml|script|yaml|toml/i.test(type)) {
    await response.body?.cancel();
    if (!location) throw new Error(`That is ${type}, not text. Download it with the shell.`);
    if (redirects >= MAX_REDIRECTS) throw new Error(`It redirects more than ${MAX_REDIRECTS} times.`);
    const url = new URL(location, address).href;
    const denial = denialOf({ ...webFetchTool, args: { url }, paths: [] }, context);
    if (denial) throw new Error(`It redirects to ${url}. ${denial}`);
    return get(url, context, signal, redirects + 1);
  }
  const body = await readUpTo(response, MAX_DOWNLOADED_BYTES);
  const text = context.redactor.text(/html/i.test(type) ? await textOfPage(body, signal) : body);
  const shown = firstBytes(text, context.maxOutputBytes ?? MAX_BYTES);
  const lines = [!response.ok && `HTTP ${response.status}`, shown, shown.length < text.length && "[The rest is cut.]"];
  return { output: lines.filter(Boolean).join("\n"), isError: !response.ok };
}

export const webFetchTool: Tool = defineTool({
  name: "web_fetch",
  description: "Get a web page or a text file by its URL. HTML comes as plain text, with its links.",
  parameters: z.object({
    url: z.string().min(1),
    timeout_ms: z.number().positive().optional().describe("Default 30000; at most 60000."),
  }),
  effect: "remote",
  run({ url, timeout_ms = DEFAULT_TIMEOUT_MS }, context) {
    const limitMs = Math.min(timeout_ms, MAX_TIMEOUT_MS);
    return withTimeLimit(limitMs, context.signal, (signal) =>
      get(url, context, signal).catch((error: unknown) =>
        Promise.reject(
          signal.reason instanceof TimedOut ? new Error(`It timed out after ${formatDuration(limitMs)}.`) : error,
        ),
      ),
    );
  },
});
