// A short conversation outside the stages, for a hook or an Ask Fabro turn. It has one model and no sub-agents.
import type { ModelChoice } from "@fabro/models";
import { finalReplyIn, Models, textIn } from "@fabro/models/client";
import type { Environment } from "@fabro/protocol";
import { runAgent } from "./loop/run-agent.ts";
import type { Session, SteerSource } from "./session.ts";

export interface SideRequest
  extends Pick<
    Session,
    "id" | "parentId" | "system" | "tools" | "toolEnvironment" | "conversation" | "reporter" | "signal"
  > {
  choice: ModelChoice;
  env: Environment;
  /** Where the run was submitted. */
  sourceDirectory: string;
  maxReplies: number;
  reached?: Session["reached"];
  /** Puts any waiting steers into the conversation, and says whether there were some. */
  takeSteers?(): boolean;
  beforeSpending?(signal: AbortSignal): Promise<void>;
}

/** Resolves with the final reply, or with nothing if the model was still calling tools after `maxReplies`. */
export async function runSideSession(request: SideRequest): Promise<string | undefined> {
  const { choice, env, maxReplies, reached = new Set(), takeSteers, beforeSpending, signal } = request;
  const take = (): "took" | "detached" => (takeSteers?.() ? "took" : "detached");
  const steers: SteerSource = {
    take,
    takeOrDetach: take,
    roundSignal: () => signal,
    whileHeld: async (held, purpose) => purpose && beforeSpending?.(held),
    whileIdle: (waiting) => waiting,
  };
  const models = new Models(env, request.sourceDirectory);
  await runAgent({ ...request, visit: 1, models, chain: [choice], reached, lastReply: maxReplies, steers });
  const reply = finalReplyIn(request.conversation.turns);
  return reply && textIn(reply.parts);
}
