#!/usr/bin/env node
// CommonJS, because Node takes longer to set up its loader of ES modules than a steer takes to arrive.
const { existsSync } = require("node:fs");
const { QUICK_SCRIPTS, startQuickly } = require("./quick.js");

if (!existsSync(`${__dirname}/../dist/main.js`)) {
  console.error("error: fabro is not built. Run `npm install` in its directory.");
  process.exit(1);
}
const script = QUICK_SCRIPTS.find(({ commands }) => commands.includes(process.argv[2]));
if (script) startQuickly(script.name);
else void import("../dist/main.js");
