import type { ActiveStage, OpenQuestion, RunSummary, SteeringStatus } from "../api/messages.ts";
import type { Question } from "../events/values.ts";
import { branchId } from "../ids.ts";
import { GraphIndex, usesModel } from "../spec/graph.ts";
import { excerpt } from "../text.ts";
import { microsOf } from "./billing.ts";
import type { QuestionState } from "./question-state.ts";
import type { RunState } from "./run-state.ts";
import { isFinished, statusOf } from "./status.ts";

function activeStagesOf(state: RunState): ActiveStage[] {
  return [...state.activeStages].map(({ id, kind, openTools, held, retrying, outage }) => ({
    stage_id: id,
    handler_type: kind,
    tools: [...openTools.values()],
    held,
    retrying,
    outage,
  }));
}

function pendingControlOf(state: RunState): RunSummary["pending_control"] {
  if (state.cancelRequested) return "cancel";
  return state.pauseRequested && !state.paused ? "pause" : null;
}

/** The open questions, less those that the supervisor is about to answer by itself. */
export function questionsForPeople({ openQuestions, spec }: RunState): QuestionState[] {
  const isAutomatic = spec.settings.auto_approve || spec.settings.dry_run;
  return [...openQuestions].filter(({ question }) => !isAutomatic || question.needs_person);
}

export function summaryOf(state: RunState, workerPid: number | null): RunSummary {
  const { spec } = state;
  const tree = state.steps.snapshots.get("");
  return {
    run_id: state.runId,
    name: spec.name ?? null,
    workflow_name: spec.graph.name,
    workflow_slug: spec.workflow_slug,
    goal: spec.goal,
    title: excerpt(spec.goal.trim().split("\n", 1)[0] || spec.graph.name, 100),
    labels: spec.labels,
    group: spec.group,
    parent: spec.parent,
    slack_channel: spec.settings.slack_channel,
    source_directory: spec.source_directory,
    repository_root: spec.repository_root ?? null,
    repository: { name: (spec.repository_root ?? spec.source_directory).split("/").at(-1) ?? "" },
    in_place: spec.in_place,
    dry_run: spec.settings.dry_run ?? false,
    workspace: spec.workspace ?? null,
    git: spec.git ?? null,
    workspace_ready: state.hasWorkspace,
    exclude_globs: spec.settings.exclude_globs ?? [],
    forked_from: spec.fork_source_ref?.source_run_id ?? null,
    is_continuation: spec.fork_source_ref?.kind === "continue" || undefined,
    inherited: spec.fork_source_ref?.inherited,
    is_from_step: (!state.hasWorkspace && tree?.first !== tree?.newest) || undefined,
    keeps_container: state.spec.settings.sandbox?.container?.preserve || undefined,
    superseded_by: state.supersededBy ?? null,
    created_at: state.createdAt,
    start_time: state.startedAt ?? null,
    end_time: state.endedAt ?? null,
    duration_ms: state.durationMs ?? null,
    stopped_ms: state.stoppedMs,
    status: statusOf(state),
    error: state.error === undefined ? null : { message: state.error },
    pending_control: pendingControlOf(state),
    worker_pid: workerPid,
    last_seq: state.lastSeq,
    models: [...state.models],
    total_usd_micros: microsOf(state.billing.total),
    total_tokens: state.billing.total.tokens.total_tokens,
    estimated: state.billing.total.tokens.estimated,
    passed_cap: state.passedCap ?? null,
    loop: state.loop,
    secret_files: state.secretFiles.length > 0 ? state.secretFiles : undefined,
    active_stages: activeStagesOf(state),
    open_questions: questionsForPeople(state).map(({ question }) => excerpt(question.question, 200)),
    failed_stages: [...state.failedNodes],
    files_changed: state.steps.filesChanged ?? state.filesChanged.size,
  };
}

/** The nodes that the run can still reach. Those of a branch that has finished are not among them. */
function nodesAhead({ activeStages, fanOuts, stages, lastNodeId }: RunState, graph: GraphIndex): Set<string> {
  const splits = [...activeStages].filter(({ id }) => fanOuts.get(id)?.completed === false);
  const here = [...activeStages].filter((stage) => !splits.includes(stage)).map(({ nodeId }) => nodeId);
  if (splits.length === 0) return graph.reachableFrom([lastNodeId ?? graph.start()?.id ?? "", ...here]);
  const lastOfBranch = new Map([...stages.values()].map(({ scope, nodeId }) => [scope.parallel_branch_id, nodeId]));
  const next: string[] = [];
  for (const { id, nodeId } of splits) {
    const [edges, { join }] = [graph.outgoing(nodeId), graph.node(nodeId)];
    if (join) next.push(join);
    for (const [index, { result }] of fanOuts.get(id)?.branches.entries() ?? []) {
      if (result && !result.error) continue;
      const last = lastOfBranch.get(branchId(id, index));
      // The items of a for_each all take its one edge.
      if (last === undefined) next.push((edges[index] ?? edges[0])?.to ?? "");
      else if (!splits.some((split) => split.nodeId === last)) here.push(last);
    }
  }
  return new Set([...next, ...graph.reachableFrom([...here, ...next])]);
}

export function steeringStatusOf(state: RunState): SteeringStatus {
  const graph = new GraphIndex(state.spec.graph);
  const reachable = isFinished(state.phase) ? new Set() : nodesAhead(state, graph);
  return {
    status: statusOf(state),
    active_stages: activeStagesOf(state),
    ahead: graph
      .allNodes()
      .filter((node) => reachable.has(node.id) && usesModel(node))
      .map(({ id, kind }) => ({ node_id: id, handler_type: kind })),
  };
}

/** What `--stage` can name now: the running stages that have a model, then the nodes ahead that do. */
export function steerTargetsOf(state: RunState): string[] {
  const graph = new GraphIndex(state.spec.graph);
  const running = [...state.activeStages].filter(({ nodeId }) => usesModel(graph.node(nodeId)));
  return [...running.map(({ id }) => id), ...steeringStatusOf(state).ahead.map(({ node_id }) => node_id)];
}

export function openQuestionOf(question: Question): OpenQuestion {
  return {
    id: question.question_id,
    text: question.question,
    stage: question.stage,
    question_type: question.question_type,
    options: question.options,
    allow_freeform: question.allow_freeform,
    timeout_seconds: question.timeout_seconds ?? null,
    context_display: question.context_display ?? null,
    permits_tool: question.permits_tool,
    is_from_agent: question.agent_question !== undefined || undefined,
    to: question.to ?? null,
  };
}
