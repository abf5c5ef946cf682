import type { Clock } from "@fabro/system";
import type { StageContext } from "../run-context.ts";

const CLOCK_EVENTS_PER_LIMIT = 10;

/** The time counted toward a stage's limit. Journaled at each tenth of the limit, so a crash loses little. */
export function clockOf({ run, progress, reporter }: StageContext, limitMs: number): Clock {
  return {
    usedMs: progress.workedMs,
    isRunning: () => !run.steering.isHeld(progress.id),
    onTick(worked_ms) {
      if (worked_ms - progress.workedMs >= limitMs / CLOCK_EVENTS_PER_LIMIT)
        reporter.emit({ event: "stage.clock", properties: { worked_ms } });
    },
  };
}
