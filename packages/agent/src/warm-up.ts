import { Catalog } from "@fabro/protocol/models";
import { factsOf } from "@fabro/protocol/prices";
import { adapter } from "./models/anthropic.ts";
import { sdkModel } from "./models/sdk-model.ts";

const CHOICE = { provider: "anthropic", model: "claude-sonnet-4-6" };
const REPLY = [
  { type: "message_start", message: { usage: { input_tokens: 1 } } },
  { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
  { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Ready." } },
  { type: "content_block_stop", index: 0 },
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 1 } },
  { type: "message_stop" },
];

/** Takes the default provider's client and the price list through one reply, which comes from no network. */
export async function warmUpModel(): Promise<void> {
  const catalog = new Catalog({});
  const provider = catalog.providers.get(CHOICE.provider);
  if (!provider) return;
  const canned: typeof fetch = async () =>
    new Response(REPLY.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
  const { tokens } = await sdkModel(adapter, { choice: CHOICE, provider, env: {} }, canned).reply({
    system: "Rehearse.",
    turns: [{ role: "user", kind: "input", text: "Ready?" }],
    tools: [],
    cacheKey: "",
    signal: new AbortController().signal,
    onDelta: () => {},
    onResponse: () => {},
  });
  (await factsOf(catalog, CHOICE)).costOf(tokens);
  await import("node:http");
}
