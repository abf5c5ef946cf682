import { type McpServer, messageOf, VERSION } from "@fabro/protocol";
import { untilAborted, withChildController } from "@fabro/system";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import { plainSchemaOf } from "./tool-schema.ts";

/** The SDK's own schema refuses the whole list if one tool's is unusual. */
const ToolPage = z.object({
  tools: z.array(
    z.object({ name: z.string(), description: z.string().nullish(), inputSchema: z.unknown().optional() }),
  ),
  nextCursor: z.string().nullish(),
});

export interface ListedTool {
  name: string;
  description: string;
  inputSchema: Record<string, unknown>;
}

interface Watchers {
  onToolsChanged(): void;
  warn(message: string): void;
}

/** The connection to one MCP server. It keeps its list of tools current, and outlasts the server's sessions. */
export class ServerLink {
  readonly server: McpServer;
  /** Sorted, so that the cacheable prefix of a request is the same after a relaunch. */
  tools: ListedTool[] = [];
  readonly #watchers: Watchers;
  readonly #clients: Client[] = [];
  readonly #leftOut = new Set<string>();
  #newTransport: (() => Transport) | undefined;
  #client: Promise<Client> = new Promise(() => {});
  #listing: Promise<void> = Promise.resolve();
  instructions = "";

  constructor(server: McpServer, watchers: Watchers) {
    this.server = server;
    this.#watchers = watchers;
  }

  /** Starts a session, and lists the tools. */
  async open(newTransport: () => Transport, signal: AbortSignal): Promise<void> {
    this.#newTransport = newTransport;
    this.#client = this.#connect(newTransport());
    await untilAborted(this.#client, signal);
  }

  async call(name: string, args: Record<string, unknown> | undefined, signal: AbortSignal): Promise<CallToolResult> {
    // The SDK never removes its abort listener, and would cancel a finished call when the signal aborts later.
    const send = (client: Client): Promise<CallToolResult> =>
      withChildController([signal], (call) =>
        client.request({ method: "tools/call", params: { name, arguments: args } }, CallToolResultSchema, {
          signal: call.signal,
          timeout: this.server.tool_timeout_ms,
        }),
      );
    const used = this.#client;
    const result = await untilAborted(used, signal)
      .then(send)
      .catch(async (error: unknown) => {
        // The server has forgotten the session, and so did not run the call.
        if (!(error instanceof StreamableHTTPError && error.code === 404 && this.#newTransport)) throw error;
        if (this.#client === used) this.#client = this.#connect(this.#newTransport()).catch(() => used);
        return send(await untilAborted(this.#client, signal));
      });
    // A call may unlock tools, which the model then expects in its next request.
    await untilAborted(this.#listing, signal).catch(() => {});
    return result;
  }

  close(): Promise<unknown> {
    return Promise.allSettled(this.#clients.map((client) => client.close()));
  }

  async #connect(transport: Transport): Promise<Client> {
    const client = new Client({ name: "fabro", version: VERSION });
    this.#clients.push(client);
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      // If that fails, the tools that are known stay.
      this.#listing = this.#listing.then(() => this.#list(client)).catch(() => {});
    });
    await client.connect(transport, { timeout: this.server.startup_timeout_ms * 2 });
    this.instructions = client.getInstructions()?.trim() ?? "";
    if (client.getServerCapabilities()?.tools) await this.#list(client);
    return client;
  }

  async #list(client: Client): Promise<void> {
    const listed: z.infer<typeof ToolPage>["tools"] = [];
    let cursor: string | undefined;
    do {
      const options = { timeout: this.server.startup_timeout_ms * 2 };
      const page = await client.request({ method: "tools/list", params: { cursor } }, ToolPage, options);
      listed.push(...page.tools);
      cursor = page.nextCursor ?? undefined;
    } while (cursor);
    this.tools = listed
      .toSorted((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap(({ name, description, inputSchema }) => {
        try {
          return { name, description: description ?? "", inputSchema: plainSchemaOf(inputSchema) };
        } catch (error) {
          if (!this.#leftOut.has(name))
            this.#watchers.warn(
              `The tool ${name} of the MCP server ${this.server.name} is left out: ${messageOf(error)}.`,
            );
          this.#leftOut.add(name);
          return [];
        }
      });
    this.#watchers.onToolsChanged();
  }
}
