import { formatClock } from "@fabro/format";
import type { AnswerRequest, LineComment, QuestionState, RunState } from "@fabro/protocol";
import { noteOf, placeOf, plural, questionsForPeople, splitAccelerator } from "@fabro/protocol";
import { type ReactNode, useEffect } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { useValue } from "../data/stored.ts";
import { addOpenComment } from "../review/open-comment.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Ticking } from "../ui/parts.tsx";
import { type AnswerDraft, answerDraft, rescueDraft } from "./answer-draft.ts";
import { changeDraft, draftOf } from "./draft.ts";

const inWords = (comment: LineComment): string =>
  `${placeOf(comment)}${comment.side === "old" ? ", as it was" : ""}: ${comment.text ?? ""}`;

/** `place` changes whenever the card may have moved to where another was. */
function QuestionCard({ state, asked, place }: { state: RunState; asked: QuestionState; place: string }): ReactNode {
  const { runId } = state;
  const {
    question_id,
    question,
    options,
    allow_freeform,
    context_display,
    timeout_seconds,
    question_type,
    to,
    needs_person,
    permits_tool,
  } = asked.question;
  const draft = answerDraft(runId, asked);
  const { words, note, ticked = [] } = useValue(draft);
  const { run, isBusy, error } = useAction();
  const change = (part: Partial<AnswerDraft>): void => draft.set({ ...draft.get(), ...part });
  // A steer is not taken at a gate, and one sent after the answer would come too late for the next agent's start.
  const isGate = state.stages.get(asked.scope.stage_id ?? "")?.kind === "human";
  const commentCount = useValue(draftOf(runId)).comments.length;
  const answer = (choice: AnswerRequest): void =>
    run(async () => {
      const problem = isGate && addOpenComment(runId);
      if (problem) throw new Error(problem);
      const review = (isGate ? draftOf(runId).get().comments : []).map(inWords);
      const answer_id = ulid();
      change({ sent: { words, note, answerId: answer_id } });
      const remark = noteOf(choice.value === undefined ? words : "", note, ...review);
      await client.answer(runId, question_id, { ...choice, answer_id, note: remark });
      changeDraft(runId, ({ comments }) => ({ comments: comments.filter((each) => !review.includes(inWords(each))) }));
    });
  const about = (): string => {
    const left =
      timeout_seconds && `${formatClock(Date.parse(asked.askedAt) + timeout_seconds * 1000 - Date.now())} left`;
    return [asked.scope.stage_id, to && `for ${to}`, left].filter(Boolean).join(" · ");
  };
  const takesSeveral = question_type === "multi_select";
  // A command that is to be allowed must be seen exactly as it will run.
  const isCode = needs_person || permits_tool !== undefined;

  return (
    <section className="question" aria-label={`Question from ${asked.scope.stage_id}`}>
      <div className="bar">
        <h2>{question}</h2>
        <p className="facts">
          <Ticking text={about} />
        </p>
      </div>
      {context_display && (
        <div className="context">{isCode ? <pre>{context_display}</pre> : <Markdown text={context_display} />}</div>
      )}
      <Failure error={error} />
      {isGate && commentCount > 0 && (
        <p className="facts">The answer takes your {plural(commentCount, "comment")} on the code along.</p>
      )}
      <div className="bar choices">
        {options.map(({ key, label }) =>
          takesSeveral ? (
            <label key={key}>
              <input
                type="checkbox"
                checked={ticked.includes(key)}
                onChange={({ target }) =>
                  change({ ticked: target.checked ? [...ticked, key] : ticked.filter((other) => other !== key) })
                }
              />{" "}
              {splitAccelerator(label).text}
            </label>
          ) : (
            <GuardedButton
              about={place}
              key={key}
              disabled={isBusy}
              onClick={() => answer({ selected_option_key: key })}
            >
              {splitAccelerator(label).text}
            </GuardedButton>
          ),
        )}
        {takesSeveral && (
          <GuardedButton
            about={place}
            disabled={isBusy || ticked.length === 0}
            onClick={() => answer({ selected_option_keys: ticked })}
          >
            Answer with these
          </GuardedButton>
        )}
        {options.length > 0 && (
          <input
            aria-label="Note"
            placeholder={`A note for the ${permits_tool === undefined ? "next " : ""}agent (optional)`}
            value={note}
            onChange={(event) => change({ note: event.target.value })}
          />
        )}
      </div>
      {allow_freeform && (
        <div className="bar">
          <textarea
            rows={1}
            aria-label="Your own answer"
            placeholder="Answer in your own words"
            value={words}
            onChange={(event) => change({ words: event.target.value })}
          />
          <GuardedButton
            about={place}
            disabled={isBusy || words.trim() === ""}
            onClick={() => answer({ value: words })}
          >
            Answer
          </GuardedButton>
        </div>
      )}
    </section>
  );
}

export function QuestionCards({ state }: { state: RunState }): ReactNode {
  const { runId, questions, openQuestions } = state;
  const closedCount = questions.size - openQuestions.size;
  useEffect(() => {
    if (closedCount === 0) return;
    for (const asked of questions.values()) if (asked.closed) rescueDraft(runId, asked);
  }, [runId, questions, closedCount]);
  const open = questionsForPeople(state);
  const place = open.map(({ question }) => question.question_id).join();
  return (
    <div className="questions" aria-live="polite">
      {open.map((asked) => (
        <QuestionCard key={asked.question.question_id} state={state} asked={asked} place={place} />
      ))}
    </div>
  );
}
