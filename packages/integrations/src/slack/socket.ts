import { setTimeout as delay } from "node:timers/promises";
import type { Environment } from "@fabro/protocol";
import { proxyFor, untilAborted } from "@fabro/system";
import { SocketModeClient } from "@slack/socket-mode";
import { ProxyAgent } from "undici";
import { clientOptionsFor, describeFailure, NO_LOGGER, retryAfterMs } from "./api.ts";
import { apiUrlIn } from "./setup.ts";

const CONNECT_TIMEOUT_MS = 30_000;
const [FIRST_RETRY_MS, MAX_RETRY_MS] = [250, 60_000];

export interface SocketListener {
  onEnvelope(type: string, payload: unknown): void;
  onConnected(): void;
  onLost(problem: string): void;
}

/** Keeps a Socket Mode connection open. The library's own reconnecting would end the process on a refused token. */
export async function keepConnected(env: Environment, listener: SocketListener): Promise<never> {
  const proxy = proxyFor(new URL(apiUrlIn(env)), env);
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = Math.min(2 * retryMs, MAX_RETRY_MS)) {
    const socket = new SocketModeClient({
      appToken: env.FABRO_SLACK_APP_TOKEN ?? "",
      autoReconnectEnabled: false,
      logger: NO_LOGGER,
      clientOptions: clientOptionsFor(env),
      dispatcher: proxy ? new ProxyAgent(proxy) : undefined,
    });
    socket.on("slack_event", ({ ack, type, body }) => {
      // What is acknowledged and then lost in a crash is fetched again from its thread.
      void ack().catch(() => {});
      listener.onEnvelope(type, body);
    });
    const closed = new Promise((resolve) => socket.once("disconnected", resolve));
    // A reply may follow Slack's greeting in the same packet, and must wait behind those that were missed.
    socket.once("connected", () => listener.onConnected());
    try {
      await untilAborted(socket.start(), AbortSignal.timeout(CONNECT_TIMEOUT_MS));
      await closed;
      retryMs = FIRST_RETRY_MS;
      listener.onLost("the connection closed");
    } catch (error) {
      void socket.disconnect().catch(() => {});
      listener.onLost(describeFailure(error));
      retryMs = retryAfterMs(error) ?? retryMs;
    }
    await delay(retryMs);
  }
}
