// The typed HTTP and SSE client. Programs import it as `fabro/client`, in Node or in a browser.
export type {
  AskSession,
  BillingReport,
  FilePage,
  JournalEvent,
  LiveEvent,
  RunDetail,
  SessionEvent,
  WatchedEvent,
} from "@fabro/protocol";
export { type ErrorCode, FabroError } from "@fabro/protocol";
export type * from "@fabro/protocol/api";
export { Client } from "./client.ts";
export type { ClientOptions } from "./connection.ts";
export { fetchTransport } from "./fetch-transport.ts";
export { ConnectionLost, type Transport } from "./transport.ts";
