// dist/file-tool.mjs: makes one call of a file tool, from stdin, inside a sandbox.
import { json } from "node:stream/consumers";
import { messageOf, SecretMasks } from "@fabro/protocol";
import { FILE_TOOLS } from "./file-tools.ts";
import type { FileToolCall } from "./sandboxed-file-tools.ts";
import type { ToolContext } from "./tool.ts";

const { name, args, fileHashes, secrets, ...rest } = (await json(process.stdin)) as FileToolCall;
const context = {
  cwd: process.cwd(),
  signal: new AbortController().signal,
  redactor: new SecretMasks(secrets),
  fileHashes: new Map(fileHashes),
  ...rest,
};
const outcome = await FILE_TOOLS.find((tool) => tool.name === name)
  ?.run(args, context as Partial<ToolContext> as ToolContext)
  .catch((error: unknown) => ({ output: messageOf(error), isError: true }));
process.stdout.write(JSON.stringify(outcome));
