import type { Fidelity } from "@fabro/protocol";
import { classesOf } from "@fabro/protocol";
import type { StageContext } from "../run-context.ts";

function statedFidelity({ run, node, progress }: StageContext): Fidelity {
  return progress.via.fidelity ?? node.attrs.fidelity ?? run.graph.ownerOf(node.id).attrs.default_fidelity ?? "compact";
}

/** The thread that an agent stage at `full` continues. With none named, it is that of the lane's last such stage. */
export function threadOf(stage: StageContext): string | undefined {
  const { run, lane, node, progress } = stage;
  if (node.kind !== "agent" || statedFidelity(stage) !== "full") return undefined;
  const named = progress.via.thread_id ?? node.attrs.thread_id ?? run.graph.ownerOf(node.id).attrs.default_thread;
  return named ?? classesOf(node)[0] ?? lane.lastThreadId ?? node.id;
}

/** Which preamble a stage gets. `full` has none, so it is kept for stages whose conversation can carry the past. */
export function fidelityOf(stage: StageContext): Fidelity {
  const stated = statedFidelity(stage);
  const isNewInBranch = stage.lane.kind === "branch" && stage.progress.conversation.turns.length === 0;
  return stated === "full" && (stage.node.kind !== "agent" || isNewInBranch) ? "summary:high" : stated;
}
