// The package's `fabro/client`, which also runs in a browser.
export type * from "@fabro/protocol/api";
export { type ErrorCode, FabroError } from "@fabro/protocol/errors";
export type { JournalEvent, LiveEvent, WatchedEvent } from "@fabro/protocol/events";
export type { BillingReport, FilePage, RunDetail } from "@fabro/protocol/reports";
export type { AskSession, SessionEvent } from "@fabro/protocol/sessions";
export { Client } from "./client.ts";
export type { ClientOptions } from "./connection.ts";
export { fetchTransport } from "./fetch-transport.ts";
export { ConnectionLost, type Transport } from "./transport.ts";
