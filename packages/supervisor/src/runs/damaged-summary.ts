import { initialRunState, type RunState, type RunSummary, stamp, summaryOf } from "@fabro/protocol";
import { JOURNAL_FORMAT } from "@fabro/protocol/events";
import { RunSpec } from "@fabro/protocol/spec";
import { decodeTime } from "ulid";

function unknownRun(runId: string): RunState {
  const spec = RunSpec.parse({
    goal: "",
    graph: { name: "unknown", attrs: {}, nodes: [], edges: [] },
    settings: {},
    labels: {},
    workflow_slug: "unknown",
    workflow_source: "",
    source_directory: "/",
    in_place: true,
  });
  const properties = { ...spec, format_version: JOURNAL_FORMAT, run_dir: "" };
  const ts = new Date(decodeTime(runId.replace(/^[^0-7]/, "0"))).toISOString();
  return initialRunState({ ...stamp(runId, { event: "run.created", properties } as const), ts, seq: 1 });
}

/** The summary of a run whose journal could be read only as far as `state`. */
export function damagedSummary(runId: string, state: RunState | undefined, message: string): RunSummary {
  return {
    ...summaryOf(state ?? unknownRun(runId), null),
    status: { kind: "dead" },
    error: { message },
    active_stages: [],
    open_questions: [],
  };
}
