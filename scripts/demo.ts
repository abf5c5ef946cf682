// `npm start`: runs the bundled example for someone to watch and steer.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { BIN, demoProject, RUN_ARGUMENTS, STEER } from "./demo-project.ts";

const { cwd, env, fabro, remove } = demoProject();

/** If nobody has steered by the time the agent checks its fix, the demo does, so that there is always one to see. */
async function steerIfNobodyDoes(): Promise<void> {
  const watcher = spawn(process.execPath, [BIN, "events", "last", "--follow"], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  let hasEdited = false;
  for await (const line of createInterface(watcher.stdout)) {
    const { event, properties } = JSON.parse(line);
    if (event === "run.steer") break;
    if (event === "agent.tool.started" && hasEdited) {
      fabro("steer", "last", STEER);
      break;
    }
    hasEdited ||= properties.tool_name === "edit_file" && event === "agent.tool.completed";
  }
  watcher.kill();
}

// Ctrl-C ends the attached command. This process stays to clean up.
process.on("SIGINT", () => {});
console.error("Demo: an agent fixes a failing test. The tools are real; the model is scripted, so no key is needed.");
console.error("It takes about 20 seconds. Steer it with any text. If you do not, the demo sends a steer of its own.\n");
try {
  const runId = fabro(...RUN_ARGUMENTS, "--detach").trim();
  const attached = spawn(process.execPath, [BIN, "attach", runId], { cwd, env, stdio: "inherit" });
  const steering = steerIfNobodyDoes();
  const [exitCode] = await once(attached, "exit");
  // It may only have been left.
  fabro("cancel", runId);
  await steering;
  process.exitCode = exitCode ?? 1;
} finally {
  remove();
}
