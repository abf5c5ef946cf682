import { readFileSync } from "node:fs";
import type { Agent, IncomingMessage, RequestOptions } from "node:http";
import { Readable } from "node:stream";
import type { Environment } from "@fabro/protocol";

/** Providers send pings while a model thinks, so this much silence means the connection is dead. */
const MAX_SILENCE_MS = 5 * 60_000;
const WITHOUT_BODY = [204, 205, 304];

const agents = new Map<string, Promise<Agent>>();

const moduleFor = (isSecure: boolean): Promise<Pick<typeof import("node:http"), "Agent" | "request">> =>
  isSecure ? import("node:https") : import("node:http");

/** Reads the proxy variables as curl does, from the run's environment and not this process's. */
export function proxyFor({ protocol, hostname, host }: URL, env: Environment): string | undefined {
  const read = (name: string): string | undefined => env[name]?.trim() || env[name.toUpperCase()]?.trim() || undefined;
  const isExempt = (entry: string): boolean => {
    const domain = entry.toLowerCase().replace(/^\*?\./, "");
    return (
      entry === "*" ||
      [host, hostname, hostname.replace(/[[\]]/g, "")].some((name) => name === domain || name.endsWith(`.${domain}`))
    );
  };
  if (
    read("no_proxy")
      ?.split(/[\s,]+/)
      .filter(Boolean)
      .some(isExempt)
  )
    return undefined;
  const proxy = read(`${protocol.slice(0, -1)}_proxy`) ?? read("all_proxy");
  if (proxy && /^(?!https?:)\w+:\/\//i.test(proxy))
    throw new Error("the proxy in the environment is not an http or https URL");
  return proxy && (proxy.includes("://") ? proxy : `http://${proxy}`);
}

async function makeAgent(isSecure: boolean, proxy: string | undefined, ca: string[] | undefined): Promise<Agent> {
  if (proxy) return (await import("./proxy-agent.ts")).proxyAgent(proxy, isSecure, ca);
  const options = { keepAlive: true, ca };
  return new (await moduleFor(isSecure)).Agent(options);
}

/** A shared agent that goes through the proxy which `env` names for `url`, if any. */
export function agentFor(url: URL, env: Environment, ca?: string[]): Promise<Agent> {
  const [isSecure, proxy] = [url.protocol === "https:", proxyFor(url, env)];
  const key = JSON.stringify([isSecure, proxy, env.NODE_EXTRA_CA_CERTS]);
  const agent = agents.get(key) ?? makeAgent(isSecure, proxy, ca);
  agents.set(key, agent);
  return agent;
}

async function send(url: URL, options: RequestOptions, body: string | undefined): Promise<IncomingMessage> {
  const { request } = await moduleFor(url.protocol === "https:");
  return new Promise((resolve, reject) => {
    let incoming: IncomingMessage | undefined;
    const outgoing = request(url, options, (response) => {
      incoming = response;
      resolve(response);
    });
    outgoing.on("timeout", () => (incoming ?? outgoing).destroy(new Error("the connection went silent")));
    outgoing.on("error", reject);
    outgoing.end(body);
  });
}

interface FetchOptions {
  silenceMs?: number;
  rejectUnauthorized?: boolean;
  bodyOf?(incoming: IncomingMessage, signal: RequestInit["signal"]): ReadableStream;
}

const plainBody = (incoming: IncomingMessage): ReadableStream => Readable.toWeb(incoming) as ReadableStream;

/** A minimal `fetch` with the run's proxy and certificates, and no redirects. The global one costs 19 MB of memory. */
export function createFetch(
  env: Environment,
  { silenceMs = MAX_SILENCE_MS, rejectUnauthorized = true, bodyOf = plainBody }: FetchOptions = {},
): typeof fetch {
  let ca: string[] | undefined;
  return async (input, init = {}) => {
    const url = new URL(String(input));
    const isSecure = url.protocol === "https:";
    const { NODE_EXTRA_CA_CERTS: certificates } = env;
    if (isSecure && certificates)
      ca ??= [...(await import("node:tls")).rootCertificates, readFileSync(certificates, "utf8")];
    const given = init.headers ?? {};
    const headers = (
      Symbol.iterator in given ? Object.fromEntries(given as Iterable<[string, string]>) : given
    ) as Record<string, string>;
    const options = {
      method: init.method,
      headers,
      signal: init.signal ?? undefined,
      timeout: silenceMs,
      ca,
      rejectUnauthorized,
    };
    const incoming = await send(url, { ...options, agent: await agentFor(url, env, ca) }, init.body?.toString());
    const hasBody = !WITHOUT_BODY.includes(incoming.statusCode ?? 0);
    if (!hasBody) incoming.resume();
    return new Response(hasBody ? bodyOf(incoming, init.signal) : null, {
      status: incoming.statusCode,
      statusText: incoming.statusMessage,
      headers: Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]),
    });
  };
}

/** Reads a body until it ends or at least `maxBytes` have arrived. */
export async function readUpTo({ body }: Response, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes >= maxBytes) break;
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
