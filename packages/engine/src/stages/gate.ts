import type { StageResult } from "@fabro/protocol/events";
import { labelOf } from "@fabro/protocol/graph";
import { splitAccelerator } from "@fabro/protocol/labels";
import type { Answer, QuestionOption } from "@fabro/protocol/shapes";
import type { GraphEdge } from "@fabro/protocol/spec";
import { keepEnds } from "@fabro/protocol/text";
import { noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";

const SHOWN_BYTES = 32 * 1024;

interface Choice extends QuestionOption {
  to: string;
}

/** Every option can be picked by its key: a written key keeps its letter, and a clash gets a number. */
export function choicesOf(edges: readonly GraphEdge[]): Choice[] {
  const choices = edges
    .filter(({ attrs }) => !attrs.freeform)
    .map(({ to, attrs }) => ({ to, label: attrs.label ?? to, key: "" }));
  const taken = new Set<string>();
  const claim = (choice: Choice, key: string | undefined): void => {
    if (choice.key !== "" || !key || taken.has(key.toLowerCase())) return;
    choice.key = key;
    taken.add(key.toLowerCase());
  };
  for (const choice of choices) claim(choice, splitAccelerator(choice.label).key);
  for (const choice of choices) claim(choice, [...splitAccelerator(choice.label).text][0]?.toUpperCase());
  for (const [index, choice] of choices.entries()) {
    for (let number = index + 1; choice.key === ""; number++) claim(choice, String(number));
  }
  return choices;
}

export async function runGate(stage: StageContext): Promise<StageResult> {
  const { run, lane, node, progress, scope, signal } = stage;
  const edges = run.graph.outgoing(node.id);
  const choices = choicesOf(edges);
  const reply = lane.lastReply?.result.response;
  const questionId =
    progress.questionId ??
    run.interviewer.ask(scope, {
      question: labelOf(node),
      stage: node.id,
      question_type: choices.length > 0 ? "multiple_choice" : "freeform",
      options: choices.map(({ key, label }) => ({ key, label })),
      allow_freeform: choices.length === 0 || edges.some(({ attrs }) => attrs.freeform),
      timeout_seconds: node.attrs.timeout ? node.attrs.timeout / 1000 : undefined,
      context_display: reply && keepEnds(reply, SHOWN_BYTES),
    });
  const { answer, note } = await run.interviewer.answerTo(questionId, signal);
  return resultOf(stage, choices, answer, note);
}

function resultOf(
  { run, node }: StageContext,
  choices: Choice[],
  answer: Answer,
  note: string | undefined,
): StageResult {
  const question = labelOf(node);
  const answered = (key: string, label: string, to: string | undefined, how = "was answered"): StageResult => ({
    status: "succeeded",
    notes: `"${question}" ${how}: ${label}${note ? `\nTheir note: ${note}` : ""}`,
    preferred_label: key === "freeform" ? undefined : label,
    suggested_next_ids: to === undefined ? [] : [to],
    context_updates: {
      "human.gate.selected": key,
      "human.gate.label": label,
      "human.gate.text": key === "freeform" ? label : "",
      [`human.gate.${node.id}.question`]: question,
      [`human.gate.${node.id}.answer`]: key === "freeform" ? label : key,
      [`human.gate.${node.id}.label`]: label,
    },
  });

  if (answer.kind === "text") {
    return answered("freeform", answer.text, run.graph.outgoing(node.id).find(({ attrs }) => attrs.freeform)?.to);
  }
  const chosen = choices.find(({ key }) => answer.kind === "selected" && key === answer.key);
  if (chosen) return answered(chosen.key, chosen.label, chosen.to);
  if (answer.kind !== "timeout") return noVerdict("The question was closed without an answer.", "canceled");

  const target = node.attrs["human.default_choice"];
  if (target === undefined) return noVerdict("Nobody answered before the deadline.", "transient_infra");
  const fallback = choices.find(({ to }) => to === target) ?? { key: target, label: target };
  return answered(fallback.key, fallback.label, target, "was not answered in time, so the default was taken");
}
