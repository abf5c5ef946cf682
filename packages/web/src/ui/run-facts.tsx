import { briefStatus, describeSpending, elapsedOf, formatClock, markOf } from "@fabro/format";
import { isFinished, type RunSummary } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Badge, Ticking } from "./parts.tsx";

export function titleOf({ name, workflow_slug, group }: RunSummary): string {
  return (name ?? workflow_slug) + (group ? `, attempt ${group.attempt}` : "");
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
