import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { firstBytes, keepHeadAndTail } from "@fabro/protocol";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import { defineTool, type Tool, type ToolOutcome } from "../tools/tool.ts";
import { RUN_TOOLS } from "./run-tools.ts";
import type { ServerLink } from "./server-link.ts";

const MAX_BYTES = 50_000;
const MAX_INSTRUCTION_BYTES = 8192;
/** The strictest provider's limit. */
const MAX_NAME_LENGTH = 64;

function nameOf(server: string, tool: string, taken: ReadonlySet<string>): string {
  const name = `mcp__${server}__${tool}`.replace(/\W/g, "_");
  if (name.length <= MAX_NAME_LENGTH && !taken.has(name)) return name;
  return `${name.slice(0, MAX_NAME_LENGTH - 9)}_${createHash("sha256").update(`${server} ${tool}`).digest("hex").slice(0, 8)}`;
}

type Block = CallToolResult["content"][number];

function base64OfImage(block: Block): string | undefined {
  if (block.type === "image") return block.data;
  const resource = block.type === "resource" ? block.resource : undefined;
  return resource && "blob" in resource && resource.mimeType?.startsWith("image/") ? resource.blob : undefined;
}

function imagesOf({ content }: CallToolResult): ToolOutcome["images"] {
  return content
    .flatMap((block) => base64OfImage(block) ?? [])
    .map((base64, at) => ({ name: `image ${at + 1}`, base64 }));
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function textOf({ content, structuredContent }: CallToolResult): string {
  const texts = content.flatMap((block) => {
    if (base64OfImage(block) !== undefined) return [];
    if (block.type === "text") return block.text;
    if (block.type === "resource") return "text" in block.resource ? block.resource.text : `[${block.resource.uri}]`;
    return block.type === "resource_link" ? `[${block.uri}]` : `[${block.mimeType}, not shown]`;
  });
  // Servers often repeat the structured result as text, but some send only a summary there.
  const isRepeated = texts.some((text) => isDeepStrictEqual(parsed(text), structuredContent));
  return [...texts, ...(structuredContent && !isRepeated ? [JSON.stringify(structuredContent)] : [])].join("\n");
}

/** The tools of all the servers, each under a name of its own. */
export function mcpTools(links: readonly ServerLink[]): Tool[] {
  const taken = new Set<string>();
  return links.flatMap((link) =>
    link.tools.map(({ name, description, inputSchema }) => {
      const ours = link.server === RUN_TOOLS ? name : nameOf(link.server.name, name, taken);
      taken.add(ours);
      return defineTool({
        name: ours,
        description,
        parameters: z.record(z.string(), z.unknown()),
        inputSchema,
        effect: "remote",
        async run(args, { signal, redactor, maxOutputBytes = MAX_BYTES }) {
          const result = await link.call(name, args, signal);
          const output = keepHeadAndTail(redactor.text(textOf(result)), maxOutputBytes);
          return { output, isError: result.isError, images: imagesOf(result) };
        },
      });
    }),
  );
}

/** For the system prompt. */
export function describeServers(links: readonly ServerLink[]): string {
  return links
    .filter(({ instructions }) => instructions)
    .map(
      ({ server, instructions }) =>
        `# The MCP server ${server.name}\n${firstBytes(instructions, MAX_INSTRUCTION_BYTES)}`,
    )
    .join("\n\n");
}
