import type { Hook, HookDecision, HookEvent, ProcessId, Scope } from "@fabro/protocol";
import { excerpt, formatDuration, messageOf, withScope, workingDirectoryOf } from "@fabro/protocol";
import { TimedOut, withTimeLimit } from "@fabro/system";
import { hookMatches } from "@fabro/workflow/runtime";
import type { RunContext } from "../run-context.ts";
import { type HookCall, postHook, runHookScript } from "./actions.ts";
import { askHookModel } from "./model-hook.ts";

export interface HookTrigger {
  event: HookEvent;
  /** Distinguishes this firing from the event's others in the run. Stable across a relaunch. */
  occasion?: string;
  input?: Record<string, unknown>;
  scope?: Scope;
  /** An isolated branch's worktree. */
  directory?: string;
  /** The sub-agent whose call this is about. */
  subAgentId?: string;
  /** The run has finished except for its final hooks, so it can no longer pause. */
  isAtEnd?: boolean;
}

const MATCHER_FIELDS = ["node_id", "handler_type", "edge_from", "edge_to", "tool_name", "native_tool_name"];

/**
 * Runs the event's hooks in order, except those that the journal shows as done, and returns their decision:
 * a block, which stops the list, or else the first skip or override.
 */
export async function fireHooks(run: RunContext, trigger: HookTrigger, signal: AbortSignal): Promise<HookDecision> {
  const { event, input = {} } = trigger;
  const subjects = MATCHER_FIELDS.map((key) => input[key] as string | undefined);
  // A rule on writing must hold whichever edit tool the model has.
  if (input.tool_name === "apply_patch") subjects.push("write_file", "edit_file");
  let result: HookDecision = { decision: "proceed" };
  for (const [index, hook] of (run.state.isDryRun ? [] : (run.spec.settings.hooks ?? [])).entries()) {
    if (hook.event !== event || !hookMatches(hook, subjects)) continue;
    const occasion = `${event}:${index}:${trigger.occasion ?? ""}`;
    if (!run.state.hookDecisions.has(occasion)) await runHook(run, hook, { ...trigger, occasion }, signal);
    const decided = run.state.hookDecisions.get(occasion);
    if (!hook.blocking || !decided) continue;
    if (decided.decision === "block")
      return {
        decision: "block",
        reason: `Blocked by the hook "${hook.name}"${decided.reason ? `: ${decided.reason}` : "."}`,
      };
    if (result.decision === "proceed") result = decided;
  }
  return result;
}

async function runHook(
  run: RunContext,
  hook: Hook,
  trigger: HookTrigger & { occasion: string },
  outer: AbortSignal,
): Promise<void> {
  const { event, occasion, scope = {} } = trigger;
  const { action, timeout_ms } = hook;
  const reporter = withScope(run.reporter, scope);
  const about = { hook: hook.name, hook_event: event, occasion };
  const input = run.redactor.value({ event, run_id: run.runId, workflow_name: run.spec.graph.name, ...trigger.input });
  const announce = (process?: ProcessId): Promise<void> => {
    reporter.emit({ event: "hook.started", properties: { ...about, ...process } });
    return reporter.synced();
  };
  const site = {
    cwd: workingDirectoryOf(run.spec, trigger.directory),
    worktree: trigger.directory,
    name: occasion,
    reporter,
  };
  const act = (call: HookCall): Promise<HookDecision> => {
    if (action.type === "script") return runHookScript(call, action);
    return action.type === "http" ? postHook(call, action) : askHookModel(call, action);
  };

  let isHeld = false;
  const beforeSpending = async (signal: AbortSignal): Promise<void> => {
    if (!run.steering.isCapReached()) return;
    if (trigger.isAtEnd) throw new Error("The run has reached its cap, so the model was not asked.");
    isHeld = true;
    await run.steering.holding(scope.stage_id, trigger.subAgentId).whileHeld(signal, "to spend");
    isHeld = false;
  };

  const began = performance.now();
  const attempt = (signal: AbortSignal): Promise<HookDecision & { error?: string }> =>
    act({ run, input, site, announce, beforeSpending, signal }).catch(
      (thrown: unknown): HookDecision & { error?: string } => {
        outer.throwIfAborted();
        const error =
          signal.reason instanceof TimedOut
            ? `It timed out after ${formatDuration(timeout_ms ?? 0)}.`
            : messageOf(thrown);
        const advice =
          action.type === "http" && hook.blocking ? " If the hook only reports, set blocking = false." : "";
        // A guard that cannot answer has not said yes.
        return hook.blocking || action.type === "script"
          ? { decision: "block", reason: error + advice }
          : { decision: "proceed", error };
      },
    );
  // Time spent waiting for the cap to be raised does not count toward the hook's timeout.
  const result = await withTimeLimit(timeout_ms, outer, attempt, { usedMs: 0, isRunning: () => !isHeld });
  const reason = result.reason && excerpt(result.reason, 4000);
  reporter.emit({
    event: "hook.completed",
    properties: { ...about, ...result, reason, duration_ms: Math.round(performance.now() - began) },
  });
}
