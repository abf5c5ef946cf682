// The schemas of journal events, Ask Fabro events, and the messages between the supervisor and a worker.
export * from "./agent-events.ts";
export * from "./ask-sessions.ts";
export * from "./envelopes.ts";
export * from "./event-unions.ts";
export * from "./events.ts";
export * from "./journal-line.ts";
export * from "./remote.ts";
export * from "./step-events.ts";
export * from "./values.ts";
