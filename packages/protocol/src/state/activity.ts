import type { LiveDraft, WatchedEvent } from "../events/events.ts";

/** More than any window shows of a tool's or a command's output. */
const MAX_OUTPUT_LENGTH = 16_384;

export interface OpenCall {
  name: string;
  arguments: unknown;
  /** A sub-agent made it. */
  isFromSubAgent: boolean;
  /** The end of the call's output so far. */
  output: string;
}

/** A stage's output in progress. Each part is cleared once its final form is journaled, or it is discarded. */
export interface StageActivity {
  thinking: string;
  reply: string;
  /** The end of a command stage's output. */
  output: string;
  calls: Map<string, OpenCall>;
}

/** By stage: a fold over journaled and live events. */
export type Activity = Map<string, StageActivity>;

/** Call ids are unique only within one session, so a sub-agent's key includes its session id. */
function callKey({ parent_session_id, session_id, tool_call_id }: WatchedEvent): string {
  return `${parent_session_id === undefined ? "" : session_id}/${tool_call_id}`;
}

/** The call that a tool event is about. Call this before applying the event. */
export function callOf(activity: Activity, event: WatchedEvent): OpenCall | undefined {
  return activity.get(event.stage_id ?? "")?.calls.get(callKey(event));
}

export function applyToActivity(activity: Activity, event: WatchedEvent): void {
  if (event.event === "worker.started") for (const stage of activity.values()) stage.thinking = stage.reply = "";
  if (event.event === "run.completed" || event.event === "run.failed")
    for (const stage of activity.values()) clearText(stage);
  if (event.stage_id === undefined) return;
  if (event.event === "stage.completed" || event.event === "stage.failed") return void activity.delete(event.stage_id);
  if (!/^(?:agent\.|command\.|stage\.activity)/.test(event.event)) return;

  const stage = activity.get(event.stage_id) ?? { thinking: "", reply: "", output: "", calls: new Map() };
  activity.set(event.stage_id, stage);
  applyToCalls(stage.calls, event);
  // A sub-agent's text is for its parent, and is not shown to watchers.
  if (event.parent_session_id === undefined) applyToText(stage, event);
}

/** The live events that bring another watcher's `Activity` up to date with this one. */
export function activityDrafts(activity: Activity): LiveDraft[] {
  return [...activity].map(([stage_id, { calls, ...texts }]) => {
    const call_outputs = Object.fromEntries([...calls].map(([key, { output }]) => [key, output]));
    return { event: "stage.activity", stage_id, properties: { ...texts, call_outputs } };
  });
}

function clearText(stage: StageActivity): void {
  stage.thinking = stage.reply = stage.output = "";
}

function applyToCalls(calls: Map<string, OpenCall>, event: WatchedEvent): void {
  if (event.event === "agent.tool.started") {
    const { tool_name: name, arguments: args } = event.properties;
    const isFromSubAgent = event.parent_session_id !== undefined;
    calls.set(callKey(event), { name, arguments: args, isFromSubAgent, output: "" });
  } else if (event.event === "agent.tool.output.delta") {
    const call = calls.get(callKey(event));
    if (call) call.output = (call.output + event.properties.delta).slice(-MAX_OUTPUT_LENGTH);
  } else if (event.event === "agent.tool.completed") {
    calls.delete(callKey(event));
  } else if (event.event === "stage.activity") {
    for (const [key, call] of calls) call.output = event.properties.call_outputs[key] ?? "";
  }
}

function applyToText(stage: StageActivity, event: WatchedEvent): void {
  switch (event.event) {
    case "stage.activity":
      ({ thinking: stage.thinking, reply: stage.reply, output: stage.output } = event.properties);
      return;
    case "agent.text.delta":
      stage.reply += event.properties.delta;
      return;
    case "agent.reasoning.delta":
      stage.thinking += event.properties.delta;
      return;
    case "command.output.delta":
      stage.output = (stage.output + event.properties.delta).slice(-MAX_OUTPUT_LENGTH);
      return;
    case "agent.output.replace":
      clearText(stage);
      stage.reply = event.properties.text;
      return;
    // `agent.output.replace` is a live event and may be missed, so journaled events also clear an abandoned reply.
    case "agent.steering.injected":
      if (event.properties.kind === "interrupt") clearText(stage);
      return;
    case "agent.llm.retry":
    case "agent.llm.waiting":
    case "agent.failover":
    case "agent.message":
    case "command.started":
    case "command.completed":
      return clearText(stage);
  }
}
