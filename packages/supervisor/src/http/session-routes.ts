import { ACTIVE_TURN_HEADER, type SessionEvent, TURN_HEADER } from "@fabro/protocol";
import type { Session } from "../ask/session.ts";
import { type Handlers, pageOf, type RequestContext, type Services, written } from "./context.ts";
import { eventPage } from "./event-routes.ts";
import { streamEvents } from "./run-streams.ts";

function fieldsOf(line: string): string {
  const { seq, event }: SessionEvent = JSON.parse(line);
  return `id: ${seq}\nevent: ${event}\n`;
}

/** Given `turnId`, the stream ends when that turn does. */
function stream(c: RequestContext, session: Session, sinceSeq: number, turnId = ""): Response {
  const lastSeq = (): number | undefined => session.state.turns.get(turnId)?.last;
  return written(c, (response) => streamEvents(session, response, { sinceSeq, lastSeq, fieldsOf }));
}

type Ids =
  | `${"create" | "get" | "follow"}Session`
  | "listSessions"
  | "listSessionEvents"
  | "ask"
  | "steerTurn"
  | "interruptTurn";

export function sessionHandlers({ store, sessions }: Services): Pick<Handlers, Ids> {
  return {
    createSession: async ({ params, body }) =>
      (await sessions.create(store.summary(params.id), await body())).state.session,
    async listSessions({ c, params, query }) {
      const key = query().order === "created_desc" ? "created_at" : "updated_at";
      const all = (await sessions.of(store.summary(params.id).run_id)).map(({ state }) => state.session);
      all.sort((a, b) => b[key].localeCompare(a[key]));
      return pageOf(c, all);
    },
    getSession: async ({ params }) => (await sessions.get(params.session)).state.session,
    listSessionEvents: async (request) => eventPage(request, (await sessions.get(request.params.session)).journal),
    async followSession({ c, params, query }) {
      const session = await sessions.get(params.session);
      return stream(c, session, query().since_seq ?? session.lastSeq + 1);
    },
    async ask({ c, params, body }) {
      const [request, session] = [await body(), await sessions.get(params.session)];
      const turnId = await session.startTurn(request, (active) => c.header(ACTIVE_TURN_HEADER, active));
      c.env.outgoing.setHeader(TURN_HEADER, turnId);
      return stream(c, session, session.state.turns.get(turnId)?.first ?? 1, turnId);
    },
    async steerTurn({ params, body }) {
      const [request, session] = [await body(), await sessions.get(params.session)];
      await session.steer(params.turn, request);
      return session.state.session;
    },
    interruptTurn: async ({ c, params }) =>
      c.json(await (await sessions.get(params.session)).interrupt(params.turn), 202),
  };
}
