// Each starts an agent on the loopback model, and gives what a benchmark needs of it.
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { API_KEY } from "../support/model-server.ts";
import { AGENTS_PATH, equip } from "../support/real-agents.ts";
import { ONE_AGENT } from "../support/world.ts";
import { post } from "./measure.ts";

const TASK = "Do the work";

/** A program that speaks JSON lines. `next` is the first later message that passes a test. */
function speaking(world, file, args, env) {
  const { child, done } = world.exec(file, args, { env });
  const lines = createInterface(child.stdout);
  const next = (isWanted) =>
    new Promise((resolve) => {
      const listener = (line) => isWanted(JSON.parse(line)) && lines.off("line", listener) && resolve(JSON.parse(line));
      lines.on("line", listener);
    });
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  return { send, next, pid: async () => child.pid, close: () => child.kill("SIGKILL") && done };
}

export const FABRO = {
  name: "fabro",
  shell: (command) => ["shell", { command }],
  prepare: (world) => world.write("flow.fabro", ONE_AGENT),
  async start(world) {
    const path = `/api/v1/runs/${(await world.ok(["run", "flow.fabro", "-d"])).trim()}`;
    return {
      interrupt: (text) => post(join(world.home, "fabro.sock"), `${path}/steer`, { text, interrupt: true }),
      pid: async () => (await world.api("GET", path)).body.worker_pid,
      close: () => world.ok(["cancel", "last"]),
    };
  },
};

const FLOOR_SCRIPT = fileURLToPath(new URL("floor.cjs", import.meta.url));
const floorSocket = (world) => join(world.root, "floor.sock");

export const FLOOR = {
  name: "Floor",
  shell: FABRO.shell,
  prepare: (world) =>
    once(world.exec(process.execPath, [FLOOR_SCRIPT, "supervisor", floorSocket(world)]).child, "output"),
  async start(world) {
    await world.exec(process.execPath, [FLOOR_SCRIPT, "run", floorSocket(world)]).done;
    return {
      interrupt: (text) => post(floorSocket(world), "/steer", text),
      pid: async () => Number(await post(floorSocket(world), "/pid", "")),
      close: () => post(floorSocket(world), "/cancel", ""),
    };
  },
};

const PI = {
  name: "pi",
  shell: (command) => ["bash", { command }],
  prepare(world) {
    const mock = { baseUrl: world.model.url, api: "anthropic-messages", apiKey: API_KEY, models: [{ id: "mock" }] };
    world.write("../.pi/agent/models.json", JSON.stringify({ providers: { mock } }));
  },
  start(world) {
    const cli = join(process.env.FABRO_BENCH_PI, "dist/bundle/cli.js");
    const env = { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" };
    const pi = speaking(
      world,
      process.env.FABRO_BENCH_NODE,
      [cli, ..."--mode rpc --provider mock --model mock".split(" ")],
      env,
    );
    pi.send({ id: "first", type: "prompt", message: TASK });
    async function interrupt(message) {
      pi.send({ id: "abort", type: "abort" });
      await pi.next(({ id }) => id === "abort");
      pi.send({ id: "next", type: "prompt", message });
    }
    return { ...pi, interrupt };
  },
};

const CLAUDE = {
  name: "Claude Code",
  shell: (command) => ["Bash", { command }],
  prepare: equip,
  start(world) {
    const flags =
      "-p --input-format stream-json --output-format stream-json --verbose --allowedTools Bash --permission-mode manual";
    const claude = speaking(world, join(AGENTS_PATH, "claude"), [...flags.split(" "), "--model", "claude-sonnet-4-5"]);
    const say = (content) => claude.send({ type: "user", message: { role: "user", content } });
    say(TASK);
    function interrupt(text) {
      claude.send({ type: "control_request", request_id: text, request: { subtype: "interrupt" } });
      say(text);
    }
    return { ...claude, interrupt };
  },
};

const CODEX = {
  name: "Codex",
  shell: (cmd) => ["exec_command", { cmd, login: false }],
  prepare() {},
  async start(world) {
    // The native program, without its npm launcher.
    const vendor = join(AGENTS_PATH, "..", "@openai", `codex-linux-${process.arch}`, "vendor");
    const codex = speaking(world, join(vendor, readdirSync(vendor)[0], "bin", "codex"), ["app-server"]);
    let count = 0;
    const request = async (method, params) => {
      const id = ++count;
      codex.send({ id, method, params });
      return (await codex.next((message) => message.id === id)).result;
    };
    await request("initialize", { clientInfo: { name: "bench", version: "0" } });
    codex.send({ method: "initialized" });
    const mock = { name: "mock", base_url: `${world.model.url}/v1`, wire_api: "responses", env_key: "OPENAI_API_KEY" };
    const settings = {
      model: "gpt-5.4",
      modelProvider: "mock",
      approvalPolicy: "never",
      sandbox: "danger-full-access",
    };
    const { id: threadId } = (await request("thread/start", { ...settings, config: { "model_providers.mock": mock } }))
      .thread;
    const say = async (text) => (await request("turn/start", { threadId, input: [{ type: "text", text }] })).turn.id;
    let turnId = await say(TASK);
    async function interrupt(text) {
      await Promise.all([
        codex.next(({ method }) => method === "turn/completed"),
        request("turn/interrupt", { threadId, turnId }),
      ]);
      turnId = await say(text);
    }
    return { ...codex, interrupt };
  },
};

export const PEERS = [PI, CLAUDE, CODEX];
