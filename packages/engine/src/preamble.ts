import { withAttachment } from "@fabro/agent/conversation";
import type { Steer } from "@fabro/protocol/shapes";
import { excerpt, fence, keepEnds, lastBytes, lastLines, plural } from "@fabro/protocol/text";
import { type Context, isPublicKey } from "./context.ts";
import type { StageRecord } from "./position.ts";
import type { StageContext } from "./run-context.ts";

// Every part is bounded, or each prompt would grow with the run and the journal with its square.
const LISTED_STAGES = 12;
const LISTED_KEYS = 40;
const REPLY_BYTES = 32 * 1024;
const OUTPUT_LINES = 25;
const OUTPUT_BYTES = 4096;
const VALUE_BYTES = 2048;

function section(title: string, body: string): string {
  return body === "" ? "" : `## ${title}\n${body}`;
}

function item(text: string): string {
  return `- ${text.replaceAll("\n", "\n  ")}`;
}

function describeStage({ nodeId, result, model, command }: StageRecord, script: string | undefined): string {
  const output = command && lastBytes(lastLines(command.output, OUTPUT_LINES), OUTPUT_BYTES);
  const lines = [
    `${nodeId}: ${result.status}`,
    result.failure && `Failure: ${keepEnds(result.failure.message, VALUE_BYTES)}`,
    result.notes && keepEnds(result.notes, VALUE_BYTES),
    model && `Model: ${model}`,
    result.files_touched?.length && `Files: ${excerpt(result.files_touched.join(", "), VALUE_BYTES)}`,
    script && `Script:\n${fence(keepEnds(script, VALUE_BYTES))}`,
    output && `End of its output:\n${fence(output)}`,
  ];
  return item(lines.filter(Boolean).join("\n"));
}

function earlierStages({ run, lane }: StageContext): string {
  const recent = lane.history.slice(-LISTED_STAGES);
  const older = lane.history.length - recent.length;
  const described = recent.flatMap((record) => {
    const { kind, attrs } = run.graph.node(record.nodeId);
    return kind === "start" ? [] : [describeStage(record, attrs.script)];
  });
  return [...(older > 0 ? [item(`${plural(older, "earlier stage")}, not listed`)] : []), ...described].join("\n");
}

function publicContext(context: Context): string {
  const shown = [...context].filter(([key, value]) => isPublicKey(key) && value !== "" && value !== null);
  const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  return shown
    .slice(-LISTED_KEYS)
    .map(([key, value]) => item(`${key}: ${keepEnds(asText(value), VALUE_BYTES)}`))
    .join("\n");
}

function corrections(steers: readonly Steer[]): string {
  if (steers.length === 0) return "";
  const listed = steers.map(({ text, attachment }) =>
    item(withAttachment(text, attachment && keepEnds(attachment, VALUE_BYTES))),
  );
  return [
    "The operator said this earlier in the run, oldest first. It still holds wherever it applies.",
    ...listed,
  ].join("\n");
}

/** What a fresh conversation is told before its prompt. `earlierSteers` are history: they get no second event. */
export function preambleOf(stage: StageContext, earlierSteers: readonly Steer[]): string {
  const { run, lane, node } = stage;
  const isTruncated = node.attrs.fidelity === "truncate";
  const reply = lane.lastReply;
  const summary = isTruncated
    ? [`Run: ${run.runId}`]
    : [
        section("Earlier stages", earlierStages(stage)),
        section("Context", publicContext(lane.context)),
        section(`Latest reply, from ${reply?.nodeId}`, keepEnds(reply?.result.response ?? "", REPLY_BYTES)),
      ];
  return [
    run.spec.goal && `Goal: ${run.spec.goal}`,
    ...summary,
    section("The operator's answers", lane.answeredGates.map(({ result }) => item(result.notes ?? "")).join("\n")),
    section("Earlier corrections", corrections(earlierSteers)),
  ]
    .filter(Boolean)
    .join("\n\n");
}
