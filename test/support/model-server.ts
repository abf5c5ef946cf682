// A loopback server that speaks Anthropic's Messages API, and is as strict as the real one about tool calls.
import { once } from "node:events";
import { createServer } from "node:http";

export const API_KEY = "dummy-key-for-tests";

const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

function violationIn({ messages }) {
  if (messages[0]?.role !== "user") return "the first message is not the user's";
  if (messages.at(-1).role !== "user") return "the last message is not the user's";
  let open = [];
  for (const message of messages) {
    const blocks = blocksOf(message);
    if (blocks.length === 0 || blocks.some(({ type, text }) => type === "text" && text.trim() === ""))
      return "empty content";
    const results = blocks.filter(({ type }) => type === "tool_result").map(({ tool_use_id }) => tool_use_id);
    if (String(results.toSorted()) !== String(open.toSorted()))
      return `tool calls [${open}] are followed by results [${results}]`;
    if (blocks.slice(0, results.length).some(({ type }) => type !== "tool_result"))
      return "text comes before a tool result";
    open = blocks.filter(({ type }) => type === "tool_use").map(({ id }) => id);
  }
  return undefined;
}

let callCount = 0;

/** One request, and the means to answer it a piece at a time. */
export class Exchange {
  #response;
  #blocks = 0;
  #inText = false;
  #hasTools = false;

  constructor(body, response, receivedAt) {
    this.body = body;
    this.receivedAt = receivedAt;
    this.#response = response;
    this.closed = once(response, "close");
    const blocks = (role) => body.messages.filter((message) => message.role === role).flatMap(blocksOf);
    const texts = (role) => blocks(role).flatMap(({ type, text }) => (type === "text" ? [text] : []));
    this.userTexts = texts("user");
    this.assistantTexts = texts("assistant");
    this.prompt = this.userTexts[0];
    this.steers = this.userTexts.flatMap((text) => /^\[Operator steering\]: (.*)$/s.exec(text)?.slice(1) ?? []);
    this.toolResults = blocks("user").filter(({ type }) => type === "tool_result");
    this.rounds = body.messages.filter(({ role }) => role === "assistant").length;
  }

  #send(type, data = {}) {
    this.#response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
  }

  #endText() {
    if (this.#inText) this.#send("content_block_stop", { index: this.#blocks++ });
    this.#inText = false;
  }

  open() {
    if (this.#response.headersSent) return this;
    this.#response.writeHead(200, { "content-type": "text/event-stream" });
    const usage = { input_tokens: 100, output_tokens: 1 };
    this.#send("message_start", {
      message: { id: "msg_1", type: "message", role: "assistant", model: this.body.model, content: [], usage },
    });
    return this;
  }

  delta(text) {
    this.open();
    if (!this.#inText)
      this.#send("content_block_start", { index: this.#blocks, content_block: { type: "text", text: "" } });
    this.#inText = true;
    this.#send("content_block_delta", { index: this.#blocks, delta: { type: "text_delta", text } });
    return this;
  }

  think(thinking, signature) {
    this.open();
    const index = this.#blocks++;
    this.#send("content_block_start", { index, content_block: { type: "thinking", thinking: "" } });
    this.#send("content_block_delta", { index, delta: { type: "thinking_delta", thinking } });
    this.#send("content_block_delta", { index, delta: { type: "signature_delta", signature } });
    this.#send("content_block_stop", { index });
    return this;
  }

  /** Streams the start of a tool call, and leaves it open. */
  partialTool(name, partial_json) {
    this.open().#endText();
    this.#hasTools = true;
    const content_block = { type: "tool_use", id: `toolu_${++callCount}`, name, input: {} };
    this.#send("content_block_start", { index: this.#blocks, content_block });
    this.#send("content_block_delta", { index: this.#blocks, delta: { type: "input_json_delta", partial_json } });
    return this;
  }

  tool(name, input) {
    this.partialTool(name, typeof input === "string" ? input : JSON.stringify(input));
    this.#send("content_block_stop", { index: this.#blocks++ });
    return this;
  }

  finish(stop_reason = this.#hasTools ? "tool_use" : "end_turn") {
    this.open().#endText();
    this.#send("message_delta", { delta: { stop_reason }, usage: { output_tokens: 10 } });
    this.#send("message_stop");
    this.#response.end();
  }

  say(text) {
    this.delta(text).finish();
  }

  shell(command) {
    this.tool("shell", { command }).finish();
  }

  /** Closes the stream cleanly, but without its end. */
  cut() {
    this.open().#response.end();
  }

  reset() {
    this.#response.destroy();
  }

  fail(status, message, headers = {}) {
    this.#response.writeHead(status, { "content-type": "application/json", ...headers });
    this.#response.end(JSON.stringify({ type: "error", error: { type: "api_error", message } }));
  }
}

export async function startModelServer() {
  const unclaimed = [];
  const waiting = [];
  const model = {
    url: "",
    requests: [],
    violations: [],
    /** Set to answer requests as they come. One for which it returns false is left for `next`. */
    respond: undefined,
    next: () =>
      unclaimed.length > 0 ? Promise.resolve(unclaimed.shift()) : new Promise((resolve) => waiting.push(resolve)),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  const server = createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const receivedAt = performance.now();
      const exchange = new Exchange(JSON.parse(Buffer.concat(chunks).toString()), response, receivedAt);
      if (request.url !== "/v1/messages") return exchange.fail(404, "Not found");
      if (request.headers["x-api-key"] !== API_KEY) return exchange.fail(401, "invalid x-api-key");
      const violation = violationIn(exchange.body);
      if (violation) {
        model.violations.push(violation);
        return exchange.fail(400, violation);
      }
      model.requests.push(exchange);
      if (model.respond && model.respond(exchange) !== false) return;
      if (waiting.length > 0) waiting.shift()(exchange);
      else unclaimed.push(exchange);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  model.url = `http://127.0.0.1:${server.address().port}`;
  return model;
}
