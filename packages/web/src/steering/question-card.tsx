import type { AnswerRequest } from "@fabro/protocol/api";
import { splitAccelerator } from "@fabro/protocol/labels";
import type { QuestionState } from "@fabro/protocol/question-state";
import { formatClock } from "@fabro/protocol/words/status";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { Markdown } from "../ui/markdown.tsx";
import { Problem, Scroller, Ticking } from "../ui/parts.tsx";
import { passToComposer } from "./draft.ts";

export function QuestionCard({ runId, asked }: { runId: string; asked: QuestionState }): ReactNode {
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
  const [words, setWords] = useState("");
  const [note, setNote] = useState("");
  const [ticked, setTicked] = useState<string[]>([]);
  const { run, isBusy, error } = useAction();
  const [answer_id] = useState(() => ulid());
  const typed = useRef("");
  typed.current = `${words} ${note}`.trim();
  useEffect(
    () => () => {
      if (typed.current !== "" && asked.closed && asked.closed.answerId !== answer_id) passToComposer(typed.current);
    },
    [asked, answer_id],
  );
  const answer = (choice: AnswerRequest): void =>
    run(() => client.answer(runId, question_id, { ...choice, answer_id, note: note || undefined }));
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
        <Scroller label="Context" className="context">
          {isCode ? <pre>{context_display}</pre> : <Markdown text={context_display} />}
        </Scroller>
      )}
      <Problem>{error}</Problem>
      <div className="bar choices">
        {options.map(({ key, label }) =>
          takesSeveral ? (
            <label key={key}>
              <input
                type="checkbox"
                onChange={({ target }) =>
                  setTicked(target.checked ? [...ticked, key] : ticked.filter((other) => other !== key))
                }
              />{" "}
              {splitAccelerator(label).text}
            </label>
          ) : (
            <button key={key} type="button" disabled={isBusy} onClick={() => answer({ selected_option_key: key })}>
              {splitAccelerator(label).text}
            </button>
          ),
        )}
        {takesSeveral && (
          <button
            type="button"
            disabled={isBusy || ticked.length === 0}
            onClick={() => answer({ selected_option_keys: ticked })}
          >
            Answer with these
          </button>
        )}
        {options.length > 0 && (
          <input
            aria-label="Note"
            placeholder="A note for the next agent (optional)"
            value={note}
            onChange={(event) => setNote(event.target.value)}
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
            onChange={(event) => setWords(event.target.value)}
          />
          <button type="button" disabled={isBusy || words.trim() === ""} onClick={() => answer({ value: words })}>
            Answer
          </button>
        </div>
      )}
    </section>
  );
}
