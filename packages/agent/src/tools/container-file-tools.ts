// In a container, one process makes all the calls of file tools. The run can reach that process, so it is not trusted.
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { excerpt, type Secret } from "@fabro/protocol";
import type { Container, HeldShell } from "@fabro/sandbox";
import { type Deferred, deferred, splitLines, untilAborted, withTimeLimit } from "@fabro/system";
import * as z from "zod";
import { readText } from "../files/read-text.ts";
import {
  callOf,
  type FileToolCall,
  type FileToolRequest,
  fileToolPrograms,
  WRITE_TIMEOUT_MS,
} from "./file-tool-call.ts";
import { pathsOfCall, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

const MAX_SCANNED_BYTES = 16 * 1024 * 1024;
/** A reply may hold an image file in Base64. */
const MAX_REPLY_BYTES = 128 * 1024 * 1024;

const Texts = z.array(z.string()).optional();
const Reply = z.object({
  id: z.number(),
  outcome: z.object({
    output: z.string(),
    isError: z.boolean().optional(),
    images: z.array(z.object({ name: z.string(), base64: z.string() })).optional(),
    warning: z.string().optional(),
    filesRead: Texts,
    filesWritten: Texts,
    fileHashes: z.record(z.string(), z.string()).optional(),
  }),
});

class FileToolServer {
  isOpen = true;
  readonly #shell: HeldShell;
  readonly #waiting = new Map<number, Deferred<ToolOutcome>>();
  #lastId = 0;

  constructor(shell: HeldShell) {
    this.#shell = shell;
    let stderr = "";
    shell.stderr.on("data", (data) => (stderr = (stderr + data).slice(-2000)));
    const onOverlong = (): void => this.#fail("its reply is too long");
    shell.stdout.on(
      "data",
      splitLines((line) => this.#receive(line), { maxLineBytes: MAX_REPLY_BYTES, onOverlong }).push,
    );
    void shell.exited.then(() => this.#fail(excerpt(stderr, 500) || "its process was ended"));
  }

  async call(call: FileToolCall, signal: AbortSignal): Promise<ToolOutcome> {
    const [id, reply] = [++this.#lastId, deferred<ToolOutcome>()];
    this.#waiting.set(id, reply);
    this.#send({ id, call });
    try {
      return await untilAborted(reply.promise, signal);
    } finally {
      this.#waiting.delete(id);
      if (signal.aborted) this.#send({ id });
    }
  }

  #send(request: FileToolRequest): void {
    this.#shell.stdin?.write(`${JSON.stringify(request)}\n`);
  }

  #receive(line: string): void {
    try {
      const { id, outcome } = Reply.parse(JSON.parse(line));
      this.#waiting.get(id)?.resolve(outcome);
    } catch {
      this.#fail("its reply cannot be read");
    }
  }

  #fail(cause: string): void {
    this.isOpen = false;
    for (const { reject } of this.#waiting.values())
      reject(new Error(`The tool could not run in the container: ${cause}`));
    void this.#shell.kill();
  }
}

const servers = new WeakMap<Container, Promise<FileToolServer>>();

function serverIn(container: Container): Promise<FileToolServer> {
  const start = async (): Promise<FileToolServer> => {
    const { script, programs } = await fileToolPrograms();
    return new FileToolServer(await container.startNode(script, programs));
  };
  const server = servers.get(container)?.then((known) => (known.isOpen ? known : start()), start) ?? start();
  servers.set(container, server);
  return server;
}

/** A secret goes in only if a file of this call holds it already. The others keep their places, which number the masks. */
function secretsFor(tool: Tool, args: unknown, { cwd, redactor, sandbox }: ToolContext): Secret[] {
  const texts = pathsOfCall(tool, args).map((path) => readText(resolve(cwd, path), MAX_SCANNED_BYTES, sandbox));
  const isInside = ({ value, prefixes = [""] }: Secret): boolean =>
    prefixes.some((prefix) => texts.some((text) => text?.includes(prefix + value)));
  return redactor.secrets.map((secret) =>
    secret.isPublic || isInside(secret)
      ? { ...secret, encodes: undefined }
      : { name: secret.name, value: randomUUID() },
  );
}

export async function runInContainer(
  container: Container,
  tool: Tool,
  args: unknown,
  context: ToolContext,
): Promise<ToolOutcome> {
  const server = await untilAborted(serverIn(container), context.signal);
  const call = callOf(tool, args, context, secretsFor(tool, args, context));
  // A write that is stopped halfway could neither finish nor undo itself.
  return tool.effect === "write"
    ? withTimeLimit(WRITE_TIMEOUT_MS, new AbortController().signal, (limited) => server.call(call, limited))
    : server.call(call, context.signal);
}
