import * as z from "zod";
import { describeIssues } from "../errors.ts";
import { Permissions, SpendingCaps } from "../spec/agent-settings.ts";
import { ChildBill, LiveEvent, WorkerEvent } from "./events.ts";
import { RemoteReply, RemoteRequest, TRANSFER_MESSAGES } from "./remote.ts";
import { UndoOrder } from "./step-events.ts";
import { Actor, Answer, Count, ImageId, ProcessId, Steer } from "./values.ts";

export const PROTOCOL_VERSION = 1;

/** Tells a worker to run one turn of an Ask Fabro session instead of a run. The replay is the session's journal. */
export const AskTurnConfig = z.object({
  provider: z.string(),
  model: z.string(),
  /** The agent's file tools read nothing outside this directory. */
  directory: z.string(),
  /** fabro's home. The file tools read nothing in it, except under `directory`. */
  home: z.string(),
  socket: z.string(),
  token: z.string(),
  /** The run's caps, which each of its conversations is held to on its own. */
  caps: SpendingCaps,
});
export type AskTurnConfig = z.infer<typeof AskTurnConfig>;

const Heartbeat = z.object({ type: z.literal("heartbeat") });

/** The stage that fabro's own tools are opened for. `working_tree` names an isolated branch. */
export const ToolsUser = z.object({
  permissions: Permissions,
  working_tree: z
    .string()
    .regex(/^\d+-\d+$/)
    .optional(),
});
export type ToolsUser = z.infer<typeof ToolsUser>;

/** MCP messages between an agent and the process that serves it fabro's own tools. Without `text`, the end of them. */
const ToolsText = z.object({ type: z.literal("tools.text"), channel: Count, text: z.string().optional() });

/** Supervisor to worker, on the worker's stdin. */
export const ControlMessage = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("run.start"),
    env: z.record(z.string(), z.string()),
    replay_lines: Count,
    ask: AskTurnConfig.optional(),
  }),
  /** Joined, the pieces are the journal's text, whose first event holds the run spec. */
  z.object({ type: z.literal("run.replay"), text: z.string() }),
  Steer.extend({ type: z.literal("run.steer"), actor: Actor }),
  z.object({ type: z.literal("run.steer.withdraw"), steer_id: z.string(), actor: Actor }),
  z.object({ type: z.literal("run.interrupt"), actor: Actor, stage: z.string().optional() }),
  UndoOrder.extend({ type: z.literal("run.undo"), actor: Actor, stage: z.string() }),
  z.object({
    type: z.literal("interview.answer"),
    qid: z.string(),
    answer: Answer,
    actor: Actor,
    note: z.string().optional(),
  }),
  z.object({ type: z.literal("run.pause"), actor: Actor }),
  SpendingCaps.extend({ type: z.literal("run.unpause"), actor: Actor }),
  z.object({ type: z.literal("run.cancel"), actor: Actor }),
  ChildBill.extend({ type: z.literal("run.child.billed"), actor: Actor }),
  ToolsText,
  /** The first message to a remote worker. The run is sent only once the worker has answered. */
  z.object({ type: z.literal("worker.hello"), heartbeat_ms: Count }),
  /** How long to leave a model's stream unread between reads. */
  z.object({ type: z.literal("worker.pace"), rest_ms: Count }),
  /** The answer to `image.request`. It has no `base64` if the file is gone. */
  z.object({ type: z.literal("image"), id: ImageId, base64: z.string().optional() }),
  Heartbeat,
  ...TRANSFER_MESSAGES,
  RemoteReply.extend({ type: z.literal("remote.reply") }),
  /** The worker's events up to and including `id` are on disk. */
  z.object({ type: z.literal("journal.ack"), id: z.string() }),
]);
export type ControlMessage = z.infer<typeof ControlMessage>;

/** Worker to supervisor, on the worker's stdout. */
export const WorkerMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("event"), event: WorkerEvent }),
  z.object({ type: z.literal("live"), event: LiveEvent }),
  z.object({ type: z.literal("stage.log"), stage_id: z.string(), text: z.string() }),
  z.object({ type: z.literal("worker.hello"), version: z.string(), host: z.string(), ...ProcessId.partial().shape }),
  Heartbeat,
  z.object({ type: z.literal("artifact"), path: z.string(), base64: z.string() }),
  z.object({ type: z.literal("image"), id: ImageId, base64: z.string() }),
  z.object({ type: z.literal("image.request"), id: ImageId }),
  ToolsUser.extend({ type: z.literal("tools.open"), channel: Count }),
  ToolsText,
  ...TRANSFER_MESSAGES,
  /** Each gets a `remote.reply`, in order. */
  z.object({ type: z.literal("remote.request"), request: RemoteRequest }),
]);
export type WorkerMessage = z.infer<typeof WorkerMessage>;

/** In either direction: a slice of the JSON of a message that is too long for one line. */
export const Piece = z.object({ type: z.literal("piece"), text: z.string(), last: z.boolean() });

export type Received<Message> =
  | { kind: "message"; message: Message }
  /** Harmless: it cannot have been one of our messages. */
  | { kind: "skipped"; reason: string }
  /** The lost message may have been a steer, so the connection must end. */
  | { kind: "fatal"; reason: string };

export type MessageSchema<Message> = z.ZodType<Message> & {
  options: readonly { shape: { type: z.ZodLiteral<string> } }[];
};

export function decodeMessage<Message>(
  schema: MessageSchema<Message>,
  value: Record<string, unknown>,
): Received<Message> {
  const known = schema.options.some(({ shape }) => shape.type.value === value.type);
  if (value.v !== PROTOCOL_VERSION && (known || "v" in value)) {
    return {
      kind: "fatal",
      reason: `a message of protocol version ${JSON.stringify(value.v)}, not ${PROTOCOL_VERSION}`,
    };
  }
  if (!known)
    return { kind: "skipped", reason: `a message of unknown type ${JSON.stringify(value.type)?.slice(0, 80)}` };
  const parsed = schema.safeParse(value);
  return parsed.success
    ? { kind: "message", message: parsed.data }
    : { kind: "fatal", reason: `a malformed ${value.type} message (${describeIssues(parsed.error.issues)})` };
}
