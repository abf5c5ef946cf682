import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Redactor } from "@fabro/protocol";
import { LOCAL } from "../local.ts";
import { StageProcesses } from "./stage-processes.ts";

const NEVER = new AbortController().signal;

function setUp(t, ready) {
  const cwd = mkdtempSync(join(tmpdir(), "fabro-test-"));
  const env = { PATH: process.env.PATH, HOME: cwd };
  const processes = new StageProcesses({
    sandbox: LOCAL,
    cwd,
    env,
    redactor: new Redactor({}),
    runId: cwd,
    stageId: "s",
    ready,
  });
  t.after(async () => {
    await processes.close();
    rmSync(cwd, { recursive: true });
  });
  const log = [];
  const announce = async () => void log.push("started");
  const onOutput = (_stream, output) => void log.push(output);
  const run = (request) => processes.run({ script: "echo ran", signal: NEVER, announce, onOutput, ...request });
  return { cwd, log, run, serve: (script, signal = NEVER) => processes.serve(script, {}, announce, signal) };
}

test("a command starts once it is ready, and the wait does not count toward its timeout", async (t) => {
  const copies = new EventEmitter();
  const { run, log } = setUp(t, () => once(copies, "done").then(() => log.push("ready")));
  t.mock.timers.enable({ apis: ["setInterval"] });
  const running = run({ timeoutMs: 1000 });
  t.mock.timers.tick(60_000);
  copies.emit("done");
  assert.deepEqual(await running, { termination: "exited", exitCode: 0 });
  assert.deepEqual(log, ["ready", "started", "ran\n"]);
});

test("an abort ends the wait, and nothing runs", async (t) => {
  const { run, serve, log } = setUp(t, () => new Promise(() => {}));
  const controller = new AbortController();
  const [running, serving] = [run({ signal: controller.signal }), serve("echo ran", controller.signal)];
  controller.abort(new Error("stop"));
  await assert.rejects(serving, /stop/);
  assert.deepEqual([await running, log], [{ termination: "cancelled" }, ["started"]]);
});

test("no process starts if getting ready fails", async (t) => {
  const { run, serve, log } = setUp(t, () => Promise.reject(new Error("the copy failed")));
  await assert.rejects(run(), /the copy failed/);
  await assert.rejects(serve("true"), /the copy failed/);
  assert.deepEqual(log, []);
});

test("a program whose stdin is a socket does not read ~/.bashrc", async (t) => {
  const { cwd, serve } = setUp(t);
  writeFileSync(join(cwd, ".bashrc"), "echo from bashrc\n");
  assert.equal(await text((await serve("exec bash -c 'echo hi'")).stdout), "hi\n");
});
