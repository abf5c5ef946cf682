import { applyToConversation, type Conversation, emptyConversation } from "@fabro/agent/conversation";
import type { CommandResult, RunEvent, StageResult } from "@fabro/protocol/events";
import { GraphIndex } from "@fabro/protocol/graph";
import { parseStageSelector } from "@fabro/protocol/ids";
import type { RunSpec } from "@fabro/protocol/spec";
import { type Context, enterStage, initialContext, leaveStage } from "./context.ts";

/** How far one attempt at a stage has come. */
export interface StageProgress {
  id: string;
  nodeId: string;
  visit: number;
  index: number;
  attempt: number;
  startedAt: string;
  session?: { id: string; model: string; prompted: boolean; ended: boolean };
  conversation: Conversation;
  command?: CommandResult;
  questionId?: string;
}

/** What later stages may need to know of a finished one. */
export interface StageRecord {
  id: string;
  nodeId: string;
  result: StageResult;
  model?: string;
  command?: CommandResult;
}

export type Step =
  { at: "entering"; nodeId: string } | { at: "stage"; stage: StageProgress } | { at: "routing"; finished: StageRecord };

/** One path through the graph. */
export interface Lane {
  step: Step;
  context: Context;
  history: StageRecord[];
  lastReply?: StageRecord;
  /** Gates answered since the last agent stage, which is told what was said. */
  answeredGates: StageRecord[];
}

/** Where the engine stands: a fold over the journal, so a relaunched worker carries on inside the stage. */
export interface Position {
  startedAt?: string;
  lane: Lane;
  visits: Map<string, number>;
  stageCount: number;
}

export function initialPosition(runId: string, spec: RunSpec): Position {
  const nodeId = new GraphIndex(spec.graph).start()?.id ?? "";
  return {
    lane: { step: { at: "entering", nodeId }, context: initialContext(runId, spec), history: [], answeredGates: [] },
    visits: new Map(),
    stageCount: 0,
  };
}

export function applyToPosition(position: Position, event: RunEvent): void {
  const { lane } = position;
  if (event.event === "run.started") {
    position.startedAt ??= event.ts;
  } else if (event.event === "edge.selected") {
    lane.step = { at: "entering", nodeId: event.properties.to_node };
  } else if (event.event === "stage.started") {
    const id = event.stage_id ?? "";
    const { nodeId, visit = 1 } = parseStageSelector(id);
    const { index, attempt } = event.properties;
    position.visits.set(nodeId, visit);
    position.stageCount = Math.max(position.stageCount, index + 1);
    const stage = { id, nodeId, visit, index, attempt, startedAt: event.ts, conversation: emptyConversation() };
    lane.step = { at: "stage", stage };
    enterStage(lane.context, stage);
  } else if (lane.step.at === "stage" && lane.step.stage.id === event.stage_id) {
    applyInStage(lane, lane.step.stage, event);
  }
}

function applyInStage(lane: Lane, stage: StageProgress, event: RunEvent): void {
  applyToConversation(stage.conversation, event);
  switch (event.event) {
    case "agent.session.started":
      stage.session = { id: event.session_id ?? "", model: event.properties.model, prompted: false, ended: false };
      return;
    case "agent.input":
      if (stage.session) stage.session.prompted = true;
      return;
    case "agent.session.ended":
      if (stage.session) stage.session.ended = true;
      return;
    case "stage.prompt":
      if (event.properties.mode === "agent") lane.answeredGates = [];
      return;
    case "command.completed":
      stage.command = event.properties;
      return;
    case "interview.started":
      stage.questionId = event.properties.question_id;
      return;
    case "stage.completed":
    case "stage.failed": {
      const { id, nodeId, session, command } = stage;
      const finished = { id, nodeId, result: event.properties, model: session?.model, command };
      lane.history.push(finished);
      if (finished.result.response) lane.lastReply = finished;
      if (stage.questionId !== undefined && finished.result.notes) lane.answeredGates.push(finished);
      leaveStage(lane.context, finished);
      lane.step = { at: "routing", finished };
      return;
    }
  }
}
