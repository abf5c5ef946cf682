// The commands that people wait on are also built as single scripts, and run from the bytecode that the build saved.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { Script } = require("node:vm");

/** Each holds only its `modules` of the CLI's commands. V8 saves only what has run, so the build runs `rehearsal`. */
exports.QUICK_SCRIPTS = [
  {
    name: "steering",
    commands: ["steer", "answer", "interrupt", "ps"],
    modules: ["steer", "answer", "controls", "ps"],
    rehearsal: ["steer", "last", "text", "--server", "/dev/null/no.sock"],
  },
  {
    name: "starting",
    commands: ["run", "exec", "validate"],
    modules: ["run", "validate"],
    rehearsal: ["run", "fixtures/workflows/fix-tests.fabro", "--dry-run", "-d", "--server", "/dev/null/no.sock"],
  },
  { name: "supervising", commands: ["supervisor"], modules: ["server"], rehearsal: ["supervisor"] },
];

/** A Node other than the build's compiles the script afresh. */
exports.startQuickly = (name, { directory = join(__dirname, "..", "dist"), savesBytecode = false } = {}) => {
  const filename = join(directory, `${name}.cjs`);
  const bytecode = join(directory, `${name}-${process.version}-${process.platform}-${process.arch}.bin`);
  const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
  if (savesBytecode) process.on("exit", () => writeFileSync(bytecode, script.createCachedData()));
  script.runInThisContext()(require, pathToFileURL(filename).href);
};
