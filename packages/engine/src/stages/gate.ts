import { type Answer, keepHeadAndTail, labelOf } from "@fabro/protocol";
import { asText, type Choice, choicesOf, defaultChoiceOf } from "@fabro/workflow/runtime";
import { type AttemptResult, noVerdict } from "../results.ts";
import type { StageContext } from "../run-context.ts";

const MAX_SHOWN_BYTES = 32 * 1024;

export async function runGate(stage: StageContext): Promise<AttemptResult> {
  const { run, lane, node, progress, scope, signal } = stage;
  const edges = run.graph.outgoing(node.id);
  const choices = choicesOf(node, edges);
  const target = node.attrs.review_target ? asText(lane.context.get("review_target")) : "";
  const shown = [
    keepHeadAndTail(lane.lastReply?.result.response ?? "", MAX_SHOWN_BYTES),
    target && `To review: ${keepHeadAndTail(target, 2048)}`,
  ];
  const questionId =
    progress.questionId ??
    run.interviewer.ask(scope, {
      question: labelOf(node),
      stage: node.id,
      question_type: choices.length > 0 ? (node.attrs.question_type ?? "multiple_choice") : "freeform",
      options: choices.map(({ key, label }) => ({ key, label })),
      allow_freeform: choices.length === 0 || edges.some(({ attrs }) => attrs.freeform),
      timeout_seconds: node.attrs.timeout ? node.attrs.timeout / 1000 : undefined,
      context_display: shown.filter(Boolean).join("\n\n") || undefined,
      to: node.attrs.to,
    });
  const { answer, note } = await run.interviewer.answerTo(questionId, signal);
  return resultOf(stage, choices, answer, note);
}

function resultOf(
  { run, lane, node }: StageContext,
  choices: Choice[],
  answer: Answer,
  note: string | undefined,
): AttemptResult {
  const question = labelOf(node);
  const edges = run.graph.outgoing(node.id);
  const name = node.id.slice(lane.prefix.length);
  const answered = (
    key: string,
    label: string,
    route: Partial<AttemptResult>,
    how = "was answered",
  ): AttemptResult => ({
    status: "succeeded",
    notes: `"${question}" ${how}: ${label}${note ? `\nTheir note: ${note}` : ""}`,
    ...route,
    context_updates: {
      "human.gate.selected": key,
      "human.gate.label": label,
      "human.gate.text": key === "freeform" ? label : "",
      [`human.gate.${name}.question`]: question,
      [`human.gate.${name}.answer`]: key === "freeform" ? label : key,
      [`human.gate.${name}.label`]: label,
    },
  });
  const chose = (picks: Choice[], how?: string): AttemptResult => {
    const [first] = picks;
    if (first?.to === undefined)
      return noVerdict(`"${question}" was answered with no, and no edge is for that.`, "deterministic");
    const joined = (part: "key" | "label"): string => picks.map((pick) => pick[part]).join(",");
    return answered(
      joined("key"),
      joined("label"),
      { preferred_label: first.label, suggested_next_ids: [first.to] },
      how,
    );
  };

  switch (answer.kind) {
    case "text": {
      const onward = edges.find(({ attrs }) => attrs.freeform) ?? edges.find(({ attrs }) => !attrs.condition);
      return answered("freeform", answer.text, { suggested_next_ids: onward ? [onward.to] : [] });
    }
    case "selected":
    case "multi_selected":
      return chose(
        (answer.kind === "selected" ? [answer.key] : answer.keys).flatMap((key) =>
          choices.filter((choice) => choice.key === key),
        ),
      );
    case "timeout": {
      const fallback = defaultChoiceOf(node, edges);
      if (fallback) return chose([fallback], "was not answered in time, so the default was taken");
      return { ...noVerdict("Nobody answered before the deadline.", "transient_infra"), retry: "asked" };
    }
    default:
      return noVerdict("The question was closed without an answer.", "canceled");
  }
}
