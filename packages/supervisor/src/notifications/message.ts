import type { JournalEvent, NotificationTarget, Question, RunState } from "@fabro/protocol";
import { describeOption, excerpt, keepHeadAndTail, passedCap } from "@fabro/protocol";
import type { Run } from "../runs/run.ts";

const MAX_CONTEXT_BYTES = 2500;

/** What a webhook is sent, and a command reads on stdin. */
export interface Message {
  /** The same on every try. */
  id: string;
  event: string;
  ts: string;
  run_id: string;
  title: string;
  /** The whole message, for a person. */
  text: string;
  question?: Question;
  command?: string;
  /** The run's page, while TCP is on. */
  url?: string;
}

function isNotableByDefault(event: JournalEvent): boolean {
  if (event.event === "agent.steer.dropped") return event.properties.reason !== "withdrawn";
  if (event.event === "agent.llm.waiting") return event.properties.attempt === 0 && !event.parent_session_id;
  if (event.event === "run.paused") return event.actor?.kind === "system";
  return event.event === "interview.started" || event.event === "run.completed" || event.event === "run.failed";
}

export function shouldNotify(
  { events }: Pick<NotificationTarget, "events">,
  event: JournalEvent,
  { createdAt, spec }: RunState,
): boolean {
  const isInherited = spec.fork_source_ref !== undefined && event.ts < createdAt;
  const answersItself =
    event.event === "interview.started" &&
    !event.properties.needs_person &&
    (spec.settings.auto_approve || spec.settings.dry_run);
  if (isInherited || answersItself) return false;
  return events?.includes(event.event) || ((events?.includes("...") ?? true) && isNotableByDefault(event));
}

function bodyOf(
  event: JournalEvent,
  { runId, steers, billing, loop }: RunState,
): Pick<Message, "text" | "question" | "command"> {
  switch (event.event) {
    case "interview.started": {
      const question = event.properties;
      const context = question.context_display && keepHeadAndTail(question.context_display, MAX_CONTEXT_BYTES);
      const command = `fabro answer ${runId} ${question.options.length > 0 ? "KEY" : '"your answer"'} --question ${question.question_id}`;
      const lines = [
        `A question${question.to ? ` for ${question.to}` : ""}: ${question.question}`,
        context,
        ...question.options.map(describeOption),
      ];
      return { text: lines.filter(Boolean).join("\n"), question, command };
    }
    case "agent.steer.dropped": {
      const texts = event.properties.steer_ids.map((id) => `"${excerpt(steers.all.get(id)?.text ?? id, 200)}"`);
      return { text: `Dropped (${event.properties.reason}): ${texts.join(", ")}`, command: `fabro steers ${runId}` };
    }
    case "run.paused":
      return {
        text: ["The run is paused.", loop, event.properties.cap].filter(Boolean).join(" "),
        command: `fabro unpause ${runId} ${(event.properties.cap && passedCap(billing)?.flag) ?? ""}`.trim(),
      };
    case "agent.llm.waiting":
      return { text: `The run is waiting for its provider, for up to 12 hours. ${event.properties.error}` };
    case "run.completed":
      return { text: `The run ${event.properties.reason === "completed" ? "succeeded" : "partly succeeded"}.` };
    case "run.failed":
      return { text: `The run failed: ${event.properties.error}`, command: `fabro resume ${runId}` };
    default:
      return { text: [event.event, event.stage_id].filter(Boolean).join(" in ") };
  }
}

export function messageFor(run: Run, event: JournalEvent, targetName: string, page: string | null): Message {
  const { title } = run.summary();
  const body = bodyOf(event, run.state);
  const text = [`${title} (run ${run.id})`, body.text, body.command, page].filter(Boolean).join("\n");
  return {
    id: `${event.id}.${targetName}`,
    event: event.event,
    ts: event.ts,
    run_id: run.id,
    title,
    ...body,
    text,
    url: page ?? undefined,
  };
}
