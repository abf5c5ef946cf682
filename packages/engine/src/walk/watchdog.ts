import type { Reporter } from "@fabro/protocol";
import { formatDuration, isContainer } from "@fabro/protocol";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import type { Lane } from "../state/lane.ts";

const DEFAULT_STALL_MS = 30 * 60_000;

/** Whether silence from this lane means that it is stuck, and not that it waits for a person, a time or a provider. */
function shouldBeBusy({ graph, steering }: RunContext, { step }: Lane): boolean {
  if (step.at !== "stage") return false;
  const { id, nodeId, questionId } = step.stage;
  const { kind } = graph.node(nodeId);
  return !isContainer(kind) && kind !== "wait" && questionId === undefined && !steering.isHeld(id);
}

/** Aborts a run that has been silent for its `stall_timeout`. It counts ticks, so that time asleep costs one at most. */
export function watchForStalls(run: RunContext, controller: AbortController): { reporter: Reporter; stop(): void } {
  const limitMs = run.spec.graph.attrs.stall_timeout ?? DEFAULT_STALL_MS;
  const tickMs = Math.max(1, Math.min(1000, limitMs / 10));
  let idleMs = 0;
  const tick = (): void => {
    idleMs = [...run.state.lanes.values()].some((lane) => shouldBeBusy(run, lane)) ? idleMs + tickMs : 0;
    if (idleMs <= limitMs || controller.signal.aborted) return;
    run.reporter.emit({
      event: "watchdog.timeout",
      actor: { kind: "system", system_kind: "watchdog" },
      properties: { idle_seconds: limitMs / 1000 },
    });
    controller.abort(
      new RunFailure(
        `The run stalled: nothing happened for ${formatDuration(limitMs)}. Raise stall_timeout if that is normal here.`,
      ),
    );
  };
  const timer = limitMs > 0 ? setInterval(tick, tickMs) : undefined;
  const noticing =
    <Draft extends { event: string }>(send: (draft: Draft) => void) =>
    (draft: Draft): void => {
      if (draft.event !== "stage.clock") idleMs = 0;
      send(draft);
    };
  return {
    reporter: { ...run.reporter, emit: noticing(run.reporter.emit), live: noticing(run.reporter.live) },
    stop: () => clearInterval(timer),
  };
}
