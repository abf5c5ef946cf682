import { FabroError } from "../errors.ts";

export const DEFAULT_ADDRESS = { host: "127.0.0.1", port: 32276 };
export type Address = typeof DEFAULT_ADDRESS;

/** Reads HOST:PORT, HOST or PORT. An IPv6 host goes in brackets, and port 0 is any that is free. */
export function parseAddress(text: string): Address {
  const [, host, port] = /^(\[[\da-f:.]+\]|(?!\d+$)[\w.-]+)?(?:(?:^|:)(\d+))?$/i.exec(text.trim()) ?? [];
  if ((host ?? port) === undefined || Number(port) > 65_535)
    throw new FabroError(
      "invalid_request",
      `"${text}" is not a valid address. Write HOST:PORT, HOST or PORT, such as 127.0.0.1:8080.`,
    );
  return {
    host: host?.toLowerCase() ?? DEFAULT_ADDRESS.host,
    port: port === undefined ? DEFAULT_ADDRESS.port : Number(port),
  };
}

export function isLoopback(host: string): boolean {
  return /^(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])$/.test(host);
}
