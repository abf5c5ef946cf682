// The part of the table of routes that is Ask Fabro's.
const RUN = "/api/v1/runs/{id}";
const SESSION = "/api/v1/sessions/{session}";

export const SESSION_ROUTES = {
  createSession: {
    at: `POST ${RUN}/sessions`,
    summary: "Begin an Ask Fabro conversation",
    body: "CreateSessionRequest",
    status: 201,
    json: "AskSession",
  },
  listSessions: {
    at: `GET ${RUN}/sessions`,
    summary: "The conversations about a run",
    query: "SessionListQuery",
    page: "AskSession",
  },
  getSession: { at: `GET ${SESSION}`, summary: "One conversation", json: "AskSession" },
  listSessionEvents: {
    at: `GET ${SESSION}/events`,
    summary: "A page of a conversation's events",
    query: "EventPageQuery",
    page: "AnySessionEvent",
  },
  followSession: {
    at: `GET ${SESSION}/attach`,
    summary: "Stream a conversation's events",
    query: "SinceQuery",
    stream: "AnySessionEvent",
  },
  ask: {
    at: `POST ${SESSION}/turns`,
    summary: "Ask, and stream the turn's events. Its id is in x-fabro-turn-id. A 409 has x-fabro-active-turn-id",
    body: "TurnRequest",
    stream: "AnySessionEvent",
    errors: ["session_active_turn", "ask_unavailable"],
  },
  steerTurn: {
    at: `POST ${SESSION}/turns/{turn}/steer`,
    summary: "Add a message to the turn that is running",
    body: "TurnSteerRequest",
    status: 202,
    json: "AskSession",
    errors: ["turn_not_active"],
  },
  interruptTurn: {
    at: `POST ${SESSION}/turns/{turn}/interrupt`,
    summary: "End the turn that is running",
    status: 202,
    json: "AnySessionEvent",
    errors: ["turn_not_active"],
  },
} as const;
