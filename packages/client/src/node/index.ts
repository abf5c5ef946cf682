// The transport over a Unix socket, which a browser lacks.
export { socketTransport } from "./socket-transport.ts";
