import { setTimeout as delay } from "node:timers/promises";
import type { Actor } from "@fabro/protocol/shapes";
import * as z from "zod";
import { untilAborted } from "./abort.ts";
import { callsIn } from "./conversation.ts";
import { ModelError, type Reply, type ToolDefinition } from "./models/model.ts";
import type { Session } from "./session.ts";
import type { Tool } from "./tools/tool.ts";

const MAX_RETRIES = 3;
const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 60_000;
const SHOWN_START_OF_SECRET = 4;

const definitions = new WeakMap<Tool, ToolDefinition>();

function definitionOf(tool: Tool): ToolDefinition {
  let definition = definitions.get(tool);
  if (!definition) {
    const { $schema: _dialect, ...inputSchema } = z.toJSONSchema(tool.parameters, { io: "input" });
    definition = { name: tool.name, description: tool.description, inputSchema };
    definitions.set(tool, definition);
  }
  return definition;
}

export function agentActor({ id, model }: Session): Actor {
  return { kind: "agent", session_id: id, model: model.model };
}

/**
 * One attempt at the next reply. It also resolves without one, after an interrupt or a retry wait,
 * so that the loop takes any new steers before it asks again.
 */
export async function requestReply(session: Session, round: AbortSignal): Promise<void> {
  const { model, system, conversation, tools, maxTokens, reporter, workplace } = session;
  const redacting = {
    text: workplace.redactor.stream(SHOWN_START_OF_SECRET),
    reasoning: workplace.redactor.stream(SHOWN_START_OF_SECRET),
  };
  const show = (kind: "text" | "reasoning", delta: string): void => {
    if (delta !== "" && !round.aborted) reporter.live({ event: `agent.${kind}.delta`, properties: { delta } });
  };

  let reply: Reply;
  try {
    round.throwIfAborted();
    const replying = model.reply({
      system,
      turns: conversation.turns,
      tools: tools.map(definitionOf),
      maxTokens,
      signal: round,
      onDelta: (kind, delta) => show(kind, redacting[kind].push(delta)),
    });
    // An interrupt does not wait for the abort to find its way through the provider's client.
    reply = await untilAborted(replying, round);
  } catch (error) {
    reporter.live({ event: "agent.output.replace", properties: { text: "" } });
    if (!round.aborted) await waitToRetry(session, error, round);
    return;
  }
  for (const kind of ["reasoning", "text"] as const) show(kind, redacting[kind].flush());
  record(session, reply);
}

function record(session: Session, { parts, stopReason, tokens }: Reply): void {
  const { reporter, model, visit } = session;
  reporter.emit({
    event: "agent.message",
    actor: agentActor(session),
    properties: {
      text: parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join(""),
      content: parts,
      stop_reason: stopReason,
      model: model.model,
      billing: tokens,
      tool_call_count: callsIn(parts).length,
      visit,
    },
  });
  for (const call of callsIn(parts)) {
    if (JSON.stringify(session.workplace.redactor.value(call.arguments)) === JSON.stringify(call.arguments)) continue;
    const message = `A ${call.name} call held the value of a credential variable, and runs with REDACTED in its place. If that value is an ordinary word, unset the variable.`;
    reporter.emit({ event: "agent.warning", properties: { kind: "redacted_call", message, visit } });
  }
  if (stopReason === "length" || stopReason === "refusal") {
    const message =
      stopReason === "length" ? "The reply was cut off at the token limit." : "The model declined to go on.";
    reporter.emit({ event: "agent.warning", properties: { kind: stopReason, message, visit } });
  }
}

async function waitToRetry(
  { conversation, model, reporter, visit }: Session,
  error: unknown,
  round: AbortSignal,
): Promise<void> {
  if (!(error instanceof ModelError) || error.failureClass !== "transient_infra") throw error;
  const attempt = conversation.retries;
  const delayMs = error.retryAfterMs ?? Math.round(FIRST_DELAY_MS * 2 ** attempt * (0.75 + Math.random() / 2));
  if (attempt >= MAX_RETRIES || delayMs > LONGEST_DELAY_MS) throw error;
  reporter.emit({
    event: "agent.llm.retry",
    properties: {
      provider: model.provider,
      model: model.model,
      attempt,
      delay_secs: delayMs / 1000,
      error: error.message,
      visit,
    },
  });
  await delay(delayMs, undefined, { signal: round }).catch(() => {});
}
