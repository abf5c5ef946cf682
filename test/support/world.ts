// A scratch machine for one test: its own home, project, environment and model server, and the built CLI.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { dirname, join, resolve } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { locateHome } from "@fabro/system";
import { stopSupervisor } from "../../packages/cli/src/connection/daemon.ts";
import { API_KEY, startModelServer } from "./model-server.ts";
import { assertDocumented } from "./openapi.ts";
import { commandLineOf, eventually, isAlive, processesWithHome } from "./processes.ts";
import { RunHandle } from "./run-handle.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(ROOT, "bin", "fabro.js");

/** As a TOML array. */
export const MCP_SERVER = JSON.stringify([process.execPath, join(ROOT, "test", "support", "mcp-server.js")]);

/** Wraps statements in a graph that has a start and an exit. */
export const workflow = (body) => `digraph Test {\n  start [shape=Mdiamond]\n  exit [shape=Msquare]\n${body}\n}\n`;
export const ONE_AGENT = workflow('work [prompt="Do the work"]\nstart -> work -> exit');
/** A script that runs until the test calls `world.release(name)`. */
export const heldUntil = (name) => `until [ -e $HOME/${name} ]; do sleep 0.02; done`;

/** One for each wire format. A run that names no model takes the first provider that it has a key for. */
export const PROVIDERS = ["anthropic", "openai", "gemini", "deepseek"];

export class World {
  #children = new Set();
  cleanups = [];
  /** Whether `api` holds each response to the OpenAPI document. */
  checksResponses = false;

  static async create(env = {}, providers = ["anthropic"]) {
    const world = new World();
    // Not os.tmpdir(): on macOS that is too long to hold a socket.
    world.root = realpathSync(mkdtempSync("/tmp/fabro-test-"));
    world.home = join(world.root, "home");
    world.project = join(world.root, "my project");
    mkdirSync(world.project);
    world.model = await startModelServer();
    const model = providers.flatMap((id) => [
      [`${id.toUpperCase()}_API_KEY`, API_KEY],
      [`${id.toUpperCase()}_BASE_URL`, world.model.url],
    ]);
    world.env = {
      PATH: process.env.PATH,
      HOME: world.root,
      FABRO_HOME: world.home,
      FABRO_DESKTOP_NOTIFICATIONS: "0",
      // Most scenarios write a repository's settings as their own user would. Those about trust turn this off.
      FABRO_TRUST: "1",
      ...Object.fromEntries(model),
      ...env,
    };
    return world;
  }

  write(path, content) {
    const target = resolve(this.project, path);
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, content);
    return path;
  }

  read(path) {
    return readFileSync(resolve(this.project, path), "utf8");
  }

  exists(path) {
    return existsSync(resolve(this.project, path));
  }

  git(...args) {
    const identity = [
      "-c",
      "user.name=Test",
      "-c",
      "user.email=test@example.invalid",
      "-c",
      "protocol.file.allow=always",
    ];
    return execFileSync("git", [...identity, ...args], {
      cwd: this.project,
      env: this.env,
      encoding: "utf8",
      stdio: "pipe",
    }).trimEnd();
  }

  /** Makes the project a repository with one commit of these files. */
  commit(files = {}) {
    for (const [path, content] of Object.entries(files)) this.write(path, content);
    this.git("init", "-q", "-b", "main");
    this.git("add", "-A");
    this.git("commit", "-q", "--allow-empty", "-m", "A commit");
  }

  /** Runs a workflow to its end. Its file lies outside the project. */
  async finish(body, args = [], options = {}) {
    const run = await this.startFile(this.write(join(this.root, "flow.fabro"), workflow(body)), args, options);
    run.end = (await run.ended()).properties;
    return run;
  }

  /** Writes the user's own settings. */
  settings(toml) {
    mkdirSync(this.home, { recursive: true, mode: 0o700 });
    this.write(join(this.home, "settings.toml"), toml);
  }

  release(name) {
    writeFileSync(join(this.root, name), "");
  }

  /** Starts any program. Without `input` its stdin stays open. */
  exec(file, args, { input, env, cwd = this.project } = {}) {
    const child = spawn(file, args, { cwd, env: { ...this.env, ...env } });
    const running = { child, stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) {
      child[name].setEncoding("utf8").on("data", (chunk) => {
        running[name] += chunk;
        child.emit("output");
      });
    }
    child.stdin.on("error", () => {});
    if (input !== undefined) child.stdin.end(input);
    this.#children.add(child);
    running.done = once(child, "close").then(([code]) => {
      this.#children.delete(child);
      assert.doesNotMatch(running.stderr, /\n {4}at .*:\d+|Internal error/, "no stack trace");
      return { code, stdout: running.stdout, stderr: running.stderr };
    });
    running.shows = async (pattern) => {
      while (!pattern.test(running.stdout + running.stderr)) {
        assert.ok(
          this.#children.has(child),
          `It ended without printing ${pattern}:\n${running.stdout}${running.stderr}`,
        );
        await Promise.race([once(child, "output"), running.done]);
      }
    };
    return running;
  }

  spawn(args, options) {
    return this.exec(process.execPath, [BIN, ...args], options);
  }

  cli(args, options) {
    return this.spawn(args, { input: "", ...options }).done;
  }

  /** Runs a command that must succeed, and gives its stdout. */
  async ok(args, options) {
    const { code, stdout, stderr } = await this.cli(args, options);
    assert.equal(code, 0, `fabro ${args.join(" ")}\n${stderr}`);
    return stdout;
  }

  async json(args, options) {
    return JSON.parse(await this.ok([...args, "--json"], options));
  }

  /** Runs a shell line in which `fabro` is the built CLI. */
  sh(line, options) {
    return this.exec("bash", ["-c", `fabro() { "${process.execPath}" "${BIN}" "$@"; }; ${line}`], {
      input: "",
      ...options,
    }).done;
  }

  async start(source, args = [], options = {}) {
    return this.startFile(this.write("flow.fabro", source), args, options);
  }

  async startFile(file, args = [], options = {}) {
    return this.handle((await this.ok(["run", file, "--detach", ...args], options)).trim());
  }

  handle(id) {
    return new RunHandle(this, id).watch();
  }

  open(method, path, body, headers = {}) {
    return new Promise((resolve, reject) => {
      const socketPath = join(this.home, "fabro.sock");
      request({ socketPath, method, path, headers, agent: false }, resolve)
        .on("error", reject)
        .end(typeof body === "object" ? JSON.stringify(body) : body);
    });
  }

  async api(method, path, body, headers) {
    const response = await this.open(method, path, body, headers);
    const text = await readAll(response);
    const parsed = /json/.test(response.headers["content-type"] ?? "") ? JSON.parse(text) : text;
    const operation =
      this.checksResponses &&
      !/event-stream/.test(response.headers["content-type"] ?? "") &&
      assertDocumented(method, path, response.statusCode, response.headers["content-type"], parsed);
    return {
      operation,
      headers: response.headers,
      status: response.statusCode,
      body: parsed,
      code: parsed.errors?.[0].code,
      detail: parsed.errors?.[0].detail,
    };
  }

  /** Turns on TCP, at a free port. */
  async web() {
    const link = await this.json(["web", "--bind", "0"]);
    return { ...link, token: this.read(join(this.home, "token")).trim() };
  }

  async supervisorPid() {
    return (await this.api("GET", "/health")).body.pid;
  }

  async kill(pid) {
    process.kill(pid, "SIGKILL");
    await eventually(() => !isAlive(pid));
  }

  /** Fails if anything is left running, or if the model was ever sent a malformed conversation. */
  async close() {
    for (const cleanup of this.cleanups) await cleanup();
    const exits = [...this.#children].map((child) => child.kill("SIGKILL") && once(child, "exit"));
    await Promise.all(exits);
    if (existsSync(this.home)) await stopSupervisor(locateHome(this.env), { timeoutMs: 10_000, forGood: true });
    this.model.close();
    try {
      await eventually(() => processesWithHome(this.root).length === 0).catch(() => {
        const left = processesWithHome(this.root);
        const described = left.map(commandLineOf);
        for (const pid of left) process.kill(pid, "SIGKILL");
        assert.fail(`Left running: ${described.join("; ")}`);
      });
      assert.deepEqual(this.model.violations, []);
    } finally {
      rmSync(this.root, { recursive: true, force: true });
    }
  }
}

/** A test with a world of its own. The timeout only bounds a failure. */
export function scenario(name, body, { env, providers, ...options } = {}) {
  return test(name, { timeout: 60_000, ...options }, async (t) => {
    const world = await World.create(env, providers);
    world.checksResponses = true;
    t.after(() => world.close());
    await body(world, t);
  });
}

/** The same test on each wire format. */
export function onEveryFormat(name, body, options = {}) {
  for (const provider of PROVIDERS) scenario(`${provider}: ${name}`, body, { ...options, providers: [provider] });
}
