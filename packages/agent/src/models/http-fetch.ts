import { readFileSync } from "node:fs";
import { Agent, type IncomingMessage, type RequestOptions, request } from "node:http";
import { Readable } from "node:stream";
import type { Environment } from "@fabro/protocol/secrets";

/** Providers send pings while a model thinks, so this much silence means the connection is dead. */
const SILENCE_LIMIT_MS = 5 * 60_000;

const plainAgent = new Agent({ keepAlive: true });
const secureAgents = new Map<string, Agent>();

/** The extra certificates are the run's, so they cannot come from this process's own environment. */
async function agentFor(url: URL, extraCertificates = ""): Promise<Agent> {
  if (url.protocol !== "https:") return plainAgent;
  const [https, tls] = await Promise.all([import("node:https"), import("node:tls")]);
  let agent = secureAgents.get(extraCertificates);
  if (!agent) {
    const ca = extraCertificates ? [...tls.rootCertificates, readFileSync(extraCertificates, "utf8")] : undefined;
    agent = new https.Agent({ keepAlive: true, secureContext: tls.createSecureContext({ ca }) });
    secureAgents.set(extraCertificates, agent);
  }
  return agent;
}

function send(url: URL, options: RequestOptions, body: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const outgoing = request(url, { ...options, timeout: SILENCE_LIMIT_MS }, resolve);
    outgoing.on("timeout", () => outgoing.socket?.destroy(new Error("the connection went silent")));
    outgoing.on("error", reject);
    outgoing.end(body);
  });
}

/** As much of `fetch` as a provider client uses. The global one costs every worker about 19 MB. */
export function createFetch(env: Environment): typeof fetch {
  return async (input, init = {}) => {
    const url = new URL(String(input));
    const options = {
      method: init.method,
      headers: init.headers as Record<string, string>,
      signal: init.signal ?? undefined,
      agent: await agentFor(url, env.NODE_EXTRA_CA_CERTS),
    };
    const incoming = await send(url, options, String(init.body));
    return new Response(Readable.toWeb(incoming) as ReadableStream, {
      status: incoming.statusCode,
      statusText: incoming.statusMessage,
      headers: Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]),
    });
  };
}
