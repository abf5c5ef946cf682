// Anthropic's Messages API.
import { badIdIn, firstIn, isObject, newId, textsOf, unpaired } from "./common.ts";

const ERROR_TYPES = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);
const only = (wanted, message) => blocksOf(message).filter(({ type }) => type === wanted);
const thoughtKey = ({ thinking, signature }) => JSON.stringify([thinking, signature]);

function badContentIn(message, previous) {
  const blocks = blocksOf(message);
  if (blocks.length === 0 || blocks.some(({ type, text }) => type === "text" && text.trim() === ""))
    return "empty content";
  const results = only("tool_result", message);
  const calls = previous ? only("tool_use", previous).map(({ id }) => id) : [];
  const answered = results.map(({ tool_use_id }) => tool_use_id);
  const mismatch = unpaired(calls, answered);
  if (mismatch) return mismatch;
  if (blocks.slice(0, results.length).some(({ type }) => type !== "tool_result"))
    return "text comes before a tool result";
  if (results.some(({ is_error, content }) => is_error && !content?.length)) return "empty content in an error result";
  if (only("tool_use", message).some(({ input }) => !isObject(input))) return "a call's input is not an object";
  return undefined;
}

function badThinkingIn(message, isCurrent, issued) {
  const kept = [];
  return firstIn(blocksOf(message), (block) => {
    if (block.type === "thinking" || block.type === "redacted_thinking") {
      kept.push(thoughtKey(block));
      if (!issued.signatures.has(kept.at(-1))) return "a thinking block was changed, or never issued";
    }
    const due = isCurrent && block.type === "tool_use" && issued.reasoningOf.get(block.id);
    // Each call answers only for the blocks since the call before it.
    if (due && String(due) !== String(kept)) return `the call ${block.id} lacks the thinking that preceded it`;
    if (block.type === "tool_use") kept.length = 0;
    return undefined;
  });
}

export const anthropic = {
  name: "anthropic",
  path: /^\/v1\/messages(?:\?beta=true)?$/,
  hasKey: ({ headers }, key) => headers["x-api-key"] === key || headers.authorization === `Bearer ${key}`,
  badKey: { status: 401, message: "invalid x-api-key" },
  errorBody: ({ status, message }) => ({ type: "error", error: { type: ERROR_TYPES[status] ?? "api_error", message } }),
  tooLong: () => ({ status: 400, message: "prompt is too long: 210000 tokens > 200000 maximum" }),
  outOfQuota: () => ({
    status: 400,
    message:
      "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits.",
  }),

  read({ messages, system, tools = [] }) {
    const from = (wanted) => messages.filter(({ role }) => role === wanted);
    return {
      history: messages,
      system: textsOf(system).join("\n"),
      toolNames: tools.map(({ name }) => name),
      userTexts: from("user").flatMap(({ content }) => textsOf(content)),
      assistantTexts: from("assistant").flatMap(({ content }) => textsOf(content)),
      rounds: from("assistant").length,
      toolResults: from("user")
        .flatMap((message) => only("tool_result", message))
        .map(({ tool_use_id, content, is_error }) => ({
          tool_use_id,
          content: textsOf(content).join("\n"),
          ...(is_error && { is_error }),
        })),
    };
  },

  violationIn({ history }, issued) {
    if (history[0]?.role !== "user") return "the first message is not the user's";
    if (history.at(-1).role !== "user") return "the last message is not the user's";
    const ids = history.flatMap((message) => only("tool_use", message)).map(({ id }) => id);
    // A message with tool results continues the turn, even if text follows them.
    const turn = history.findLastIndex((message) => message.role === "user" && !only("tool_result", message).length);
    return (
      badIdIn(ids, /^[\w-]+$/) ??
      firstIn(history, (message, index) => badContentIn(message, history[index - 1])) ??
      firstIn(history, (message, index) => badThinkingIn(message, index > turn, issued))
    );
  },

  reply({ model }, write, issued) {
    const send = (type, data = {}) => write({ type, ...data }, type);
    let index = -1;
    let openType = null;
    let thoughts = [];
    const stop = () => {
      if (openType) send("content_block_stop", { index });
      openType = null;
    };
    const start = (content_block) => {
      stop();
      openType = content_block.type;
      send("content_block_start", { index: ++index, content_block });
    };
    const add = (delta) => send("content_block_delta", { index, delta });
    return {
      open({ input, cacheRead, cacheWrite }) {
        const cache = { cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite };
        const usage = { input_tokens: input, ...cache, output_tokens: 1 };
        send("message_start", {
          message: { id: newId("msg"), type: "message", role: "assistant", model, content: [], usage },
        });
      },
      delta(text) {
        if (openType !== "text") start({ type: "text", text: "" });
        add({ type: "text_delta", text });
      },
      think(thinking, signature) {
        thoughts.push(thoughtKey({ thinking, signature }));
        issued.signatures.set(thoughts.at(-1), true);
        start({ type: "thinking", thinking: "" });
        add({ type: "thinking_delta", thinking });
        add({ type: "signature_delta", signature });
        stop();
      },
      tool(name, partial_json, isWhole) {
        const id = newId("toolu");
        issued.reasoningOf.set(id, thoughts);
        thoughts = [];
        start({ type: "tool_use", id, name, input: {} });
        add({ type: "input_json_delta", partial_json });
        if (isWhole) stop();
      },
      finish(stop_reason, { output, reasoning }) {
        if (openType === "text") stop();
        const details = reasoning > 0 && { output_tokens_details: { thinking_tokens: reasoning } };
        send("message_delta", { delta: { stop_reason }, usage: { output_tokens: output + reasoning, ...details } });
        send("message_stop");
      },
      overloaded: (message = "Overloaded") => send("error", { error: { type: "overloaded_error", message } }),
    };
  },
};
