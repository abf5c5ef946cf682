import { describeStatus } from "@fabro/format";
import { isFinished, type RunState, steerTargetsOf, summaryOf } from "@fabro/protocol";

/** Whether a run that has ended has a conversation to continue. */
export const hadAgent = ({ stages }: RunState): boolean => [...stages.values()].some(({ kind }) => kind === "agent");

/** Why a steer would not reach an agent now. Undefined if it would. */
export function obstacleTo(state: RunState): string | undefined {
  const run = summaryOf(state, null);
  if (isFinished(run.status))
    return hadAgent(state)
      ? "The run has ended. What you send continues it as a new run, with the same files and conversation."
      : "The run has ended, and had no agent stage to continue.";
  if (steerTargetsOf(state).length === 0) return "No agent stage is running or ahead, so a steer would reach nobody.";
  if (/^paus/.test(describeStatus(run))) return "The run is paused. A steer waits until it goes on.";
  if (run.status.kind === "submitted") return "The run has not been started. A steer waits for its first agent.";
  return undefined;
}
