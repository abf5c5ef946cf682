import { briefStatus, describeSpending, elapsedOf, formatClock, markOf } from "@fabro/format";
import { excerpt, isFinished, type RunSummary } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Badge, Ticking } from "./parts.tsx";

const MAX_TITLE_LENGTH = 60;

/** Every task has the workflow "exec", so one without a name goes by its text. */
const goesByGoal = ({ name, workflow_slug }: RunSummary): boolean => !name && workflow_slug === "exec";

export function titleOf(run: RunSummary): string {
  const title = goesByGoal(run) ? excerpt(run.title, MAX_TITLE_LENGTH) : (run.name ?? run.workflow_slug);
  return title + (run.group ? `, attempt ${run.group.attempt}` : "");
}

/** Draws nothing if the run's title says all of it. */
export function Goal({ run, text }: { run: RunSummary; text: string }): ReactNode {
  if (text === "" || (goesByGoal(run) && titleOf(run).startsWith(text.trim()))) return null;
  return (
    <p className="clamped" title={text}>
      {text}
    </p>
  );
}

export function RunBadge({ run }: { run: RunSummary }): ReactNode {
  return <Badge mark={markOf(run)}>{briefStatus(run)}</Badge>;
}

export function RunFacts({ run, before = [] }: { run: RunSummary; before?: string[] }): ReactNode {
  const facts = (): string => {
    const elapsed = elapsedOf(run, Date.now());
    const amounts = [
      ...(elapsed === null ? [] : [formatClock(elapsed)]),
      ...describeSpending(run.total_tokens, run.total_usd_micros, run.estimated),
    ];
    // An amount is never split across lines.
    return [...before.filter(Boolean), ...amounts.map((amount) => amount.replaceAll(" ", "\u00a0"))].join(" · ");
  };
  return <p className="facts">{isFinished(run.status) ? facts() : <Ticking text={facts} />}</p>;
}
