import type { ServerResponse } from "node:http";
import { ACTIVE_TURN_HEADER, TURN_HEADER } from "@fabro/protocol/ids";
import { SessionListQuery, SinceQuery } from "@fabro/protocol/queries";
import { endsTurn } from "@fabro/protocol/session-state";
import { CreateSessionRequest, type SessionEvent, TurnRequest, TurnSteerRequest } from "@fabro/protocol/sessions";
import type { Session } from "../ask/session.ts";
import { type Api, bodyOf, pageOf, queryOf, type RequestContext, type Services, written } from "./context.ts";
import { eventPage } from "./event-routes.ts";
import { EventStream } from "./event-stream.ts";

/** It always reads from the journal, so a slow watcher costs nothing and misses nothing. */
async function streamSession(
  session: Session,
  response: ServerResponse,
  sinceSeq: number,
  isOneTurn: boolean,
): Promise<void> {
  let wake = (): void => {};
  const onChange = (): void => wake();
  const stream = new EventStream(response, onChange);
  session.on("changed", onChange);
  try {
    for (let next = sinceSeq; stream.isOpen && !session.isClosed; ) {
      if (next > session.state.session.last_seq) await new Promise<void>((resolve) => (wake = resolve));
      for await (const line of session.journal.linesFrom(next)) {
        const event: SessionEvent = JSON.parse(line);
        stream.send([line], () => `id: ${event.seq}\nevent: ${event.event}\n`);
        next = event.seq + 1;
        if (isOneTurn && endsTurn(event)) return;
        if (stream.isOpen && stream.isBehind) await stream.drained();
      }
    }
  } finally {
    session.off("changed", onChange);
    response.end();
  }
}

export function addSessionRoutes(api: Api, { store, sessions }: Services): void {
  const sessionOf = (c: RequestContext): Promise<Session> => sessions.get(c.req.param("session") ?? "");
  const streamed = (c: RequestContext, session: Session, sinceSeq: number, isOneTurn: boolean): Response =>
    written(c, (response) =>
      streamSession(session, response, Math.max(1, sinceSeq), isOneTurn).catch(() => response.destroy()),
    );

  api.post("/runs/:id/sessions", async (c) => {
    const request = await bodyOf(c, CreateSessionRequest);
    return c.json((await sessions.create(store.summary(c.req.param("id")), request)).state.session, 201);
  });

  api.get("/runs/:id/sessions", async (c) => {
    const key = queryOf(c, SessionListQuery).order === "created_desc" ? "created_at" : "updated_at";
    const all = await sessions.of(store.summary(c.req.param("id")).run_id);
    return c.json(
      pageOf(
        c,
        all.map(({ state }) => state.session).sort((a, b) => b[key].localeCompare(a[key])),
      ),
    );
  });

  api.get("/sessions/:session", async (c) => c.json((await sessionOf(c)).state.session));

  api.get("/sessions/:session/events", async (c) => eventPage(c, await sessionOf(c)));

  api.get("/sessions/:session/attach", async (c) => {
    const session = await sessionOf(c);
    return streamed(c, session, queryOf(c, SinceQuery).since_seq ?? session.state.session.last_seq + 1, false);
  });

  api.post("/sessions/:session/turns", async (c) => {
    const request = await bodyOf(c, TurnRequest);
    const session = await sessionOf(c);
    const turnId = await session.startTurn(request, (active) => c.header(ACTIVE_TURN_HEADER, active));
    c.env.outgoing.setHeader(TURN_HEADER, turnId);
    return streamed(c, session, session.state.turnStarts.get(turnId) ?? 1, true);
  });

  api.post("/sessions/:session/turns/:turn/steer", async (c) => {
    const request = await bodyOf(c, TurnSteerRequest);
    const session = await sessionOf(c);
    await session.steer(c.req.param("turn"), request);
    return c.json(session.state.session, 202);
  });

  api.post("/sessions/:session/turns/:turn/interrupt", async (c) =>
    c.json(await (await sessionOf(c)).interrupt(c.req.param("turn")), 202),
  );
}
