import { type ReactNode, useEffect, useRef, useState } from "react";
import { Path, Problem } from "../ui/parts.tsx";
import { isSendKey } from "../ui/send-key.ts";
import type { Range } from "./lines.ts";
import type { OpenComment } from "./open-comment.ts";

interface Props {
  comment: OpenComment;
  onChange(comment: OpenComment): void;
  /** Returns the problem if the comment cannot be added. */
  onAdd(): string | undefined;
  onDiscard(): void;
}

export function CommentForm({ comment, onChange, onAdd, onDiscard }: Props): ReactNode {
  const { file, side, line, end_line, text } = comment;
  const [problem, setProblem] = useState<string>();
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => void (file && box.current?.focus()), [file.path]);
  const change = (part: Partial<OpenComment>): void => {
    setProblem(undefined);
    onChange({ ...comment, ...part });
  };
  const add = (): void => setProblem(onAdd());
  const lineInput = (name: "line" | "end_line", label: string): ReactNode => (
    <input
      type="number"
      aria-label={label}
      min={1}
      required
      value={comment[name] || ""}
      onChange={({ target: { valueAsNumber } }) => {
        const value = valueAsNumber || 0;
        change(name === "line" && line === end_line ? { line: value, end_line: value } : { [name]: value });
      }}
    />
  );
  return (
    <form
      className="comment-form"
      aria-label="Comment"
      onSubmit={(event) => {
        event.preventDefault();
        add();
      }}
    >
      <div className="bar">
        <Path path={file.path} />
        <div className="bar end">
          <select
            aria-label="Side"
            value={side}
            onChange={({ target }) => change({ side: target.value as Range["side"] })}
          >
            <option value="new">New lines</option>
            <option value="old">Old lines</option>
          </select>
          {lineInput("line", "First line")} to {lineInput("end_line", "Last line")}
        </div>
      </div>
      <Problem>{problem}</Problem>
      <div className="bar">
        <textarea
          ref={box}
          aria-label="Your comment"
          placeholder="What should change here?"
          rows={1}
          value={text}
          onChange={({ target }) => change({ text: target.value })}
          onKeyDown={(event) => {
            if (!isSendKey(event)) return;
            event.preventDefault();
            add();
          }}
        />
        <button type="button" onClick={onDiscard}>
          Discard
        </button>
        <button type="submit" className="primary" disabled={text.trim() === ""}>
          Add to the review
        </button>
      </div>
    </form>
  );
}
