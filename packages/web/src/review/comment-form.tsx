import { type FileDiff, type LineComment, MAX_COMMENT_LINES, steerTextProblem } from "@fabro/protocol";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Path, Problem } from "../ui/parts.tsx";
import { pathOn, quoteOf, type Range } from "./lines.ts";

/** A comment that is being written. It has its file's diff as it was then, since the agent may go on changing it. */
export interface OpenComment extends Range {
  file: FileDiff;
  text: string;
  /** The comment that it replaces. */
  edited?: LineComment;
}

function problemWith(comment: OpenComment): string | undefined {
  if (comment.end_line - comment.line >= MAX_COMMENT_LINES)
    return `A comment covers ${MAX_COMMENT_LINES} lines at most.`;
  if (quoteOf(comment.file, comment) === undefined) return "Pick lines that the diff shows, with no gap between them.";
  return steerTextProblem(comment.text.trim());
}

interface Props {
  comment: OpenComment;
  onChange(comment: OpenComment): void;
  /** With no comment if it was cancelled. */
  onClose(made?: LineComment): void;
}

export function CommentForm({ comment, onChange, onClose }: Props): ReactNode {
  const { file, side, line, end_line, text } = comment;
  const [problem, setProblem] = useState<string>();
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => void (file && box.current?.focus()), [file.path]);
  const change = (part: Partial<OpenComment>): void => {
    setProblem(undefined);
    onChange({ ...comment, ...part });
  };
  const add = (): void => {
    const found = problemWith(comment);
    if (found) setProblem(found);
    else onClose({ path: pathOn(file, side), side, line, end_line, text: text.trim(), quote: quoteOf(file, comment) });
  };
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
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            add();
          }}
        />
        <button type="button" onClick={() => onClose()}>
          Discard
        </button>
        <button type="submit" className="primary" disabled={text.trim() === ""}>
          Add to the review
        </button>
      </div>
    </form>
  );
}
