import { formatDuration, isContainer, type Reporter } from "@fabro/protocol";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import type { Lane } from "../state/lane.ts";

const DEFAULT_STALL_MS = 30 * 60_000;

/** False while the lane waits for a person, a timer or a provider, when silence does not mean a stall. */
function shouldBeBusy({ graph, steering }: RunContext, { step }: Lane): boolean {
  if (step.at !== "stage") return false;
  const { id, nodeId, questionId } = step.stage;
  const { kind } = graph.node(nodeId);
  return !isContainer(kind) && kind !== "wait" && questionId === undefined && !steering.isHeld(id);
}

/** Aborts a run that is silent for its `stall_timeout`. Counts ticks, so a system sleep adds only one tick. */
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
  const resettingIdle =
    <Draft extends { event: string }>(send: (draft: Draft) => void) =>
    (draft: Draft): void => {
      if (draft.event !== "stage.clock") idleMs = 0;
      send(draft);
    };
  return {
    reporter: { ...run.reporter, emit: resettingIdle(run.reporter.emit), live: resettingIdle(run.reporter.live) },
    stop: () => clearInterval(timer),
  };
}
