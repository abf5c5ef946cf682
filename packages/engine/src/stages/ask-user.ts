// An agent's own questions. Each is an ordinary question of the run, so it notifies, parks the run and outlasts a restart.
import { type AgentQuestion, ANSWERED, ASK_USER, type AskUser, questionKey } from "@fabro/agent";
import { unansweredCalls } from "@fabro/models/client";
import type { Question, QuestionState } from "@fabro/protocol";
import {
  describeAnswer,
  excerpt,
  formatDuration,
  hasSteerFor,
  keepHeadAndTail,
  splitAccelerator,
} from "@fabro/protocol";
import type { StageContext } from "../run-context.ts";

const MAX_CONTEXT_BYTES = 16 * 1024;
const STEERED = "The operator did not answer, and stopped the wait. If a steer from them follows, act on that.";

const NOT_ASKED =
  "The question was not asked, because the operator had just steered you. Ask again if you still need to.";

const unanswered = (waitedMs: number): string =>
  `Nobody answered within ${formatDuration(waitedMs)}. That is not consent. Go on with your best judgement, prefer what is easy to reverse, and state your assumption in your final reply. The operator is probably away, so do not ask again.`;

/** The keys are letters that no label is, so that the answer "2" or "C" always means that label. */
function questionOf({ question, options, allowsSeveral }: AgentQuestion): Omit<Question, "question_id" | "stage"> {
  const keys = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"].filter(
    (key) => !options.some(({ label }) => label.toUpperCase() === key),
  );
  const described = options.flatMap(({ label, description }) => (description ? `${label}: ${description}` : []));
  const type = allowsSeveral ? "multi_select" : "multiple_choice";
  return {
    question,
    question_type: options.length > 0 ? type : "freeform",
    // With its key in front, a label such as "B - other" is not taken for a key and a text.
    options: options.map(({ label }, at) => ({ key: keys[at] ?? "", label: `[${keys[at]}] ${excerpt(label, 200)}` })),
    allow_freeform: true,
    context_display: keepHeadAndTail(described.join("\n"), MAX_CONTEXT_BYTES) || undefined,
    needs_person: true,
  };
}

/** The answer in words, with its note. Undefined if the question was closed without one. */
function answerIn({ question, closed }: QuestionState): string | undefined {
  if (!closed || !["text", "selected", "multi_selected"].includes(closed.answer.kind)) return undefined;
  const answer = describeAnswer(question, closed.answer, ({ label }) => splitAccelerator(label).text);
  return closed.note ? `${answer}\nTheir note: ${closed.note}` : answer;
}

/** Undefined if the stage's agent may not ask. */
export function askUserOf({ run, node, scope, progress }: StageContext): AskUser | undefined {
  const { ask_timeout_ms: timeoutMs, auto_approve } = run.spec.settings;
  const { questions: all, steers, isUnattended } = run.runState;
  // A call that had asked before the run was resumed still has to get its answer.
  const hasAsked = unansweredCalls(progress.conversation.turns).some(({ name }) => name === ASK_USER);
  if (timeoutMs === undefined || auto_approve || node.kind !== "agent" || (isUnattended && !hasAsked)) return undefined;

  const ask = (callId: string, question: AgentQuestion, position: number): string =>
    run.interviewer.ask(
      { ...scope, tool_call_id: callId },
      {
        ...questionOf(question),
        stage: node.id,
        timeout_seconds: timeoutMs / 1000 || undefined,
        agent_question: position,
      },
    );
  const ifOver = (id: string): QuestionState | undefined => {
    const asked = all.get(id);
    return asked?.closed || asked?.isCallInterrupted ? asked : undefined;
  };

  return async (session, callId, questions, signal) => {
    const answers: string[] = [];
    const told = (): string[] =>
      answers.map(
        (answer, at) => `${ANSWERED}${questions.length > 1 ? ` "${questions[at]?.question}"` : ""}: ${answer}`,
      );
    const endWith = (reason: string): { output: string } => ({ output: [...told(), reason].join("\n\n") });
    for (const [position, question] of questions.entries()) {
      const mayAsk = !signal.aborted && !hasSteerFor(steers, scope);
      const id =
        session.conversation.questionIds.get(questionKey(callId, position)) ??
        (mayAsk && ask(callId, question, position));
      if (!id) return endWith(NOT_ASKED);
      // An answer that came just before an interrupt still counts.
      const asked =
        ifOver(id) ?? (await session.steers.whileIdle(run.until(() => ifOver(id), signal)).catch(() => ifOver(id)));
      const answer = asked && answerIn(asked);
      if (answer === undefined)
        return endWith(asked?.closed?.answer.kind === "timeout" ? unanswered(timeoutMs) : STEERED);
      answers.push(answer);
    }
    return { output: told().join("\n\n"), answers };
  };
}
