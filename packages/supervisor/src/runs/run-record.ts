import type { JournalEvent, RunState } from "@fabro/protocol";
import { applyEvent, initialRunState, statusOf, tokensOf, workingDirectoryOf } from "@fabro/protocol";
import { parseJournalLine } from "@fabro/protocol/events";
import type { Journal } from "../storage/journal.ts";

type Json = Record<string, unknown>;

const STAGE_KEYS =
  "prompt response completion provider_used diff script_invocation script_timing parallel_results stdout stderr".split(
    " ",
  );

/** What an event adds to its stage's entry. */
function stageFields(event: JournalEvent): Json {
  switch (event.event) {
    case "stage.prompt": {
      const { text, provider, model, mode } = event.properties;
      return { prompt: text, provider_used: { provider, model, mode } };
    }
    case "command.started":
      return { script_invocation: event.properties };
    case "command.completed": {
      const { output, stderr, ...timing } = event.properties;
      return { stdout: output, stderr, script_timing: timing };
    }
    case "parallel.completed":
      return { parallel_results: event.properties.results };
    case "stage.completed":
    case "stage.failed": {
      const { response = null, status, notes = null, failure, duration_ms } = event.properties;
      return {
        response,
        duration_ms,
        completion: { outcome: status, notes, failure_reason: failure?.message ?? null, timestamp: event.ts },
      };
    }
    default:
      return {};
  }
}

async function stateOf(journal: Journal): Promise<RunState> {
  let state: RunState | undefined;
  for await (const line of journal.linesFrom(1)) {
    const event = parseJournalLine(line, (state?.lastSeq ?? 0) + 1);
    if (state) applyEvent(state, event);
    else state = initialRunState(event);
  }
  return state as RunState;
}

/** The whole run as one document: `GET ~/state`, and the `run.json` of a dump. */
export async function recordOf(journal: Journal): Promise<Json> {
  const state = await stateOf(journal);
  const run_id = state.runId;
  const { workflow_source: graph_source, ...spec } = state.spec;
  const stages = new Map<string, Json>();
  const retries = new Map<string, number>();
  const checkpoints: [number, Json][] = [];
  let conclusion: Json | null = null;
  let status_updated_at = state.createdAt;

  for await (const line of journal.linesFrom(1)) {
    const event: JournalEvent = JSON.parse(line);
    const stage = state.stages.get(event.stage_id ?? "");
    if (stage) {
      const blank = {
        first_event_seq: event.seq,
        ...Object.fromEntries(STAGE_KEYS.map((key) => [key, null])),
        started_at: event.ts,
      };
      stages.set(stage.id, { ...(stages.get(stage.id) ?? blank), ...stageFields(event), state: stage.status });
      if (event.event === "stage.retrying") retries.set(stage.id, event.properties.attempt);
    }
    if (event.event === "checkpoint.completed")
      checkpoints.push([event.seq, { timestamp: event.ts, ...event.properties }]);
    if (/^run\.(?!notice|steer|interrupt|described)/.test(event.event)) status_updated_at = event.ts;
    if (event.event === "run.resumed") conclusion = null;
    if (event.event === "run.completed") {
      const { status, duration_ms, final_git_commit_sha = null } = event.properties;
      conclusion = { timestamp: event.ts, status, duration_ms, failure_reason: null, final_git_commit_sha };
    } else if (event.event === "run.failed") {
      const { error, duration_ms, git_commit_sha = null } = event.properties;
      conclusion = {
        timestamp: event.ts,
        status: "failed",
        duration_ms,
        failure_reason: error,
        final_git_commit_sha: git_commit_sha,
      };
    }
  }

  const stageTotals = [...state.stages.values()].map(({ id, scope, durationMs = 0 }) => ({
    stage_id: id,
    stage_label: scope.node_label,
    duration_ms: durationMs,
    retries: retries.get(id) ?? 0,
    billing_usd_micros: tokensOf(state.billing.byStage.get(id)).total_usd_micros ?? null,
  }));
  const total_retries = [...retries.values()].reduce((sum, count) => sum + count, 0);
  const start = {
    run_id,
    start_time: state.startedAt,
    run_branch: spec.workspace?.branch ?? null,
    base_sha: spec.git?.base_sha ?? null,
  };
  const pending = [...state.openQuestions].map(({ question, askedAt }) => [
    question.question_id,
    { question, started_at: askedAt },
  ]);
  return {
    spec: {
      run_id,
      git: null,
      fork_source_ref: null,
      provenance: null,
      manifest_blob: null,
      definition_blob: null,
      ...spec,
    },
    graph_source,
    start: state.startedAt === undefined ? null : start,
    status: statusOf(state),
    status_updated_at,
    pending_control: state.cancelRequested ? "cancel" : state.pauseRequested && !state.paused ? "pause" : null,
    checkpoint: checkpoints.at(-1)?.[1] ?? null,
    checkpoints,
    conclusion: conclusion && {
      ...conclusion,
      billing: tokensOf(state.billing.total),
      total_retries,
      stages: stageTotals,
    },
    sandbox: {
      provider: spec.settings.sandbox ? (spec.settings.sandbox.container?.engine ?? "bubblewrap") : "local",
      working_directory: workingDirectoryOf(state.spec),
      identifier: null,
    },
    pending_interviews: Object.fromEntries(pending),
    stages: Object.fromEntries(stages),
    final_patch: null,
    superseded_by: state.supersededBy ?? null,
  };
}
