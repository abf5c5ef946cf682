import { classesOf, type Fidelity } from "@fabro/protocol";
import type { StageContext } from "../run-context.ts";

function statedFidelity({ run, node, progress }: StageContext): Fidelity {
  return progress.via.fidelity ?? node.attrs.fidelity ?? run.graph.ownerOf(node.id).attrs.default_fidelity ?? "compact";
}

/** The thread that an agent stage at `full` fidelity continues. Defaults to the lane's last thread. */
export function threadOf(stage: StageContext): string | undefined {
  const { run, lane, node, progress } = stage;
  if (node.kind !== "agent" || statedFidelity(stage) !== "full") return undefined;
  const named = progress.via.thread_id ?? node.attrs.thread_id ?? run.graph.ownerOf(node.id).attrs.default_thread;
  return named ?? classesOf(node)[0] ?? lane.lastThreadId ?? node.id;
}

/** Which preamble a stage gets. `full` has almost none, so it applies only where the conversation holds the history. */
export function fidelityOf(stage: StageContext): Fidelity {
  const stated = statedFidelity(stage);
  const isNewInBranch = stage.lane.kind === "branch" && stage.progress.conversation.turns.length === 0;
  return stated === "full" && (stage.node.kind !== "agent" || isNewInBranch) ? "summary:high" : stated;
}
