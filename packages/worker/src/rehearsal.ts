import { PassThrough } from "node:stream";
import { stamp } from "@fabro/protocol/drafts";
import { type ControlMessage, WorkerMessage } from "@fabro/protocol/envelopes";
import { type EventDraft, JOURNAL_FORMAT } from "@fabro/protocol/events";
import { readMessages, writeMessage } from "@fabro/protocol/node/pipe";
import type { RunSpec } from "@fabro/protocol/spec";
import { runWorker } from "./worker.ts";

const RUN_ID = "0".repeat(26);
const SPEC: RunSpec = {
  goal: "",
  graph: {
    name: "Rehearsal",
    attrs: {},
    written: {},
    nodes: [
      { id: "start", kind: "start", attrs: {} },
      { id: "work", kind: "agent", attrs: { prompt: "Work" } },
      { id: "exit", kind: "exit", attrs: {} },
    ],
    edges: [
      { from: "start", to: "work", attrs: {} },
      { from: "work", to: "exit", attrs: {} },
    ],
  },
  settings: { dry_run: true, mcp_servers: [], hooks: [], git_author: {} },
  labels: {},
  workflow_slug: "rehearsal",
  workflow_source: "",
  source_directory: "/",
  in_place: true,
};
const JOURNAL: EventDraft[] = [
  { event: "run.created", properties: { format_version: JOURNAL_FORMAT, run_dir: "/", ...SPEC } },
  { event: "run.queued", properties: {} },
  { event: "worker.started", properties: {} },
];

/**
 * Plays supervisor to a dry run with one interrupt, inside this process. V8 and zod compile what they first meet, and
 * a spare worker has time for that before its run comes. Resolves with the names of the events.
 */
export async function rehearse(): Promise<string[]> {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const send = (message: ControlMessage): void => writeMessage(input, message);
  const names: string[] = [];
  void readMessages(output, WorkerMessage, (received) => {
    if (received.kind !== "message" || received.message.type !== "event") return;
    names.push(received.message.event.event);
    send({ type: "journal.ack", id: received.message.event.id });
  });
  const lines = JOURNAL.map((draft, index) => JSON.stringify({ seq: index + 1, ...stamp(RUN_ID, draft) }));
  const actor = { kind: "user", identity: { issuer: "os", subject: "0" }, login: "", auth_method: "socket" } as const;
  send({ type: "run.start", env: {}, replay_lines: 1 });
  send({ type: "run.replay", text: lines.join("\n") });
  send({ type: "run.steer", steer_id: RUN_ID, text: "Steer", kind: "interrupt", actor });
  await runWorker({ input, output, log: () => {}, signal: new AbortController().signal });
  return names;
}
