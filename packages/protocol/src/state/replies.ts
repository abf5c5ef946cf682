import type { RunEvent } from "../events/events.ts";

/** What a run's agents said of their work. */
export interface Replies {
  /** Each node's latest response. */
  byNode: Map<string, string>;
  /** Every final reply, oldest first. */
  finals: string[];
}

const MAX_NODES = 3;
/** A routing directive at the end of a reply is meant for fabro. */
const DIRECTIVE =
  /(?:```(?:json)?\s*)?\{\s*"(?:outcome|preferred_next_label|context_updates|suggested_next_ids)".*\}\s*(?:```\s*)?$/s;

export const emptyReplies = (): Replies => ({ byNode: new Map(), finals: [] });

export const withoutDirective = (reply: string): string => reply.replace(DIRECTIVE, "").trim();

export function applyToReplies({ byNode, finals }: Replies, event: RunEvent): void {
  if (event.event === "agent.message" && !event.parent_session_id && event.properties.tool_call_count === 0)
    finals.push(withoutDirective(event.properties.text));
  if ((event.event === "stage.completed" || event.event === "stage.failed") && event.properties.response)
    byNode.set(event.node_id ?? "", withoutDirective(event.properties.response));
}

/** The last few nodes' responses, since the very last may only tell of a small fix. */
export function summaryIn({ byNode }: Replies): string {
  return [...byNode.values()].filter(Boolean).slice(-MAX_NODES).join("\n\n");
}
