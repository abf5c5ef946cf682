// dist/file-tool.mjs: makes the calls of file tools that come on stdin, inside a sandbox.
import { messageOf, SecretMasks } from "@fabro/protocol";
import { onLines } from "@fabro/system";
import type { FileToolCall, FileToolRequest } from "./file-tool-call.ts";
import { FILE_TOOLS } from "./file-tools.ts";
import type { ToolContext } from "./tool.ts";

const running = new Map<number, AbortController>();

async function answer(id: number, { name, args, fileHashes, secrets, ...rest }: FileToolCall): Promise<void> {
  const controller = new AbortController();
  running.set(id, controller);
  const context = {
    signal: controller.signal,
    redactor: new SecretMasks(secrets),
    fileHashes: new Map(fileHashes),
    ...rest,
  };
  const outcome = await FILE_TOOLS.find((tool) => tool.name === name)
    ?.run(args, context as Partial<ToolContext> as ToolContext)
    .catch((error: unknown) => ({ output: messageOf(error), isError: true }));
  running.delete(id);
  process.stdout.write(`${JSON.stringify({ id, outcome })}\n`);
}

onLines(process.stdin, (line) => {
  const { id, call }: FileToolRequest = JSON.parse(line);
  if (call) void answer(id, call);
  else running.get(id)?.abort();
});
