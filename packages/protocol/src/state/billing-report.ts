import type { BillingReport } from "../api/reports.ts";
import { OTHER_ROWS, tokensOf } from "./billing.ts";
import type { RunState } from "./run-state.ts";

/** The body of `GET /api/v1/runs/{id}/billing`. */
export function billingOf({ stages, billing: { total, byStage, byModel, caps }, durationMs }: RunState): BillingReport {
  const worked = [...stages.values()].filter(
    ({ id, kind }) => (kind !== "start" && kind !== "exit") || byStage.has(id),
  );
  const rowOf = (id: string, name: string, stageMs = 0): BillingReport["stages"][number] => {
    const model = [...(byStage.get(id)?.relatedIds ?? [])].at(-1);
    return {
      stage: { id, name },
      model: model === undefined ? null : { id: model },
      billing: tokensOf(byStage.get(id)),
      runtime_secs: stageMs / 1000,
    };
  };
  const rows = worked.map((stage) => rowOf(stage.id, stage.scope.node_label ?? stage.nodeId, stage.durationMs));
  for (const [id, name] of Object.entries(OTHER_ROWS)) if (byStage.has(id)) rows.push(rowOf(id, name));
  return {
    stages: rows,
    totals: {
      ...tokensOf(total),
      runtime_secs: durationMs === undefined ? rows.reduce((sum, row) => sum + row.runtime_secs, 0) : durationMs / 1000,
    },
    by_model: [...byModel].map(([id, spending]) => ({
      model: { id },
      stages: spending.relatedIds.size,
      billing: tokensOf(spending),
    })),
    caps,
  };
}
