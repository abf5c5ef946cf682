import type { Actor, Caps, EventDraft, RunState } from "@fabro/protocol";
import { FabroError, isFinished, passedCap, shortId, statusOf, statusWord, withNewCaps } from "@fabro/protocol";
import type { Run } from "../runs/run.ts";

export function wrongState(state: RunState, verb: string): FabroError {
  const [id, status] = [shortId(state.runId), statusOf(state)];
  const next = { failed: "resume", archived: "unarchive", succeeded: "fork" }[status.kind as string];
  const hint = next && (verb === "start" || verb === "resume") ? ` Try: fabro ${next} ${id}` : "";
  return new FabroError("wrong_run_state", `Cannot ${verb} run ${id}: its status is ${statusWord(status)}.${hint}`);
}

/** Each returns the events to append for a request. A repeated request returns none, so a client can retry. */
const CONTROLS = {
  cancel(state: RunState): EventDraft[] {
    const { phase } = state;
    if (state.cancelRequested || (phase.kind === "failed" && phase.reason === "cancelled")) return [];
    if (isFinished(phase)) throw wrongState(state, "cancel");
    return [{ event: "run.cancel.requested", properties: { action: "cancel" } }];
  },
  pause(state: RunState): EventDraft[] {
    if (isFinished(state.phase)) throw wrongState(state, "pause");
    return state.pauseRequested ? [] : [{ event: "run.pause.requested", properties: { action: "pause" } }];
  },
  unpause(state: RunState, asked: Caps): EventDraft[] {
    if (isFinished(state.phase)) throw wrongState(state, "unpause");
    const { billing } = state;
    const caps = withNewCaps(billing.caps, asked);
    const isChanged = JSON.stringify(caps) !== JSON.stringify(billing.caps);
    const passed = (state.passedCap !== undefined || isChanged) && passedCap({ ...billing, caps });
    if (passed)
      throw new FabroError(
        "wrong_run_state",
        `${passed.message} To go on: fabro unpause ${shortId(state.runId)} ${passed.flag}`,
      );
    if (asked.max_cost_usd !== undefined && isChanged && billing.total.hasUncounted)
      throw new FabroError(
        "invalid_request",
        "The price of a model in this run is unknown. Use --max-total-tokens instead.",
      );
    if (!isChanged && !state.pauseRequested && ![...state.activeStages].some(({ held }) => held)) return [];
    return [
      { event: "run.unpause.requested", properties: { action: "unpause", ...asked } },
      { event: "run.unpaused", properties: {} },
    ];
  },
};

export type Control = keyof typeof CONTROLS;

/** Resolves once the request is synced, and the driver has had its turn to act on it. */
export async function control(run: Run, name: Control, actor: Actor, caps: Caps = {}): Promise<void> {
  if (name === "unpause" && run.heldByParent) throw new FabroError("wrong_run_state", run.heldByParent);
  await run.exclusively((append) => append(CONTROLS[name](run.state, caps).map((draft) => ({ ...draft, actor }))));
  await run.exclusively(() => {});
}
