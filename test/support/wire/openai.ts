// OpenAI's Responses API.
import { badIdIn, firstIn, hasBearer, newId, textsOf, unpaired } from "./common.ts";

const INCOMPLETE = { max_tokens: "max_output_tokens", refusal: "content_filter" };

const isCall = ({ type }) => type === "function_call" || type === "custom_tool_call";
const isResult = ({ type }) => type === "function_call_output" || type === "custom_tool_call_output";
/** With its newer models Codex lists its tools in the input, and most of them can be called only from a script. */
const toolsInInput = ({ input }) =>
  [input]
    .flat()
    .flatMap((item) => item?.tools ?? [])
    .flatMap((namespace) => namespace.tools);
const isReply = (item) => item?.role === "assistant" || item?.type === "reasoning" || (item && isCall(item));

function badPairIn(items) {
  let calls = [];
  let results = [];
  for (const [index, item] of items.entries()) {
    if (isCall(item)) calls.push(item.call_id);
    if (isResult(item)) results.push(item.call_id);
    const next = items[index + 1];
    if (next && (isResult(next) || (isReply(item) && isReply(next)))) continue;
    const mismatch = unpaired(calls, results);
    if (mismatch) return mismatch;
    [calls, results] = [[], []];
  }
  return undefined;
}

function badItemIn(item) {
  if (item.role && (item.content == null || (Array.isArray(item.content) && item.content.length === 0)))
    return "empty content";
  if (isResult(item) && item.output == null) return `the result of ${item.call_id} has no output`;
  if (isCall(item) && typeof item.arguments !== "string") return "a call's arguments are not a string";
  if (isCall(item) && item.id != null && !item.id.startsWith("fc")) return `the item id ${item.id} lacks the prefix fc`;
  return undefined;
}

/** Whether `item` is the one that was sent as `sent`, with its item id or without. */
function isSame(item, sent) {
  if (item?.id != null) return item.id === sent.id;
  return sent.call_id ? item?.call_id === sent.call_id : (item?.type ?? "message") === sent.type && isReply(item);
}

function badReasoningIn(items, isStored, issued) {
  const seen = new Set();
  return firstIn(items, (item, index) => {
    if (item.type === "item_reference" && !isStored) return `the item_reference ${item.id} is to nothing stored`;
    if (item.id != null && seen.has(item.id)) return `the item id ${item.id} is used twice`;
    seen.add(item.id);
    if (item.type === "reasoning" && !isStored) {
      if (!item.encrypted_content) return "a reasoning item lacks its encrypted_content";
      const sent = issued.signatures.get(item.encrypted_content);
      if (!sent || (item.id != null && !sent.has(item.id))) return "a reasoning item was changed, or never issued";
      const next = items[index + 1];
      // Without an id, a signature that a test used twice does not say which item this is.
      const follower = sent.get(item.id)?.follower;
      if (!(item.id == null ? isReply(next) : follower && isSame(next, follower)))
        return "a reasoning item lacks the item that followed it";
    }
    const due = issued.reasoningOf.get(item.id);
    return due && !seen.has(due) ? `the item ${item.id} lacks its reasoning item ${due}` : undefined;
  });
}

export const openai = {
  name: "openai",
  path: /^\/v1\/responses$/,
  hasKey: hasBearer,
  badKey: { status: 401, message: "Incorrect API key provided.", code: "invalid_api_key" },
  errorBody: ({ status, message, type, code = status === 429 ? "rate_limit_exceeded" : null, param = null }) => ({
    error: {
      message,
      type: type ?? (status >= 500 ? "server_error" : status === 429 ? "requests" : "invalid_request_error"),
      param,
      code,
    },
  }),
  // A streamed request learns this from an event, after a 200.
  tooLong: () => ({
    status: 200,
    type: "invalid_request_error",
    code: "context_length_exceeded",
    message: "Your input exceeds the context window of this model. Please adjust your input and try again.",
    param: "input",
  }),
  outOfQuota: () => ({
    status: 429,
    type: "insufficient_quota",
    code: "insufficient_quota",
    message: "You exceeded your current quota, please check your plan and billing details.",
  }),

  read({ input, instructions, tools = [] }) {
    const items = typeof input === "string" ? [{ role: "user", content: input }] : input;
    const texts = (...roles) => items.flatMap(({ role, content }) => (roles.includes(role) ? textsOf(content) : []));
    return {
      history: items,
      system: [...textsOf(instructions), ...texts("system", "developer")].join("\n"),
      toolNames: [...tools, ...toolsInInput({ input })].map(({ name }) => name),
      userTexts: texts("user"),
      assistantTexts: texts("assistant"),
      rounds: items.filter((item, index) => isReply(item) && !isReply(items[index - 1])).length,
      toolResults: items
        .filter(isResult)
        .map(({ call_id, output }) => ({ tool_use_id: call_id, content: textsOf(output).join("\n") })),
    };
  },

  violationIn({ history, body }, issued) {
    if (history.length === 0) return "empty content";
    const ids = history.filter(isCall).map(({ call_id }) => call_id);
    return (
      badIdIn(ids, /^.{1,64}$/) ??
      firstIn(history, badItemIn) ??
      badReasoningIn(history, body.store !== false, issued) ??
      badPairIn(history)
    );
  },

  reply({ model, body }, write, issued) {
    let sequence = 0;
    const send = (type, data) => write({ type, sequence_number: sequence++, ...data }, type);
    const output = [];
    const response = { id: newId("resp"), object: "response", created_at: 1_700_000_000, model, output };
    let openItem = null;
    let thought = null;
    const sendPart = (type, data) =>
      send(`response.${type}`, { item_id: openItem.id, output_index: output.length, ...data });
    const stop = (status = "completed") => {
      if (!openItem) return;
      if (openItem.type === "message") {
        const [part] = openItem.content;
        sendPart("output_text.done", { content_index: 0, text: part.text });
        sendPart("content_part.done", { content_index: 0, part });
      }
      const item = { ...openItem, status };
      send("response.output_item.done", { output_index: output.length, item });
      output.push(item);
      openItem = null;
    };
    const start = (item) => {
      stop();
      openItem = item;
      if (thought) thought.follower ??= { id: item.id, type: item.type, call_id: item.call_id };
      if (thought && item.type !== "reasoning") issued.reasoningOf.set(item.id, thought.id);
      send("response.output_item.added", { output_index: output.length, item: { ...item, status: "in_progress" } });
    };
    const error = ({ type, code, message, param = null }) => {
      send("error", { error: { type, code, message, param } });
      send("response.failed", { response: { ...response, status: "failed", error: { code, message } } });
    };
    return {
      error,
      open: () => send("response.created", { response: { ...response, status: "in_progress" } }),
      delta(delta) {
        if (openItem?.type !== "message") {
          start({ type: "message", id: newId("msg"), role: "assistant", content: [] });
          openItem.content.push({ type: "output_text", text: "", annotations: [] });
          sendPart("content_part.added", { content_index: 0, part: openItem.content[0] });
        }
        openItem.content[0].text += delta;
        sendPart("output_text.delta", { content_index: 0, delta });
      },
      think(text, signature) {
        start({ type: "reasoning", id: newId("rs"), summary: [] });
        thought = { id: openItem.id };
        issued.signatures.set(signature, (issued.signatures.get(signature) ?? new Map()).set(thought.id, thought));
        if (text) {
          const part = { type: "summary_text", text };
          sendPart("reasoning_summary_part.added", { summary_index: 0, part: { ...part, text: "" } });
          sendPart("reasoning_summary_text.delta", { summary_index: 0, delta: text });
          sendPart("reasoning_summary_text.done", { summary_index: 0, text });
          sendPart("reasoning_summary_part.done", { summary_index: 0, part });
          openItem.summary.push(part);
        }
        if (body.store === false || body.include?.includes("reasoning.encrypted_content"))
          openItem.encrypted_content = signature;
        stop();
      },
      tool(name, json, isWhole) {
        // "namespace::name" is how a test calls a tool that Codex offers in a namespace.
        const [own, namespace] = name.split("::").reverse();
        const direct = toolsInInput(body).map((tool) => tool.name);
        if (direct.includes("exec") && (own === "exec" || !direct.includes(own))) {
          const call = `const result = await tools.${name.replace("::", "__")}(${json}); text(result.output ?? result);`;
          start({
            type: "custom_tool_call",
            id: newId("ctc"),
            call_id: newId("call"),
            name: "exec",
            input: own === "exec" ? json : call,
          });
          return stop();
        }
        start({ type: "function_call", id: newId("fc"), call_id: newId("call"), name: own, namespace, arguments: "" });
        openItem.arguments = json;
        sendPart("function_call_arguments.delta", { delta: json });
        if (!isWhole) return;
        sendPart("function_call_arguments.done", { arguments: json });
        stop();
      },
      finish(stopReason, tokens) {
        const reason = INCOMPLETE[stopReason];
        const status = reason ? "incomplete" : "completed";
        stop(status);
        const input_tokens = tokens.input + tokens.cacheRead;
        const output_tokens = tokens.output + tokens.reasoning;
        const usage = {
          input_tokens,
          input_tokens_details: { cached_tokens: tokens.cacheRead },
          output_tokens,
          output_tokens_details: { reasoning_tokens: tokens.reasoning },
          total_tokens: input_tokens + output_tokens,
        };
        send(`response.${status}`, {
          response: { ...response, status, incomplete_details: reason ? { reason } : null, usage },
        });
      },
      overloaded: (message = "Our servers are currently overloaded. Please try again later.") =>
        error({ type: "service_unavailable_error", code: "server_is_overloaded", message }),
    };
  },
};
