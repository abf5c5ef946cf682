import { createHash } from "node:crypto";
import { keepHeadAndTail, type McpServer } from "@fabro/protocol";
import { withChildController } from "@fabro/system";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolResult, Tool as Listed } from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import { defineTool, type Tool, type ToolOutcome } from "../tools/tool.ts";

const MAX_BYTES = 50_000;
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

function textOf({ content, structuredContent }: CallToolResult): string {
  const texts = content.flatMap((block) => {
    if (base64OfImage(block) !== undefined) return [];
    if (block.type === "text") return block.text;
    if (block.type === "resource") return "text" in block.resource ? block.resource.text : `[${block.resource.uri}]`;
    return block.type === "resource_link" ? `[${block.uri}]` : `[${block.mimeType}, not shown]`;
  });
  return texts.join("\n") || (structuredContent ? JSON.stringify(structuredContent) : "");
}

/** Adds the names of the returned tools to `taken`. */
export function mcpTools(client: Client, server: McpServer, listed: readonly Listed[], taken: Set<string>): Tool[] {
  // Sorted, so that the cacheable prefix of a request is the same after a relaunch.
  return listed
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .map(({ name, description = "", inputSchema }) => {
      const ours = nameOf(server.name, name, taken);
      taken.add(ours);
      return defineTool({
        name: ours,
        description,
        parameters: z.record(z.string(), z.unknown()),
        inputSchema: { properties: {}, ...inputSchema },
        effect: "remote",
        // The SDK never removes its abort listener, and would cancel a finished call when the signal aborts later.
        run: (args, { signal, redactor, maxOutputBytes = MAX_BYTES }) =>
          withChildController([signal], async (call) => {
            const options = { signal: call.signal, timeout: server.tool_timeout_ms };
            const result = (await client.callTool({ name, arguments: args }, undefined, options)) as CallToolResult;
            const output = keepHeadAndTail(redactor.text(textOf(result)), maxOutputBytes);
            return { output, isError: result.isError, images: imagesOf(result) };
          }),
      });
    });
}
