// What only a person may decide is put to the person, through the MCP client.
import { nameOf } from "@fabro/format";
import { describeOption, type OpenQuestion, type RunSummary } from "@fabro/protocol";
import type { ElicitRequestFormParams, ElicitResult } from "@modelcontextprotocol/sdk/types.js";
import type { Call } from "./call.ts";

const MAX_WAIT_MS = 30 * 60_000;

/** Undefined if the client cannot ask. Its `content` is set only if the person answered. */
function ask(
  { server, cancelled }: Call,
  message: string,
  requestedSchema: ElicitRequestFormParams["requestedSchema"],
): Promise<ElicitResult | undefined> {
  return server.elicitInput({ message, requestedSchema }, { signal: cancelled, timeout: MAX_WAIT_MS }).then(
    (result) => (result.action === "accept" ? result : { action: result.action }),
    () => undefined,
  );
}

export async function askToAllow(call: Call, message: string): Promise<boolean> {
  const properties = { allow: { type: "boolean", title: "Allow it" } } as const;
  return (await ask(call, message, { type: "object", properties, required: ["allow"] }))?.content?.allow === true;
}

/** The agent's own idea of the answer is not shown, and nothing is chosen beforehand. */
export async function askQuestion(
  call: Call,
  run: RunSummary,
  { text, context_display, options, allow_freeform, question_type }: OpenQuestion,
): Promise<{ value: string; note?: string } | "declined" | undefined> {
  const labels = options.map(describeOption);
  const isChoice = labels.length > 0 && !allow_freeform && question_type !== "multi_select";
  const message = [`fabro's ${nameOf(run)} asks: ${text}`, context_display, isChoice ? "" : labels.join("\n")];
  const properties = {
    answer: { type: "string", title: "Your answer", ...(isChoice && { enum: labels }) },
    note: { type: "string", title: "A note for the agent" },
  } as const;
  const result = await ask(call, message.filter(Boolean).join("\n\n"), {
    type: "object",
    properties,
    required: ["answer"],
  });
  if (result?.action === "decline") return "declined";
  const given = result?.content;
  return given && { value: String(given.answer), note: given.note ? String(given.note) : undefined };
}
