// `npm start`: runs the bundled example for someone to watch and steer, and undoes its agent's wrong turn.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { BIN, CORRECTION, demoProject, RUN_ARGUMENTS } from "./demo-project.ts";

/** Long enough to see that the tests are gone. */
const BEFORE_UNDO_MS = 1500;

const { cwd, env, fabro, remove, undoWrongTurn } = demoProject();

async function undoOnceTestsAreGone(): Promise<void> {
  const watcher = spawn(process.execPath, [BIN, "events", "last", "--follow"], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  for await (const line of createInterface(watcher.stdout)) {
    const { event, properties } = JSON.parse(line);
    if (event === "agent.tool.started" && properties.arguments.command?.startsWith("rm "))
      await delay(BEFORE_UNDO_MS).then(undoWrongTurn);
  }
}

// Ctrl-C ends the attached command. This process stays to clean up.
process.on("SIGINT", () => {});
console.error("Demo: an agent is to fix a failing test, and deletes it instead. The demo then takes that back with:");
console.error(`  fabro undo last --from 3 "${CORRECTION}"`);
console.error("The tools are real; the model is scripted, so no key is needed. It takes about 20 seconds.\n");
try {
  const runId = fabro(...RUN_ARGUMENTS, "--detach").trim();
  const attached = spawn(process.execPath, [BIN, "attach", runId], { cwd, env, stdio: "inherit" });
  const undoing = undoOnceTestsAreGone();
  const [exitCode] = await once(attached, "exit");
  // It may only have been left.
  fabro("cancel", runId);
  await undoing;
  process.exitCode = exitCode ?? 1;
} finally {
  remove();
}
