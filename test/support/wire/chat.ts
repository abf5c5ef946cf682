// OpenAI-compatible chat completions. Where services differ, the model's name says which one is meant.
import { badIdIn, firstIn, hasBearer, newId, textsOf, unpaired } from "./common.ts";
import { openai } from "./openai.ts";

const FINISH_REASONS = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  refusal: "content_filter",
};
const TOO_LONG = "maximum context length is 131072 tokens. However, you requested 140000 tokens.";

const SERVICES = {
  openrouter: {
    models: /\//,
    tooLong: { code: 400, message: `This endpoint's ${TOO_LONG}` },
    outOfQuota: { status: 402, code: 402, message: "Insufficient credits." },
  },
  deepseek: {
    models: /^deepseek/,
    tooLong: { code: "invalid_request_error", message: `This model's ${TOO_LONG}` },
    outOfQuota: { status: 402, type: "unknown_error", code: "invalid_request_error", message: "Insufficient Balance" },
  },
  kimi: {
    models: /^kimi/,
    tooLong: { message: "Invalid request: Your request exceeded model token limit: 262144 (requested: 270000)" },
    outOfQuota: {
      status: 429,
      type: "exceeded_current_quota_error",
      code: null,
      message: "Your account is suspended due to insufficient balance, please recharge your account",
    },
  },
  zai: {
    models: /^glm/,
    tooLong: { code: "1261", message: "Prompt exceeds max length" },
    outOfQuota: { status: 429, code: "1113", message: "Insufficient balance or no resource package. Please recharge." },
  },
  minimax: {
    models: /^minimax/i,
    tooLong: { type: "bad_request_error", message: "invalid params, context window exceeds limit (2013)" },
    outOfQuota: { status: 402, type: "insufficient_balance_error", message: "insufficient balance (1008)" },
  },
  other: {
    models: /^/,
    tooLong: { code: "context_length_exceeded", message: `This model's ${TOO_LONG}` },
    outOfQuota: openai.outOfQuota(),
  },
};

const serviceOf = (model) => Object.keys(SERVICES).find((name) => SERVICES[name].models.test(model));
const callsOf = ({ tool_calls }) => tool_calls ?? [];

function badPairIn(messages) {
  let calls = [];
  let results = [];
  for (const message of messages) {
    if (message.role === "tool") {
      results.push(message.tool_call_id);
      continue;
    }
    const mismatch = unpaired(calls, results);
    if (mismatch) return mismatch;
    [calls, results] = [callsOf(message).map(({ id }) => id), []];
  }
  return unpaired(calls, results);
}

function badContentIn(message) {
  if (message.tool_calls?.length === 0) return "an empty list of tool calls";
  if (callsOf(message).some((call) => typeof call.function?.arguments !== "string"))
    return "a call's arguments are not a string";
  const isEmpty = message.role === "tool" ? message.content == null : !message.content?.length && !message.tool_calls;
  return isEmpty ? "empty content" : undefined;
}

function badReasoningIn(message, service, issued) {
  const [call] = callsOf(message);
  if (!call) return undefined;
  const { reasoning_content } = message;
  if (typeof reasoning_content !== "string" || (service === "kimi" && reasoning_content === ""))
    return `the message with the call ${call.id} lacks reasoning_content`;
  const due = issued.reasoningOf.get(call.id)?.text;
  return due && due !== reasoning_content ? `the reasoning_content of the call ${call.id} was changed` : undefined;
}

function usageOf(service, { input, cacheRead, output, reasoning }) {
  const cache = { prompt_tokens_details: { cached_tokens: cacheRead } };
  return {
    prompt_tokens: input + cacheRead,
    completion_tokens: output + reasoning,
    total_tokens: input + cacheRead + output + reasoning,
    completion_tokens_details: { reasoning_tokens: reasoning },
    ...(service === "kimi" ? { cached_tokens: cacheRead } : cache),
    ...(service === "deepseek" && { prompt_cache_hit_tokens: cacheRead, prompt_cache_miss_tokens: input }),
  };
}

export const chat = {
  name: "openai_compatible",
  path: /^\/v1\/chat\/completions$/,
  hasKey: hasBearer,
  badKey: openai.badKey,
  errorBody: openai.errorBody,
  tooLong: (model) => ({ status: 400, ...SERVICES[serviceOf(model)].tooLong }),
  outOfQuota: (model) => SERVICES[serviceOf(model)].outOfQuota,

  read({ messages, tools = [] }) {
    const from = (...roles) => messages.filter(({ role }) => roles.includes(role));
    const texts = (...roles) => from(...roles).flatMap(({ content }) => textsOf(content || []));
    return {
      history: messages,
      system: texts("system", "developer").join("\n"),
      toolNames: tools.map((tool) => tool.function.name),
      userTexts: texts("user"),
      assistantTexts: texts("assistant"),
      rounds: from("assistant").length,
      toolResults: from("tool").map(({ tool_call_id, content }) => ({
        tool_use_id: tool_call_id,
        content: textsOf(content).join("\n"),
      })),
    };
  },

  violationIn({ history, model }, issued) {
    if (!["user", "tool"].includes(history.at(-1)?.role)) return "the last message is not the user's";
    const ids = history.flatMap(callsOf).map(({ id }) => id);
    const service = serviceOf(model);
    const needsReasoning = service === "deepseek" || service === "kimi";
    return (
      badIdIn(ids, /^.{1,40}$/) ??
      firstIn(history, badContentIn) ??
      badPairIn(history) ??
      firstIn(needsReasoning ? history : [], (message) => badReasoningIn(message, service, issued))
    );
  },

  reply({ model, body }, write, issued) {
    const service = serviceOf(model);
    const head = { id: newId("chatcmpl"), object: "chat.completion.chunk", created: 1_700_000_000, model };
    const send = (choice, rest) => write({ ...head, choices: [{ index: 0, finish_reason: null, ...choice }], ...rest });
    const reasoning = { text: "" };
    let calls = 0;
    const chunk = (delta) => {
      reasoning.text += delta.reasoning_content ?? "";
      for (const { id, index = calls } of callsOf(delta)) {
        if (id) issued.reasoningOf.set(id, reasoning);
        calls = Math.max(calls, index + 1);
      }
      send({ delta });
    };
    return {
      chunk,
      open: () => chunk({ role: "assistant", content: "" }),
      delta: (content) => chunk({ content }),
      think(text, signature) {
        if (service !== "openrouter") return chunk({ reasoning_content: text });
        chunk({ reasoning: text, reasoning_details: [{ type: "reasoning.text", text, signature, index: 0 }] });
      },
      tool(name, json) {
        const index = calls;
        chunk({ tool_calls: [{ index, id: newId("call"), type: "function", function: { name, arguments: "" } }] });
        chunk({ tool_calls: [{ index, function: { arguments: json } }] });
      },
      finish(reason, tokens) {
        const usage = usageOf(service, tokens);
        const choice = { delta: {}, finish_reason: FINISH_REASONS[reason] ?? reason };
        const isWithChoice = service === "deepseek" || service === "zai";
        send(service === "kimi" ? { ...choice, usage } : choice, isWithChoice && { usage });
        if (!isWithChoice && (body.stream_options?.include_usage || service === "openrouter"))
          write({ ...head, choices: [], usage });
        write("[DONE]");
      },
      overloaded(message = "The server is overloaded.") {
        if (service !== "openrouter") return write(openai.errorBody({ status: 503, message }));
        send({ delta: { content: "" }, finish_reason: "error" }, { error: { code: 502, message } });
      },
    };
  },
};
