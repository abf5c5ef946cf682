#!/usr/bin/env node
// CommonJS, because Node takes longer to set up its loader of ES modules than a steer takes to arrive.
const { existsSync } = require("node:fs");
const { QUICK_SCRIPTS, startQuickly } = require("./quick.js");

/** An upgrade or a rebuild takes dist/ away for a moment. */
const UPGRADE_MS = 5000;

function start(waitedMs) {
  if (!existsSync(`${__dirname}/../dist/main.js`)) {
    if (waitedMs < UPGRADE_MS) return void setTimeout(start, 100, waitedMs + 100);
    console.error("error: fabro is not built. Run `npm install` in its directory.");
    process.exit(1);
  }
  // A supervisor in the foreground also has to be one script, which needs no file that an upgrade could replace.
  const isSupervisor = process.argv[2] === "server" && process.argv.includes("--foreground");
  const script = QUICK_SCRIPTS.find(({ commands }) => commands.includes(isSupervisor ? "supervisor" : process.argv[2]));
  // The supervisor's copy of the build has no worker.js: nothing replaces its chunks, and they take less memory.
  const isWorker = process.argv.slice(2).join() === "worker" && existsSync(`${__dirname}/../dist/worker.js`);
  if (script) startQuickly(script.name);
  else if (isWorker) void import("../dist/worker.js");
  else void import("../dist/main.js");
}

start(0);
