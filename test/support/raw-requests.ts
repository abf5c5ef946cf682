// Hand-written requests in each format, for testing the model server itself.
import assert from "node:assert/strict";
import { API_KEY, startModelServer } from "./model-server.ts";

const bearer = (key) => ({ authorization: `Bearer ${key}` });

/** For each format: how to ask, and the pieces of a history. `calls` and `results` give lists of its elements. */
export const FORMATS = {
  anthropic: {
    model: "claude-opus-4-6",
    path: () => "/v1/messages",
    auth: (key) => ({ "x-api-key": key }),
    body: (model, messages) => ({ model, messages, system: "Be brief", tools: [{ name: "shell" }] }),
    user: (content) => ({ role: "user", content }),
    said: (content) => ({ role: "assistant", content }),
    empty: { role: "user", content: " " },
    calls: (ids, { before = [], input = {} } = {}) => [
      { role: "assistant", content: [...before, ...ids.map((id) => ({ type: "tool_use", id, name: "shell", input }))] },
    ],
    results: (ids, fields = { content: [{ type: "text", text: "ok" }] }) => [
      { role: "user", content: ids.map((tool_use_id) => ({ type: "tool_result", tool_use_id, ...fields })) },
    ],
  },
  openai: {
    model: "gpt-5.2",
    path: () => "/v1/responses",
    auth: bearer,
    body: (model, input) => ({ model, input, store: false, instructions: "Be brief", tools: [{ name: "shell" }] }),
    user: (text) => ({ role: "user", content: [{ type: "input_text", text }] }),
    said: (text) => ({ role: "assistant", content: [{ type: "output_text", text }] }),
    empty: { role: "user", content: [] },
    calls: (ids, { input = "{}", id } = {}) =>
      ids.map((call_id) => ({ type: "function_call", id, call_id, name: "shell", arguments: input })),
    results: (ids, fields = { output: "ok" }) =>
      ids.map((call_id) => ({ type: "function_call_output", call_id, ...fields })),
  },
  gemini: {
    model: "gemini-3-flash",
    path: (model) => `/v1beta/models/${model}:streamGenerateContent?alt=sse`,
    auth: (key) => ({ "x-goog-api-key": key }),
    body: (_model, contents) => ({
      contents,
      systemInstruction: { parts: [{ text: "Be brief" }] },
      tools: [{ functionDeclarations: [{ name: "shell" }] }],
    }),
    user: (text) => ({ role: "user", parts: [{ text }] }),
    said: (text) => ({ role: "model", parts: [{ text }] }),
    empty: { role: "user", parts: [] },
    calls: (ids, { input = {}, signature = "skip_thought_signature_validator" } = {}) => [
      {
        role: "model",
        parts: ids.map((id, index) => ({
          functionCall: { id, name: "shell", args: input },
          ...(index === 0 && signature && { thoughtSignature: signature }),
        })),
      },
    ],
    results: (ids, fields = { response: { content: "ok" } }) => [
      { role: "user", parts: ids.map((id) => ({ functionResponse: { id, name: "shell", ...fields } })) },
    ],
  },
  openai_compatible: {
    model: "mercury-2",
    path: () => "/v1/chat/completions",
    auth: bearer,
    body: (model, messages) => ({
      model,
      messages: [{ role: "system", content: "Be brief" }, ...messages],
      tools: [{ function: { name: "shell" } }],
    }),
    user: (content) => ({ role: "user", content }),
    said: (content) => ({ role: "assistant", content }),
    empty: { role: "user", content: "" },
    calls: (ids, { input = "{}", ...fields } = {}) => [
      {
        role: "assistant",
        tool_calls: ids.map((id) => ({ id, function: { name: "shell", arguments: input } })),
        ...fields,
      },
    ],
    results: (ids, fields = { content: "ok" }) => ids.map((id) => ({ role: "tool", tool_call_id: id, ...fields })),
  },
};

/** Starts a server for one test, and gives the format's pieces with the means to send them. */
export async function rawClient(context, wire, model = FORMATS[wire].model) {
  const format = FORMATS[wire];
  const server = await startModelServer();
  context.after(server.close);
  const post = async (history, { answer = (request) => request.say("Done."), key = API_KEY } = {}) => {
    server.respond = answer;
    const body = JSON.stringify(format.body(model, history.flat()));
    const response = await fetch(server.url + format.path(model), { method: "POST", headers: format.auth(key), body });
    return { status: response.status, text: await response.text() };
  };
  return {
    ...format,
    server,
    post,
    go: format.user("Go"),
    /** Has the server answer, and gives the ids with this prefix that it issued. */
    async issue(answer, prefix) {
      const { text } = await post([format.user("Go")], { answer });
      return [...new Set(text.match(new RegExp(`(?<=")${prefix}_\\d+`, "g")))];
    },
    async takes(...history) {
      assert.deepEqual([(await post(history)).status, server.violations], [200, []]);
      return server.requests.at(-1);
    },
    async refuses(why, ...history) {
      assert.deepEqual([(await post(history)).status, server.violations.length], [400, 1]);
      assert.match(server.violations.pop(), why);
    },
  };
}
