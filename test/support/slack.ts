// A stand-in for Slack's Web API and Socket Mode, with the limits that Slack documents.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { WebSocketServer } from "ws";
import { eventually } from "./processes.ts";

const TOKENS = { FABRO_SLACK_BOT_TOKEN: "xoxb-dummy-bot-token", FABRO_SLACK_APP_TOKEN: "xapp-dummy-app-token" };
const SCOPES = "chat:write,channels:history,groups:history,reactions:write,files:read,users:read";
const CHANNEL = "C0AGENTS1";
export const [OWNER, STRANGER, BOT] = ["U0OWNER01", "U0OTHER01", "U0BOT0001"];
export const SLACK_SETTINGS = `[server.integrations.slack]\ndefault_channel = "#agents"\nallowed_users = ["${OWNER}"]\n`;

function isValid(blocks) {
  const ids = blocks.flatMap(({ block_id }) => block_id ?? []);
  const buttons = blocks.flatMap(({ type, elements }) => (type === "actions" ? elements : []));
  return (
    blocks.length <= 50 &&
    JSON.stringify(blocks).length < 13_000 &&
    new Set(ids).size === ids.length &&
    blocks.every(
      ({ text, elements = [] }) => (text?.text ?? "x").length <= 3000 && text?.text !== "" && elements.length <= 25,
    ) &&
    buttons.every(({ text }) => text.text.length > 0 && text.text.length <= 75)
  );
}

/** `hooks[method]` may answer a call with `{status, error}` or hold it. With `{isLost: true}` the call works, and gets no answer. */
export async function startSlack(world) {
  const slack = { messages: [], ephemeral: [], calls: [], hooks: {}, files: new Map(), unacknowledged: new Set() };
  let micros = 0;
  const newTs = () => {
    micros = Math.max(micros + 1, Date.now() * 1000);
    return String(micros).replace(/\d{6}$/, ".$&");
  };
  const find = (ts) => slack.messages.find((message) => message.ts === ts);
  const inRange = ({ ts }, { oldest = "", latest = "9", inclusive }) =>
    inclusive ? ts >= oldest && ts <= latest : ts > oldest && ts < latest;
  // Pages are short, so that a client which reads only the first misses messages.
  const pageOf = (messages, { cursor = 0 }) => ({
    messages: messages.slice(Number(cursor), Number(cursor) + 3),
    response_metadata: { next_cursor: messages.length > Number(cursor) + 3 ? String(Number(cursor) + 3) : "" },
  });
  const methods = {
    "apps.connections.open": () => ({ url: `ws://127.0.0.1:${server.address().port}/link` }),
    "auth.test": () => ({ user: "fabro", user_id: BOT, team: "Example" }),
    "users.info": ({ user }) => ({ user: { name: user === OWNER ? "owner" : "other", profile: { display_name: "" } } }),
    "chat.postMessage"({ channel, thread_ts, text, blocks, ...flags }) {
      if (![CHANNEL, "#agents"].includes(channel)) return { error: "channel_not_found" };
      if (!isValid(JSON.parse(blocks))) return { error: "invalid_blocks" };
      const message = {
        ts: newTs(),
        thread_ts,
        user: BOT,
        bot_id: "B01",
        text,
        blocks: JSON.parse(blocks),
        flags,
        reactions: [],
      };
      slack.messages.push(message);
      send("events_api", { event: { type: "message", channel: CHANNEL, ...message } });
      return { channel: CHANNEL, ts: message.ts };
    },
    "chat.update"({ channel, ts, text, blocks }) {
      if (channel !== CHANNEL || !find(ts)) return { error: "message_not_found" };
      if (!isValid(JSON.parse(blocks))) return { error: "invalid_blocks" };
      Object.assign(find(ts), { text, blocks: JSON.parse(blocks) });
      return {};
    },
    "chat.postEphemeral": (args) => slack.ephemeral.push(args) && {},
    "reactions.add": ({ timestamp, name }) =>
      find(timestamp).reactions.includes(name)
        ? { error: "already_reacted" }
        : find(timestamp).reactions.push(name) && {},
    "conversations.history": (args) =>
      pageOf(slack.messages.filter((each) => !each.thread_ts && inRange(each, args)).reverse(), args),
    "conversations.replies": (args) =>
      pageOf(
        [find(args.ts), ...slack.messages.filter((each) => each.thread_ts === args.ts && inRange(each, args))],
        args,
      ),
  };
  const server = createServer(async (request, response) => {
    const method = request.url.replace("/api/", "");
    const token = method === "apps.connections.open" ? TOKENS.FABRO_SLACK_APP_TOKEN : TOKENS.FABRO_SLACK_BOT_TOKEN;
    const isAuthorized = request.headers.authorization === `Bearer ${token}`;
    if (slack.files.has(method)) return response.writeHead(isAuthorized ? 200 : 302).end(slack.files.get(method));
    const args = Object.fromEntries(new URLSearchParams(await text(request)));
    slack.calls.push(method);
    const { status = 200, isLost, ...given } = (await (slack.hooks[method] ?? slack.hooks.all)?.(args)) ?? {};
    const result = !isAuthorized
      ? { error: "invalid_auth" }
      : given.error || status !== 200
        ? given
        : methods[method](args);
    if (isLost) return response.destroy();
    const headers = {
      "content-type": "application/json",
      "x-oauth-scopes": SCOPES,
      ...(status === 429 && { "retry-after": "1" }),
    };
    return response.writeHead(status, headers).end(JSON.stringify({ ok: !result.error, ...result }));
  });
  const sockets = new WebSocketServer({ server }).on("connection", (socket) => {
    socket.on("error", () => {}).on("message", (data) => slack.unacknowledged.delete(JSON.parse(data).envelope_id));
    socket.send(JSON.stringify({ type: "hello" }));
  });
  let envelopes = 0;
  function send(type, payload) {
    const envelope_id = String(++envelopes);
    for (const socket of sockets.clients)
      slack.unacknowledged.add(envelope_id) && socket.send(JSON.stringify({ type, envelope_id, payload }));
  }
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  Object.assign(world.env, TOKENS, { SLACK_BASE_URL: `${url}/api` });
  world.settings(SLACK_SETTINGS);
  world.cleanups.push(async () => {
    await world.cli(["server", "stop"]);
    for (const socket of sockets.clients) socket.terminate();
    server.close().closeAllConnections();
  });
  const shown = (message) => JSON.stringify([message.text, message.blocks]);
  const until = async (read) => {
    await eventually(read);
    return read();
  };

  return Object.assign(slack, {
    url,
    shown,
    connections: () => sockets.clients.size,
    refresh: () => send("disconnect"),
    deliver: (event) => send("events_api", { event: { type: "message", channel: CHANNEL, ...event } }),
    tap(message, label, user = OWNER) {
      const row = message.blocks.find(({ type }) => type === "actions");
      const { action_id, value } = row.elements.find(({ text }) => text.text === label);
      send("interactive", {
        type: "block_actions",
        user: { id: user },
        channel: { id: CHANNEL },
        actions: [{ block_id: row.block_id, action_id, value }],
      });
    },
    /** Resolves once the run has its message, and fabro listens. */
    async threadOf(runId) {
      const root = await until(() =>
        slack.messages.find((each) => !each.thread_ts && each.blocks[0].block_id.startsWith(runId)),
      );
      await eventually(
        () => sockets.clients.size > 0 && world.read(`${world.home}/server.slack/threads/${runId}`).includes(root.ts),
      );
      const posts = () => slack.messages.filter(({ thread_ts, bot_id }) => thread_ts === root.ts && bot_id === "B01");
      return {
        root,
        posts,
        post: (pattern) => until(() => posts().find((message) => pattern.test(shown(message)))),
        /** Slack delivers each twice. */
        reply(text, more = {}) {
          const message = { ts: newTs(), thread_ts: root.ts, user: OWNER, text, reactions: [], ...more };
          slack.messages.push(message);
          for (const _time of [1, 2]) slack.deliver(message);
          return message;
        },
      };
    },
  });
}

export const reacted = (message, name) => eventually(() => message.reactions.includes(name));
