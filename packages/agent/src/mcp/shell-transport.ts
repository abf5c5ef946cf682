import type { HeldShell } from "@fabro/sandbox";
import { onLines } from "@fabro/system";
import { deserializeMessage, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";

/** The SDK's stdio transport would spawn the server itself, unjournaled and outside the stage's process groups. */
export function shellTransport({ stdin, stdout }: Pick<HeldShell, "stdin" | "stdout">): Transport {
  const transport: Transport = {
    async start() {
      onLines(stdout, (line) => {
        try {
          transport.onmessage?.(deserializeMessage(line));
        } catch {
          // Servers print banners and logs here too.
        }
      });
      stdout.on("error", () => {}).on("close", () => transport.onclose?.());
    },
    send: async (message) => void stdin?.write(serializeMessage(message)),
    close: async () => void stdin?.end(),
  };
  return transport;
}
