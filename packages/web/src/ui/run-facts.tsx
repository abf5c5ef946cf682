import { briefStatus, describeSpending, elapsedOf, formatClock, markOf } from "@fabro/format";
import { isFinished, type RunSummary } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Badge, Ticking } from "./parts.tsx";

export const titleOf = (run: RunSummary): string => run.name ?? run.workflow_slug;

export function RunBadge({ run }: { run: RunSummary }): ReactNode {
  return <Badge mark={markOf(run)}>{briefStatus(run)}</Badge>;
}

export function RunFacts({ run, before = [] }: { run: RunSummary; before?: string[] }): ReactNode {
  const text = (): string => {
    const elapsed = elapsedOf(run, Date.now());
    const facts = [
      ...before,
      elapsed !== null && formatClock(elapsed),
      ...describeSpending(run.total_tokens, run.total_usd_micros, run.estimated),
    ];
    return facts.filter(Boolean).join(" · ");
  };
  return <p className="facts">{isFinished(run.status) ? text() : <Ticking text={text} />}</p>;
}
