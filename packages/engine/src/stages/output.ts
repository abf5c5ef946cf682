import { statSync } from "node:fs";
import { resolve } from "node:path";
import { readText } from "@fabro/agent/read-text";
import { notice } from "@fabro/protocol/drafts";
import type { Reporter } from "@fabro/protocol/reporter";
import type { GraphEdge } from "@fabro/protocol/spec";
import { fence } from "@fabro/protocol/text";
import { ROUTING, violationsOf } from "@fabro/workflow/output-schema";
import { followDirective, lastDirectiveIn, routingInstructions, type Verdict, verdictOf } from "../directives.ts";
import { jsonObjectsIn } from "../json-objects.ts";
import type { StageContext } from "../run-context.ts";
import { sandboxAt } from "../sandbox.ts";
import { placeOf } from "./processes.ts";

const STATUS_FILE = "status.json";
const MOST_FILE_BYTES = 1024 * 1024;

/** A diamond passes a stage's outcome and label on, so its edges are the stage's choices too. */
function edgesOpenTo({ run: { graph }, node }: StageContext): GraphEdge[] {
  const deciders = new Set([node.id]);
  for (const id of deciders)
    for (const { to } of graph.outgoing(id)) if (graph.node(to).kind === "conditional") deciders.add(to);
  return [...deciders].flatMap((id) => graph.outgoing(id));
}

/** Changes whenever the file is written. Comparing times with the clock would not do: a file's are coarser. */
export function statusFileStamp(stage: StageContext): string | undefined {
  const stats = statSync(resolve(placeOf(stage).cwd, STATUS_FILE), { throwIfNoEntry: false, bigint: true });
  return stats && `${stats.ino}:${stats.size}:${stats.mtimeNs}`;
}

/** Where an agent may have left its directive instead: a status.json of its own, then the last file it wrote. */
function directiveFiles(stage: StageContext): string[] {
  const { session, conversation } = stage.progress;
  const read = (path: string | undefined): string[] => {
    const text = readText(
      resolve(placeOf(stage).cwd, path ?? ""),
      MOST_FILE_BYTES,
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

/** What a stage's replies or output say. `violations` is how they fall short of its `output_schema`. */
export function judgeOutput(stage: StageContext, texts: readonly string[]): Verdict & { violations: string[] } {
  const { lane, node } = stage;
  const schema = node.attrs.output_schema?.trim();
  if (schema !== undefined && schema !== ROUTING) {
    const value = texts.flatMap(jsonObjectsIn).at(-1);
    const result = {
      status: "succeeded",
      context_updates: { [`output.${node.id.slice(lane.prefix.length)}`]: value },
    } as const;
    return { result, problems: [], violations: value ? violationsOf(schema, value) : ["There is no JSON object."] };
  }
  const edges = edgesOpenTo(stage);
  const directive =
    lastDirectiveIn(texts) ??
    (node.kind === "agent"
      ? directiveFiles(stage)
          .map((text) => lastDirectiveIn([text]))
          .find(Boolean)
      : undefined);
  const verdict = directive ? followDirective(directive, edges) : verdictOf(texts, edges);
  if (schema === undefined) return { ...verdict, violations: [] };
  return {
    ...verdict,
    violations: directive
      ? verdict.problems.filter((problem) => / is not /.test(problem))
      : ["There is no JSON object with a directive."],
  };
}

export function outputInstructions(stage: StageContext): string {
  const schema = stage.node.attrs.output_schema?.trim();
  if (schema !== undefined && schema !== ROUTING)
    return `End your reply with one JSON object that fits this JSON Schema:\n${fence(schema)}`;
  const keys =
    '"outcome" ("succeeded" or "failed"), "failure_reason", "preferred_next_label", "suggested_next_ids" or "context_updates"';
  return [
    schema && `End your reply with one JSON object that has any of: ${keys}.`,
    routingInstructions(edgesOpenTo(stage)),
  ]
    .filter(Boolean)
    .join("\n");
}

export function reportProblems(reporter: Reporter, stageId: string, problems: readonly string[]): void {
  if (problems.length > 0)
    reporter.emit(
      notice("warn", "bad_directive", `The directive from ${stageId} has a fault: ${problems.join("; ")}.`),
    );
}
