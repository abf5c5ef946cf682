import { raised } from "@fabro/protocol/billing";
import type { ControlMessage } from "@fabro/protocol/envelopes";
import type { JournalEvent } from "@fabro/protocol/events";

/** What a running worker is told of an event. It is sent only after the sync, and a later worker finds it in the replay. */
export function envelopesFor(event: JournalEvent): ControlMessage[] {
  const actor = event.actor ?? { kind: "system", system_kind: "engine" };
  switch (event.event) {
    case "run.steer":
      return [{ type: "run.steer", ...event.properties, actor }];
    case "run.interrupt":
      return event.properties.stage_ids.map((stage) => ({ type: "run.interrupt", stage, actor }));
    case "interview.completed": {
      const { question_id: qid, choice: answer, note } = event.properties;
      return [{ type: "interview.answer", qid, answer, note, actor }];
    }
    case "interview.timeout":
      return [{ type: "interview.answer", qid: event.properties.question_id, answer: { kind: "timeout" }, actor }];
    case "run.pause.requested":
      return [{ type: "run.pause", actor }];
    case "run.unpause.requested":
      return [{ type: "run.unpause", actor, ...raised({}, event.properties) }];
    case "run.cancel.requested":
      return [{ type: "run.cancel", actor }];
    default:
      return [];
  }
}
