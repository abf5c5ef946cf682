import type { EventDraft } from "../events/events.ts";

/** By session, the model request that was sent and has not been billed. */
export type OpenRequests = Map<string, Extract<EventDraft, { event: "agent.llm.started" }>>;

export function applyToRequests(open: OpenRequests, event: EventDraft): void {
  switch (event.event) {
    case "agent.llm.started":
      open.set(event.session_id ?? "", event);
      return;
    case "agent.message":
    case "agent.compaction.completed":
    case "agent.usage":
    case "agent.llm.rejected":
      open.delete(event.session_id ?? "");
      return;
    // Requests that a fork inherits are billed to the source run.
    case "run.submitted":
      open.clear();
      return;
  }
}
