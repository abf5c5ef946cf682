import type { Conversation } from "@fabro/agent";
import type {
  BranchResult,
  BranchState,
  CommandResult,
  EdgeAttributes,
  GraphEdge,
  PropertiesOf,
  RunEvent,
  Scope,
  StageResult,
} from "@fabro/protocol";
import { type Context, survivesRestart } from "./context.ts";

const MAX_DECISIONS = 4;

export interface Branch extends BranchState {
  lane: Lane;
  firstNodeId: string;
  /** A fork inherited it while it was under way, so its working tree is yet to be made. */
  lacksWorkingTree?: boolean;
}

/** How far one attempt at a stage has come. */
export interface StageProgress {
  id: string;
  nodeId: string;
  visit: number;
  index: number;
  attempt: number;
  startedAt: string;
  /** The edge that led here. */
  via: EdgeAttributes;
  workedMs: number;
  /** How many times the stage has been resumed. */
  resumes: number;
  session?: { id: string; properties: PropertiesOf<"agent.session.started">; inputs: number; ended: boolean };
  conversation: Conversation;
  /** What the conversation was folded from, for an undo to cut. */
  events: RunEvent[];
  /** Every final reply, also those before a repair turn. */
  replies: string[];
  /** The last reply hit the token limit, so the next reply continues it. */
  isReplyTruncated?: boolean;
  /** Times the command was started. Without `command`, none of them finished. */
  unfinishedStarts: number;
  command?: CommandResult;
  questionId?: string;
  /** The question was closed by the end of the run, not by a person or a deadline. */
  questionWasInterrupted?: boolean;
  questionWasAnswered?: boolean;
  fanOut?: { baseSha?: string; branches: Branch[]; completed: boolean };
  child?: Lane;
}

/** What later stages may need to know of a finished one. */
export interface StageRecord {
  id: string;
  nodeId: string;
  result: StageResult;
  model?: string;
  command?: CommandResult;
}

/** A branch as the stages after the join see it. */
export interface JoinedBranch extends BranchResult {
  id: string;
  item_label?: string;
  last?: StageRecord;
  reply?: string;
}

export type Step =
  | {
      at: "entering";
      nodeId: string;
      via: EdgeAttributes;
      /** The stage that chose the edge, unless a hook did. */
      from?: Scope;
    }
  | { at: "stage"; stage: StageProgress }
  | { at: "retrying"; stage: StageProgress; until?: number }
  /** `stage` is kept so that a resume can go back into it. */
  | { at: "routing"; finished: StageRecord; stage: StageProgress };

/** Visit and failure counts. Branches share their parent's; `for_each` items and child workflows start afresh. */
export interface Counts {
  entries: Map<string, number>;
  signatures: Map<string, number>;
  edges: Map<GraphEdge, number>;
}

/** One path through a graph: the trunk, a branch, or a child workflow. */
export interface Lane {
  kind: "trunk" | "branch" | "child";
  scope: Scope;
  /** The prefix of the node ids in this lane's graph. Empty outside child workflows. */
  prefix: string;
  /** A branch ends when it is about to enter one of these. */
  stops: readonly string[];
  /** The worktree of an isolated branch. */
  directory?: string;
  item?: { value: unknown; label: string };
  step: Step;
  context: Context;
  /** What the lane itself has set in the context. */
  updates: Context;
  counts: Counts;
  history: StageRecord[];
  lastReply?: StageRecord;
  /** Gates answered since the last agent stage, which is told what was said. */
  answeredGates: StageRecord[];
  /** The latest answers to gates that showed a reply, such as a plan. Every later stage is told them. */
  decisions: { gate: StageRecord; shown: StageRecord }[];
  joined?: JoinedBranch[];
  /** The commit that those branches started from, if they were isolated. */
  joinedBase?: string;
  threads: Map<string, { conversation: Conversation; model: string; provider: string; program?: string }>;
  lastThreadId?: string;
  filesWritten: Set<string>;
  /** The run was resumed, so whatever stopped this lane gets another try. */
  resumed: boolean;
}

export function newCounts(): Counts {
  return { entries: new Map(), signatures: new Map(), edges: new Map() };
}

export function newLane(
  nodeId: string,
  from: Pick<Lane, "kind" | "scope" | "prefix" | "context"> & Partial<Lane>,
): Lane {
  const empty = {
    history: [],
    answeredGates: [],
    decisions: [],
    stops: [],
    updates: new Map(),
    threads: new Map(),
    filesWritten: new Set<string>(),
  };
  return { ...empty, step: { at: "entering", nodeId, via: {} }, counts: newCounts(), resumed: false, ...from };
}

export function restart(lane: Lane): void {
  Object.assign(lane, {
    history: [],
    lastReply: undefined,
    decisions: [],
    joined: undefined,
    threads: new Map(),
    lastThreadId: undefined,
  });
  for (const key of lane.context.keys()) if (!survivesRestart(key)) lane.context.delete(key);
}

/** A gate's new answer replaces its earlier one. */
export function recordAnswer(lane: Lane, gate: StageRecord): void {
  lane.answeredGates.push(gate);
  if (!lane.lastReply) return;
  const others = lane.decisions.filter((earlier) => earlier.gate.nodeId !== gate.nodeId);
  lane.decisions = [...others, { gate, shown: lane.lastReply }].slice(-MAX_DECISIONS);
}

/** Takes over the decisions of a stage's branches or child workflow, which began with the lane's own. */
export function adoptDecisions(lane: Lane, stage: StageProgress): void {
  const inside = lanesInside(stage).flatMap(({ decisions }) => decisions);
  if (inside.length > 0) lane.decisions = [...new Set(inside)].slice(-MAX_DECISIONS);
}

export function lanesInside({ fanOut, child }: StageProgress): Lane[] {
  return child ? [child] : (fanOut?.branches.map(({ lane }) => lane) ?? []);
}

/** A conversation that ended in an error is not continued. */
export function settleThread(lane: Lane, { session, conversation }: StageProgress, hasReplied: boolean): void {
  if (!session) return;
  const { thread_id: threadId, model, provider, program } = session.properties;
  if (threadId === undefined) return;
  lane.lastThreadId = threadId;
  if (hasReplied) lane.threads.set(threadId, { conversation, model, provider, program });
  else lane.threads.delete(threadId);
}
