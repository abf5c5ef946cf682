#!/usr/bin/env node
await import("../dist/main.js").catch((error) => {
  if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
  console.error("error: fabro is not built. Run `npm install` in its directory.");
  process.exit(1);
});
