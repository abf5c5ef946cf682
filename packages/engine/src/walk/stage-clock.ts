import type { Clock } from "@fabro/system";
import type { StageContext } from "../run-context.ts";

const READINGS = 10;

/** The time that counts toward a stage's limit. It is journaled ten times on the way, so a crash forgets a tenth at most. */
export function clockOf({ run, progress, reporter }: StageContext, limitMs: number): Clock {
  return {
    usedMs: progress.workedMs,
    isRunning: () => !run.steering.isHeld(progress.id),
    onTick(worked_ms) {
      if (worked_ms - progress.workedMs >= limitMs / READINGS)
        reporter.emit({ event: "stage.clock", properties: { worked_ms } });
    },
  };
}
