import type { ModelChoice } from "@fabro/models";
import { callsIn, Models, type Reply, type Turn } from "@fabro/models/client";
import { type Environment, messageOf, Redactor } from "@fabro/protocol";
import { withTimeLimit } from "@fabro/system";

const TIMEOUT_MS = 60_000;
const ADD = {
  name: "add",
  description: "Add two numbers.",
  inputSchema: { type: "object", properties: { a: { type: "number" }, b: { type: "number" } }, required: ["a", "b"] },
};

/** Sends a model a small request; with `deep`, one that needs a tool call. Resolves with the error, if any. */
export async function probeModel(choice: ModelChoice, env: Environment, deep: boolean): Promise<string | undefined> {
  const converse = async (signal: AbortSignal): Promise<void> => {
    const model = await new Models(env, process.cwd()).open(choice);
    const turns: Turn[] = [
      { role: "user", kind: "input", text: deep ? "Use the tool to add 15 and 27." : "Reply with the word OK." },
    ];
    const ask = (): Promise<Reply> =>
      model.reply({
        system: "",
        turns,
        tools: deep ? [ADD] : [],
        cacheKey: "probe",
        signal,
        onDelta: () => {},
        onResponse: () => {},
      });
    const { parts, stopReason } = await ask();
    if (!deep) return;
    const results = new Map(callsIn(parts).map(({ id }) => [id, { output: "42", isError: false }]));
    if (results.size === 0) throw new Error("The model did not call the test tool.");
    turns.push({ role: "assistant", parts, results, stopReason, ...choice });
    await ask();
  };
  return withTimeLimit(TIMEOUT_MS, new AbortController().signal, converse).then(
    () => undefined,
    (error: unknown) => new Redactor(env).text(messageOf(error)),
  );
}
