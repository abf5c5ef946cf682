import { formatClock } from "@fabro/format";
import type { AnswerRequest, QuestionState, RunState } from "@fabro/protocol";
import { noteOf, questionsForPeople, splitAccelerator } from "@fabro/protocol";
import { type ReactNode, useEffect } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { useValue } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Ticking } from "../ui/parts.tsx";
import { type AnswerDraft, answerDraft, rescueDraft } from "./answer-draft.ts";

/** `place` changes whenever the card may have moved to where another was. */
function QuestionCard({ runId, asked, place }: { runId: string; asked: QuestionState; place: string }): ReactNode {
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
  const answer = (choice: AnswerRequest): void =>
    run(() => {
      const answer_id = ulid();
      change({ sent: { words, note, answerId: answer_id } });
      const remark = choice.value === undefined ? noteOf(words, note) : noteOf(note);
      return client.answer(runId, question_id, { ...choice, answer_id, note: remark });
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
        <QuestionCard key={asked.question.question_id} runId={runId} asked={asked} place={place} />
      ))}
    </div>
  );
}
