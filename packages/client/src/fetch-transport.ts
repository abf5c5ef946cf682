import { messageOf } from "@fabro/protocol";
import { ConnectionLost, type Transport } from "./transport.ts";

function lost(cause: unknown): never {
  throw new ConnectionLost(messageOf(cause instanceof Error ? (cause.cause ?? cause) : cause), { cause });
}

async function* textOf({ body }: Response): AsyncGenerator<string> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let read = await reader?.read().catch(lost); read && !read.done; read = await reader?.read().catch(lost))
      yield read.value;
  } finally {
    await reader?.cancel().catch(() => {});
  }
}

/** For a supervisor at a URL, from a browser or from Node. */
export function fetchTransport(origin: string): Transport {
  return async ({ path, ...request }) => {
    const response = await fetch(origin.replace(/\/+$/, "") + path, request).catch(lost);
    const bytes = async (): Promise<Uint8Array> => new Uint8Array(await response.arrayBuffer().catch(lost));
    return { status: response.status, text: textOf(response), bytes };
  };
}
