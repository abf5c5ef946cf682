#!/usr/bin/env node
// CommonJS, because Node takes longer to set up its loader of ES modules than a steer takes to arrive.
const { existsSync } = require("node:fs");
const { join } = require("node:path");

/** An upgrade or a rebuild takes dist/ away for a moment. */
const UPGRADE_MS = 5000;

function start(waitedMs) {
  if (!existsSync(`${__dirname}/../dist/main.js`)) {
    if (waitedMs < UPGRADE_MS) return void setTimeout(start, 100, waitedMs + 100);
    console.error("error: fabro is not built. Run `npm install` in its directory.");
    process.exit(1);
  }
  if (["run", "exec"].includes(process.argv[2])) return require("./cached.js").runCached(join(__dirname, "../dist"));
  // The supervisor's copy of the build has no worker.js: nothing replaces its chunks, and they take less memory.
  const isWorker = process.argv.slice(2).join() === "worker" && existsSync(`${__dirname}/../dist/worker.js`);
  void import(isWorker ? "../dist/worker.js" : "../dist/main.js");
}

start(0);
