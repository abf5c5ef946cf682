import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { SpareWorker } from "./spare-worker.ts";

test("a spare that a run with a long log could not take stays the only spare, and is dismissed in the end", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const directory = mkdtempSync(join(tmpdir(), "fabro-spare-"));
  t.after(() => rmSync(directory, { recursive: true }));
  const [spareLog, longLog] = [join(directory, "spare.log"), join(directory, "long.log")];
  writeFileSync(longLog, "x".repeat(2 * 1024 * 1024));
  const spares = [];
  const spawn = (logPath) => {
    const worker = { stdout: { readable: true }, exited: new Promise(() => {}), kill: t.mock.fn() };
    if (logPath === spareLog) spares.push(worker);
    return worker;
  };
  const spare = new SpareWorker(spawn, spareLog, 60_000);
  for (let launches = 0; launches < 3; launches++) {
    spare.launch(longLog);
    t.mock.timers.tick(2000);
  }
  assert.equal(spares.length, 1);
  t.mock.timers.tick(60_000);
  assert.deepEqual(
    spares.map(({ kill }) => kill.mock.callCount()),
    [1],
  );
});

test("a group of attempts finds a spare for each after an earlier group or a short while, until the spares are dismissed", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const directory = mkdtempSync(join(tmpdir(), "fabro-spare-"));
  t.after(() => rmSync(directory, { recursive: true }));
  const spawn = (logPath) => {
    writeFileSync(logPath, "");
    return { logPath, stdout: { readable: true }, exited: new Promise(() => {}), kill() {} };
  };
  const spare = new SpareWorker(spawn, join(directory, "spare.log"), 60_000);
  const sparesTaken = (launches) => {
    const workers = Array.from({ length: launches }, (_, at) => spare.launch(join(directory, `${at}.log`)));
    t.mock.timers.tick(2000);
    return workers.filter(({ logPath }) => logPath.includes("spare.log")).length;
  };
  spare.expect(5);
  assert.deepEqual([5, 1, 5].map(sparesTaken), [0, 1, 3]);
  t.mock.timers.tick(60_000);
  assert.deepEqual([3, 3].map(sparesTaken), [0, 1]);
  t.mock.timers.tick(6000);
  assert.equal(sparesTaken(3), 3);
});
