// `npm start`: runs the bundled example on the scripted model, in a scratch copy and a scratch home.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const bin = join(root, "bin", "fabro.js");
// Not os.tmpdir(): on macOS that is too long to hold a socket.
const scratch = mkdtempSync("/tmp/fabro-demo-");
const cwd = join(scratch, "project");
cpSync(join(root, "fixtures", "demo", "project"), cwd, { recursive: true });
cpSync(join(root, "fixtures", "workflows", "fix-tests.fabro"), join(cwd, "fix-tests.fabro"));

const { PATH, TERM, NO_COLOR } = process.env;
const script = join(root, "fixtures", "demo", "model-script.json");
const env = {
  PATH,
  TERM,
  NO_COLOR,
  HOME: scratch,
  FABRO_HOME: join(scratch, "home"),
  FABRO_MODEL_SCRIPT: script,
  FABRO_DESKTOP_NOTIFICATIONS: "0",
};
const fabro = (...args: string[]): string =>
  spawnSync(process.execPath, [bin, ...args], { cwd, env, encoding: "utf8" }).stdout;

/** If nobody has steered by the time the agent checks its fix, the demo does, so that there is always one to see. */
async function steerIfNobodyDoes(): Promise<void> {
  const watcher = spawn(process.execPath, [bin, "events", "last", "--follow"], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  let hasEdited = false;
  for await (const line of createInterface(watcher.stdout)) {
    const { event, properties } = JSON.parse(line);
    if (event === "run.steer") break;
    if (event === "agent.tool.started" && hasEdited) {
      const text = "also note the fix in the changelog";
      console.error(`  (demo: nobody has steered yet, so it runs: fabro steer last "${text}")`);
      fabro("steer", "last", text);
      break;
    }
    hasEdited ||= properties.tool_name === "edit_file" && event === "agent.tool.completed";
  }
  watcher.kill();
}

// Ctrl-C ends the attached command. This process stays to clean up.
process.on("SIGINT", () => {});
console.error("Demo: an agent fixes a failing test. The tools are real; the model is scripted, so no key is needed.");
console.error("It takes about 20 seconds. Paste the steer command below into a second terminal, with any text.\n");
try {
  const runId = fabro("run", "fix-tests.fabro", "--model", "scripted", "--in-place", "--detach").trim();
  const attached = spawn(process.execPath, [bin, "attach", runId], { cwd, env, stdio: "inherit" });
  const steering = steerIfNobodyDoes();
  const [exitCode] = await once(attached, "exit");
  if (exitCode !== 0) fabro("cancel", runId);
  await steering;
  process.exitCode = exitCode ?? 1;
} finally {
  fabro("server", "stop");
  rmSync(scratch, { recursive: true, force: true });
}
