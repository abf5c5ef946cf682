// The events as unions, for the OpenAPI document. Validation at run time uses the schemas in events.ts.
import * as z from "zod";
import { SessionStamp, sessionEvents } from "./ask-sessions.ts";
import { Envelope, journaledEvents, liveEvents } from "./events.ts";

export const Where = Envelope.omit({ event: true, properties: true });

function unionOf(table: Record<string, z.ZodType>): z.ZodType {
  return z.union(
    Object.entries(table).map(([name, properties]) =>
      z.object({ event: z.literal(name), properties }).meta({ title: name }),
    ),
  );
}

export const StoredEvent = z.intersection(Where.extend({ seq: z.int().positive() }), unionOf(journaledEvents));
export const StreamedEvent = z.intersection(Where, unionOf(liveEvents));
export const AnyEvent = z.union([StoredEvent, StreamedEvent]);
export const AnySessionEvent = z.intersection(SessionStamp, unionOf(sessionEvents));
