// dist/file-tool.mjs: makes one call of a file tool, from stdin, inside a sandbox.
import { json } from "node:stream/consumers";
import { messageOf } from "@fabro/protocol/errors";
import { SecretMasks } from "@fabro/protocol/secret-masks";
import { FILE_TOOLS } from "../tools/file-tools.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { FileToolCall } from "./file-tools.ts";

const { name, args, home, fileHashes, maxOutputBytes, secrets } = (await json(process.stdin)) as FileToolCall;
const context = {
  cwd: process.cwd(),
  signal: new AbortController().signal,
  redactor: new SecretMasks(secrets),
  home,
  fileHashes: new Map(fileHashes),
  maxOutputBytes,
};
const outcome = await FILE_TOOLS.find((tool) => tool.name === name)
  ?.run(args, context as Partial<ToolContext> as ToolContext)
  .catch((error: unknown) => ({ output: messageOf(error), isError: true }));
process.stdout.write(JSON.stringify(outcome));
