// A running worker hears of the supervisor's events through control messages. It turns each back into its event and
// folds that, so it has the same state as a worker that replays the journal.
import type { ControlMessage } from "../events/envelopes.ts";
import type { EventDraft, JournalEvent } from "../events/events.ts";
import { selectorMatches } from "../ids.ts";
import { closingEvent } from "./answers.ts";
import { withNewCaps } from "./billing.ts";
import type { RunState } from "./run-state.ts";

/** The control messages that stand for a journaled event. */
export type EventControl = Extract<
  ControlMessage,
  {
    type:
      | "interview.answer"
      | `run.${"steer" | "interrupt" | "undo" | "pause" | "unpause" | "cancel" | "child.billed"}`;
  }
>;

/** The messages that tell a running worker of an event, sent once it is synced. A later worker reads the replay. */
export function controlsFor(event: JournalEvent): EventControl[] {
  const actor = event.actor ?? { kind: "system", system_kind: "engine" };
  switch (event.event) {
    case "run.steer":
      return [{ type: "run.steer", ...event.properties, actor }];
    case "run.interrupt":
      return event.properties.stage_ids.map((stage) => ({ type: "run.interrupt", stage, actor }));
    case "run.undo":
      return [{ type: "run.undo", ...event.properties, stage: event.stage_id ?? "", actor }];
    case "interview.completed": {
      const { question_id: qid, choice: answer, note } = event.properties;
      return [{ type: "interview.answer", qid, answer, note, actor }];
    }
    case "interview.timeout":
      return [{ type: "interview.answer", qid: event.properties.question_id, answer: { kind: "timeout" }, actor }];
    case "run.pause.requested":
      return [{ type: "run.pause", actor }];
    case "run.unpause.requested": {
      const { max_cost_usd, max_total_tokens } = event.properties;
      return [{ type: "run.unpause", actor, max_cost_usd, max_total_tokens }];
    }
    case "run.cancel.requested":
      return [{ type: "run.cancel", actor }];
    case "run.child.billed":
      return [{ type: "run.child.billed", ...event.properties, actor }];
    default:
      return [];
  }
}

/** Rebuilds the event that the supervisor journaled before it sent this message. */
export function eventOfControl(control: EventControl, state: RunState): EventDraft | undefined {
  switch (control.type) {
    case "run.steer": {
      const { type, actor: _actor, ...properties } = control;
      return { event: type, properties };
    }
    case "run.child.billed": {
      const { type, actor: _actor, ...properties } = control;
      return { event: type, properties };
    }
    case "run.interrupt": {
      const stage_ids = [...state.steers.attached].filter((id) => selectorMatches(control.stage ?? id, id));
      return { event: "run.interrupt", properties: { stage_ids } };
    }
    case "run.undo": {
      const { type, actor: _actor, stage, ...properties } = control;
      return { ...state.stages.get(stage)?.scope, event: type, properties };
    }
    case "interview.answer": {
      const { qid, answer, note } = control;
      const asked = state.questions.get(qid);
      return asked && closingEvent(asked, answer, { note });
    }
    case "run.pause":
      return { event: "run.pause.requested", properties: { action: "pause" } };
    case "run.unpause":
      return { event: "run.unpause.requested", properties: { action: "unpause", ...withNewCaps({}, control) } };
    case "run.cancel":
      return { event: "run.cancel.requested", properties: { action: "cancel" } };
  }
}
