import { statSync } from "node:fs";
import { resolve } from "node:path";
import { readText } from "@fabro/agent";
import { fence, type GraphEdge } from "@fabro/protocol";
import { ROUTING, violationsOf } from "@fabro/workflow/runtime";
import { type AttemptResult, failed, noVerdict } from "../results.ts";
import { chooseRoute } from "../routing/choose-route.ts";
import { gateOutcomesOf, routingInstructions, testsOutcome, type Verdict, verdictOf } from "../routing/directives.ts";
import { policyOf } from "../routing/failure-policy.ts";
import { jsonObjectsIn } from "../routing/json-objects.ts";
import type { StageContext } from "../run-context.ts";
import { keysAfter } from "../state/context.ts";
import { sandboxAt } from "../workspace/sandbox.ts";
import { processSiteOf } from "./processes.ts";

const STATUS_FILE = "status.json";
const MAX_FILE_BYTES = 1024 * 1024;

/** A conditional node passes on the stage's outcome and label, so its edges are the stage's choices too. */
function edgesOpenTo({ run: { graph }, node }: StageContext, from = node.id): GraphEdge[] {
  const deciders = new Set([from]);
  for (const id of deciders)
    for (const { to } of graph.outgoing(id)) if (graph.node(to).kind === "conditional") deciders.add(to);
  return [...deciders].flatMap((id) => graph.outgoing(id));
}

/** Changes whenever the file is written. File times are too coarse to compare with the clock instead. */
export function statusFileStamp(stage: StageContext): string | undefined {
  const stats = statSync(resolve(processSiteOf(stage).cwd, STATUS_FILE), { throwIfNoEntry: false, bigint: true });
  return stats && `${stats.ino}:${stats.size}:${stats.mtimeNs}`;
}

/** Fallbacks for a reply with no directive: a status.json that the agent wrote, then the last file it wrote. */
function directiveFiles(stage: StageContext): string[] {
  const { session, conversation } = stage.progress;
  const read = (path: string | undefined): string[] => {
    const text = readText(
      resolve(processSiteOf(stage).cwd, path ?? ""),
      MAX_FILE_BYTES,
      sandboxAt(stage.run, stage.lane.directory),
    );
    return text === undefined ? [] : [text];
  };
  const status = statusFileStamp(stage) === session?.properties.old_status_file ? [] : read(STATUS_FILE);
  const last = [...conversation.filesWritten].at(-1);
  const endings = /\.(json|md)$/i.test(last ?? "")
    ? read(last).filter((text) => /\}\s*(```\s*)?$/.test(text.slice(-200)))
    : [];
  // Any JSON file has nested keys that look like a directive, so here only the last whole object counts.
  const ending = endings
    .map((text) => jsonObjectsIn(text).at(-1) ?? {})
    .filter(
      (object) =>
        "outcome" in object ||
        "preferred_next_label" in object ||
        "context_updates" in object ||
        "suggested_next_ids" in object,
    );
  return [...status, ...ending.map((object) => JSON.stringify(object))];
}

/** Whether labelled edges tie, here or at a later conditional node, so that alphabetical order would decide. */
function leavesChoiceOpen({ run: { graph }, lane, node, progress }: StageContext, result: AttemptResult): boolean {
  if (result.retry || (result.failure && policyOf(node, graph.ownerOf(node.id), false) === "exit")) return false;
  const context = new Map([...lane.context, ...keysAfter(lane, progress, result)]);
  const deciders = new Set([node]);
  for (const decider of deciders) {
    const edges = graph.outgoing(decider.id);
    const route = chooseRoute(decider, edges, result, context);
    if (!route || decider.attrs.selection === "random") return false;
    const { weight = 0 } = route.edge.attrs;
    const tied = edges.filter(({ attrs }) => !attrs.condition && (attrs.weight ?? 0) === weight);
    if (route.reason === "unconditional" && tied.length > 1 && tied.every(({ attrs }) => attrs.label)) return true;
    const next = graph.node(route.edge.to);
    if (next.kind === "conditional") deciders.add(next);
  }
  return false;
}

function directiveVerdict(stage: StageContext, texts: readonly string[], isRequired: boolean): Verdict {
  const edges = edgesOpenTo(stage);
  const ofGate = gateOutcomesOf(stage.node);
  const given =
    verdictOf(texts, edges, ofGate) ??
    (stage.node.kind === "agent" ? directiveFiles(stage) : [])
      .map((text) => verdictOf([text], edges, ofGate))
      .find(Boolean);
  const { result, problems } = given ?? {
    result: { status: "succeeded" },
    problems: isRequired ? ["there is no JSON object with a directive"] : [],
  };
  const isOpen = problems.length === 0 && leavesChoiceOpen(stage, result);
  return { result, problems: isOpen ? ["no preferred_next_label was given"] : problems };
}

export interface OutputCheck {
  /** Always a failure when `repair` is set. */
  result: AttemptResult;
  /** Set if the output is unusable: the message that asks the model to correct it. */
  repair?: string;
}

/** Checks a stage's replies or command output against its `output_schema`, or reads their routing directive. */
export function checkOutput(stage: StageContext, texts: readonly string[]): OutputCheck {
  const { lane, node } = stage;
  const schema = node.attrs.output_schema?.trim();
  if (schema !== undefined && schema !== ROUTING) {
    const value = texts.flatMap(jsonObjectsIn).at(-1);
    const violations = value ? violationsOf(schema, value) : ["There is no JSON object."];
    if (violations.length === 0)
      return {
        result: { status: "succeeded", context_updates: { [`output.${node.id.slice(lane.prefix.length)}`]: value } },
      };
    return {
      result: failed(
        `The ${node.kind === "command" ? "output" : "reply"} does not fit output_schema: ${violations.join(" ")}`,
      ),
      repair: [
        "Your reply does not end with the JSON object that was asked for:",
        ...violations,
        "Reply with the corrected object.",
      ].join("\n"),
    };
  }
  const { result, problems } = directiveVerdict(stage, texts, schema !== undefined);
  if (problems.length === 0) return { result };
  const fault = `The routing directive cannot be followed: ${problems.join("; ")}.`;
  const instructions =
    routingInstructions(edgesOpenTo(stage), true, gateOutcomesOf(node)) +
    '\nWith nothing to choose or report, {"outcome": "succeeded"} will do.';
  // An unconditional edge would be a guess at what was meant.
  return {
    result: noVerdict(fault, "deterministic"),
    repair: `${fault} Give the whole directive again, as one valid JSON object.\n${instructions}`,
  };
}

/** Whether the run would go differently if this stage said that it had failed. */
function doesFailureMatter(stage: StageContext): boolean {
  const { run, node } = stage;
  const edges = edgesOpenTo(stage);
  const joins = edges.filter(({ to }) => run.graph.node(to).kind === "parallel.fan_in");
  return (
    testsOutcome([...edges, ...joins.flatMap(({ to }) => edgesOpenTo(stage, to))]) ||
    Boolean(node.attrs.goal_gate) ||
    edges.length === 0 ||
    policyOf(node, run.graph.ownerOf(node.id), false) === "exit"
  );
}

export function outputInstructions(stage: StageContext): string {
  const schema = stage.node.attrs.output_schema?.trim();
  if (schema !== undefined && schema !== ROUTING)
    return `End your reply with one JSON object that fits this JSON Schema:\n${fence(schema)}`;
  const keys =
    '"outcome" ("succeeded" or "failed"), "failure_reason", "preferred_next_label", "suggested_next_ids" or "context_updates"';
  return [
    schema && `End your reply with one JSON object that has any of: ${keys}.`,
    routingInstructions(edgesOpenTo(stage), doesFailureMatter(stage), gateOutcomesOf(stage.node)),
  ]
    .filter(Boolean)
    .join("\n");
}
