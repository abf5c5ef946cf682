// A loopback server that speaks the four formats in wire/, and is as strict as the real ones about a history.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { anthropic } from "./wire/anthropic.ts";
import { chat } from "./wire/chat.ts";
import { newId, newIssued } from "./wire/common.ts";
import { gemini } from "./wire/gemini.ts";
import { badImageIn, imagesIn } from "./wire/images.ts";
import { openai } from "./wire/openai.ts";
import { badToolIn } from "./wire/tools.ts";

export const API_KEY = "dummy-key-for-tests";

export const WIRES = [anthropic, openai, gemini, chat];

function sendError(response, wire, error) {
  response.writeHead(error.status, { "content-type": "application/json", ...error.headers });
  response.end(JSON.stringify(wire.errorBody(error)));
}

/** One request, and the means to answer it a piece at a time. */
export class Exchange {
  #wire;
  #response;
  #reply;
  #hasTools = false;
  #usage = { input: 100, cacheRead: 0, cacheWrite: 0, output: 10, reasoning: 0 };

  constructor({ wire, issued, request, raw, response, receivedAt }) {
    this.#wire = wire;
    this.#response = response;
    this.wire = wire.name;
    this.headers = request.headers;
    this.clientPort = request.socket?.remotePort;
    this.body = JSON.parse(raw);
    this.raw = raw;
    this.model = wire.path.exec(request.url)[1] ?? this.body.model;
    this.receivedAt = receivedAt;
    this.closed = once(response, "close");
    // history, system, toolNames, userTexts, assistantTexts, rounds and toolResults
    Object.assign(this, wire.read(this.body));
    this.prompt = this.userTexts[0];
    this.steers = this.userTexts.flatMap((text) => /^\[Operator steering\]: (.*)$/s.exec(text)?.slice(1) ?? []);
    this.images = imagesIn(this.history);
    const write = (data, event) => {
      const text = typeof data === "string" ? data : JSON.stringify(data);
      response.write(`${event ? `event: ${event}\n` : ""}data: ${text}\n\n`);
    };
    this.#reply = wire.reply(this, write, issued);
  }

  /** Sets the tokens to report. `input` excludes the cache, `output` the reasoning; only Anthropic has `cacheWrite`. */
  usage(tokens) {
    assert.ok(!this.#response.headersSent, "usage() comes before anything is streamed");
    Object.assign(this.#usage, tokens);
    return this;
  }

  open() {
    if (this.#response.headersSent) return this;
    this.#response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    this.#reply.open(this.#usage);
    return this;
  }

  delta(text) {
    this.open().#reply.delta(text);
    return this;
  }

  think(text, signature = newId("signature")) {
    this.open().#reply.think(text, signature);
    return this;
  }

  /** Sends a chat completion's delta as it is given. */
  chunk(delta) {
    assert.equal(this.wire, chat.name, "chunk() is for chat completions");
    this.#hasTools ||= Boolean(delta.tool_calls?.length);
    this.open().#reply.chunk(delta);
    return this;
  }

  /** Streams the start of a tool call, and leaves it open. */
  partialTool(name, json) {
    this.#hasTools = true;
    this.open().#reply.tool(name, json, false);
    return this;
  }

  tool(name, input) {
    this.#hasTools = true;
    this.open().#reply.tool(name, typeof input === "string" ? input : JSON.stringify(input), true);
    return this;
  }

  /** Ends the reply, for a reason given in Anthropic's words. */
  finish(reason = this.#hasTools ? "tool_use" : "end_turn") {
    this.open().#reply.finish(reason, this.#usage);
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

  /** Answers a request that asked for no stream. */
  whole(body) {
    this.#response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  }

  reset() {
    this.#response.destroy();
  }

  fail(status, message, headers = {}) {
    sendError(this.#response, this.#wire, { status, message, headers });
  }

  tooLong() {
    const error = this.#wire.tooLong(this.model);
    if (error.status !== 200) return sendError(this.#response, this.#wire, error);
    this.open().#reply.error(error);
    this.#response.end();
  }

  outOfQuota() {
    sendError(this.#response, this.#wire, this.#wire.outOfQuota(this.model));
  }

  /** For OpenAI's format, which reports some refusals after status 200. */
  failInStream(code, message) {
    this.open().#reply.error({ type: "invalid_request_error", code, message });
    this.#response.end();
  }

  /** Ends a stream with the event that says the provider is overloaded. */
  errorInStream(message) {
    this.open().#reply.overloaded(message);
    this.#response.end();
  }
}

export async function startModelServer(host = "127.0.0.1") {
  const unclaimed = [];
  const waiting = [];
  const issued = new Map(WIRES.map((wire) => [wire, newIssued()]));
  const model = {
    url: "",
    requests: [],
    violations: [],
    isStrict: true,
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
      const wire = WIRES.find(({ path }) => path.test(request.url));
      if (!wire) return sendError(response, anthropic, { status: 404, message: "Not found" });
      if (!wire.hasKey(request, API_KEY)) return sendError(response, wire, wire.badKey);
      let exchange = null;
      let violation = null;
      try {
        const raw = Buffer.concat(chunks).toString();
        exchange = new Exchange({ wire, issued: issued.get(wire), request, raw, response, receivedAt });
        violation =
          model.isStrict &&
          (wire.violationIn(exchange, issued.get(wire)) ?? badImageIn(exchange) ?? badToolIn(exchange));
      } catch (error) {
        violation = `a malformed request: ${error.message}`;
      }
      if (violation) {
        model.violations.push(violation);
        return sendError(response, wire, { status: 400, message: violation });
      }
      model.requests.push(exchange);
      if (model.respond && model.respond(exchange) !== false) return;
      if (waiting.length > 0) waiting.shift()(exchange);
      else unclaimed.push(exchange);
    });
  });
  // Under its own login Codex tries a WebSocket first, and this sends it back to HTTP.
  server.on("upgrade", (_, socket) =>
    socket.on("error", () => {}).end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"),
  );
  await once(server.listen(0, host), "listening");
  model.url = `http://${host}:${server.address().port}`;
  return model;
}
