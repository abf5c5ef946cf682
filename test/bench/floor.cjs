// The least that fabro's design can cost in Node: the same processes, pipes, syncs and held shell, and nothing else.
// It validates nothing, keeps no state and speaks only enough of Anthropic's format for the benchmark.
const { spawn } = require("node:child_process");
const { fdatasyncSync, openSync, writeSync } = require("node:fs");
const { createServer, request } = require("node:http");
const { createInterface } = require("node:readline");

const [role, socketPath] = process.argv.slice(2);

function supervisor() {
  const journal = openSync(`${socketPath}.jsonl`, "a");
  let worker = null;
  const journalAndSend = (line) => {
    writeSync(journal, `${line}\n`);
    fdatasyncSync(journal);
    worker.stdin.write(`${line}\n`);
  };
  function startSpare() {
    worker?.kill();
    worker = spawn(process.execPath, ["--max-semi-space-size=1", "--no-opt", __filename, "worker"], { stdio: "pipe" });
    createInterface(worker.stdout).on("line", journalAndSend);
  }
  startSpare();
  createServer((incoming, response) =>
    incoming.once("data", (text) => {
      if (incoming.url === "/cancel") startSpare();
      else if (incoming.url !== "/pid") journalAndSend(text);
      response.end(String(worker.pid));
    }),
  ).listen(socketPath, () => console.log("listening"));
}

function worker() {
  const messages = [];
  const headers = { "x-api-key": process.env.ANTHROPIC_API_KEY };
  let outgoing = null;
  let shell = null;
  let script = "";
  function ask(content) {
    messages.push({ role: "user", content });
    outgoing = request(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", headers }, (response) => {
      let text = "";
      response.on("error", () => {}).on("data", (chunk) => (text += chunk));
      response.on("end", () => runTool(text));
    });
    outgoing.on("error", () => {}).end(JSON.stringify({ model: "mock", messages }));
  }
  function runTool(reply) {
    outgoing = null;
    script = JSON.parse(JSON.parse(/"partial_json":(".*")/.exec(reply)[1])).command;
    shell = spawn("bash", ["-c", 'read -r script; eval "$script"'], { detached: true });
    shell.on("exit", (_, signal) => signal || ask("Exit code: 0"));
    console.log("started");
  }
  createInterface(process.stdin).on("line", (line) => {
    if (line === "started") return shell.stdin.end(`${script}\n`);
    if (outgoing || !shell) {
      outgoing?.destroy();
      return ask(line);
    }
    process.kill(-shell.pid, "SIGTERM");
    shell.on("exit", () => ask(line));
  });
}

const run = () => request({ socketPath, method: "POST", agent: false }, (response) => response.resume()).end("Work");

({ supervisor, worker, run })[role]();
