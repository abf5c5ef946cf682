// Runs and questions as a model is shown them: short, and with nothing that is empty.
import type { Client } from "@fabro/client";
import { briefStages, briefStatus, problemOf } from "@fabro/format";
import type { OpenQuestion, RunSummary } from "@fabro/protocol";
import {
  applyToReplies,
  describeOption,
  emptyReplies,
  excerpt,
  formatUsd,
  isFinished,
  keepHeadAndTail,
  summaryIn,
} from "@fabro/protocol";

const orNone = <Item>(items: readonly Item[]): readonly Item[] | undefined => (items.length > 0 ? items : undefined);

export function briefOf(run: RunSummary): object {
  const problem = problemOf(run);
  return {
    run_id: run.run_id,
    name: run.name ?? undefined,
    workflow: run.workflow_slug,
    title: run.title,
    status: briefStatus(run),
    stage: briefStages(run) || undefined,
    failed_stages: orNone(run.failed_stages),
    problem: problem && excerpt(problem, 300),
    files_changed: run.files_changed,
    cost: formatUsd(run.total_usd_micros, run.estimated),
  };
}

export function listedOf(run: RunSummary): object {
  const { labels, parent, created_at, source_directory } = run;
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  return {
    ...briefOf(run),
    created_at,
    cwd: source_directory,
    labels: excerpt(pairs.join(", "), 200) || undefined,
    parent_id: parent?.run_id,
  };
}

export function questionView(question: OpenQuestion, maxBytes: number): object {
  const { id, text, options, allow_freeform, context_display, is_from_agent, question_type } = question;
  return {
    question_id: id,
    text: keepHeadAndTail(text, maxBytes),
    context: context_display ? keepHeadAndTail(context_display, maxBytes) : undefined,
    options: orNone(options.map((option) => excerpt(describeOption(option), 80))),
    takes_several: question_type === "multi_select" || undefined,
    takes_text: allow_freeform || undefined,
    answered_by: is_from_agent ? "you or a person" : "a person only",
  };
}

/** What the run waits for, or else what its agents said at its end. Each text has `maxBytes` at most. */
export async function outcomeOf(client: Client, run: RunSummary, maxBytes: number): Promise<object> {
  if (!isFinished(run.status)) {
    const questions = run.open_questions.length > 0 ? await client.questions(run.run_id) : [];
    return {
      questions: orNone(
        questions
          .slice(0, 5)
          .map((question) => questionView(question, Math.ceil(maxBytes / Math.min(questions.length, 5)))),
      ),
    };
  }
  if (run.status.kind === "dead") return {};
  const replies = emptyReplies();
  for await (const event of client.events(run.run_id)) applyToReplies(replies, event);
  return { reply: keepHeadAndTail(summaryIn(replies), maxBytes) || undefined };
}
