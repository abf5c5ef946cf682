// Starts `fabro run` and `fabro exec` from bytecode that the build saved, which takes about 90 ms off each.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { Script } = require("node:vm");

/** Runs dist/cli.cjs, which is the CLI as one function. A Node other than the build's compiles it afresh. */
exports.runCached = (directory, { savesBytecode = false } = {}) => {
  const filename = join(directory, "cli.cjs");
  const bytecode = join(directory, `cli-${process.version}-${process.platform}-${process.arch}.bin`);
  const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
  if (savesBytecode) process.on("exit", () => writeFileSync(bytecode, script.createCachedData()));
  script.runInThisContext()(require, pathToFileURL(filename).href);
};
