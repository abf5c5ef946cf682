import { type IncomingMessage, request } from "node:http";
import { connect, type Socket } from "node:net";
import { codeOf, FabroError, messageOf } from "@fabro/protocol";
import { ConnectionLost, type Transport } from "../transport.ts";

function lost(cause: unknown): never {
  throw new ConnectionLost(messageOf(cause), { cause });
}

async function* textOf(response: IncomingMessage): AsyncGenerator<string> {
  try {
    yield* response.setEncoding("utf8");
  } catch (cause) {
    lost(cause);
  }
}

/** Each request has its own connection, so that none keeps a command from exiting. */
export function socketTransport(socketPath: string): Transport {
  return ({ method, path, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      // Bypasses http.Agent, which spends 6 ms deciding that "localhost" is not an IPv6 address.
      const createConnection = (): Socket => connect(socketPath);
      const outgoing = request({ createConnection, method, path, headers, signal }, (response) =>
        resolve({
          status: response.statusCode ?? 500,
          text: textOf(response),
          bytes: () => response.toArray().then(Buffer.concat, lost),
        }),
      );
      outgoing.on("error", (cause) => {
        const isDenied = codeOf(cause) === "EACCES" || codeOf(cause) === "EPERM";
        const denied = `Permission denied on ${socketPath}. Set FABRO_HOME to a directory of your own.`;
        reject(
          isDenied
            ? new FabroError("supervisor_unreachable", denied, { cause })
            : new ConnectionLost(cause.message, { cause }),
        );
      });
      outgoing.end(body);
    });
}
