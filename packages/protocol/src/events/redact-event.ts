import type { Redactor } from "../secrets/environment.ts";
import { maskCall } from "../secrets/masked-calls.ts";
import type { EventDraft } from "./events.ts";

/** Only these are redacted. A password that happens to be a node's or a file's name must not break routing. */
const FREE_TEXT = new Set([
  "arguments",
  "attachment",
  "command",
  "comments",
  "content",
  "context_display",
  "context_updates",
  "error",
  "failure",
  "goal",
  "memory",
  "message",
  "notes",
  "output",
  "plan",
  "question",
  "reason",
  "response",
  "rules",
  "script",
  "skills",
  "stderr",
  "summary",
  "task",
  "text",
]);

export function redactEvent(draft: EventDraft, redactor: Redactor): EventDraft {
  const entries = Object.entries(draft.properties).map(([key, value]) => [
    key,
    FREE_TEXT.has(key) ? redactor.value(value) : value,
  ]);
  if (draft.event === "agent.message") {
    const parts = draft.properties.content.map((part) =>
      part.type === "tool_call" ? maskCall(part, redactor) : redactor.value(part),
    );
    entries.push(["content", parts]);
  }
  if (draft.event === "interview.started" && draft.properties.agent_question !== undefined)
    entries.push(["options", draft.properties.options.map(({ key, label }) => ({ key, label: redactor.text(label) }))]);
  return { ...draft, properties: Object.fromEntries(entries) };
}
