// Ask Fabro: conversations about one run, each with a journal of its own.
import * as z from "zod";
import { RunEnvironment, SteerText, Ulid } from "../api/messages.ts";
import { agentEvents } from "./agent-events.ts";
import { Count, Tokens } from "./values.ts";

export const SESSION_FORMAT = 1;

const Text = z.string();
const inTurn = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape & { turn_id: typeof Text }> =>
  z.object({ ...shape, turn_id: Text });

export const AskAvailability = z.object({
  available: z.boolean(),
  default_model: Text.nullable(),
  unavailable_reason: z.enum(["no_sandbox", "sandbox_not_ready", "llm_unconfigured"]).nullable(),
});
export type AskAvailability = z.infer<typeof AskAvailability>;

const Name = Text.trim().min(1).max(200).nullish();
const SessionOptions = z.object({ title: Name, model: Name, provider: Name });
export const CreateSessionRequest = SessionOptions.extend({
  id: Ulid.nullish().describe("Sending it again gives the same session."),
});
export type CreateSessionRequest = z.infer<typeof CreateSessionRequest>;

export const TurnRequest = z.object({
  input: Text.trim().min(1, "is blank").pipe(SteerText),
  turn_id: Text.regex(/^[\w-]{1,64}$/)
    .nullish()
    .describe("Sending it again follows the same turn."),
  env: RunEnvironment.optional().describe("Holds the provider's key. It is kept until the turn ends."),
});
export type TurnRequest = z.infer<typeof TurnRequest>;

export const TurnSteerRequest = z.object({ text: SteerText, id: Ulid.nullish() });
export type TurnSteerRequest = z.infer<typeof TurnSteerRequest>;

export const AskSession = z.object({
  id: Text,
  run_id: Text,
  title: Text.nullable(),
  status: z.enum(["idle", "running", "failed"]),
  model: Text.nullable(),
  provider: Text.nullable(),
  active_turn: z.object({ id: Text, started_at: Text, input: Text }).nullable(),
  created_at: Text,
  updated_at: Text,
  last_seq: Count,
});
export type AskSession = z.infer<typeof AskSession>;

export const sessionEvents = {
  "run.session.created": z.object({ format_version: z.int(), ...SessionOptions.shape }),
  "run.session.turn.started": inTurn({ input: Text }),
  /** A steer was accepted. A `user_message` with its id follows when it is delivered. */
  "run.session.steer": inTurn({ steer_id: Text, text: Text }),
  "run.session.user_message": inTurn({ text: Text, steer_id: Text.optional() }),
  "run.session.assistant_delta": inTurn({ delta: Text }),
  /** The deltas since the last message are discarded. */
  "run.session.assistant_discarded": inTurn({}),
  "run.session.assistant_message": inTurn({
    ...agentEvents["agent.message"].omit({ billing: true }).shape,
    usage: Tokens,
  }),
  "run.session.tool_call.started": inTurn(agentEvents["agent.tool.started"].shape),
  "run.session.tool_call.completed": inTurn(agentEvents["agent.tool.completed"].shape),
  /** Any other event of the agent that a later turn needs, such as a compaction. */
  "run.session.agent_event": inTurn({ event: Text, properties: z.record(Text, z.unknown()) }),
  "run.session.turn.succeeded": inTurn({ output: Text }),
  "run.session.turn.failed": inTurn({ error: Text, code: Text, retryable: z.boolean() }),
  "run.session.turn.interrupted": inTurn({}),
};

type Table = typeof sessionEvents;
export type SessionDraft = { [Name in keyof Table]: { event: Name; properties: z.infer<Table[Name]> } }[keyof Table];

export const SessionStamp = z.object({ seq: z.int().positive(), session_id: Text, run_id: Text, ts: Text });
export type SessionEvent = SessionDraft & z.infer<typeof SessionStamp>;

const SessionEnvelope = SessionStamp.extend({ event: Text, properties: z.looseObject({}) });

/** Throws if the line is not event `seq`. Names that a newer fabro wrote pass through. */
export function parseSessionLine(line: string, seq: number): SessionEvent {
  const event = SessionEnvelope.parse(JSON.parse(line));
  if (event.seq !== seq) throw new Error(`line ${seq} holds event ${event.seq}`);
  if (seq === 1 && Number(event.properties.format_version) > SESSION_FORMAT) throw new Error("a newer fabro wrote it");
  if (Object.hasOwn(sessionEvents, event.event)) sessionEvents[event.event as keyof Table].parse(event.properties);
  return event as SessionEvent;
}
