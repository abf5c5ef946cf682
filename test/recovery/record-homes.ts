// Records the homes of fixtures/homes/format-N, once for each journal format: node --import tsx test/recovery/record-homes.ts
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { JOURNAL_FORMAT } from "@fabro/protocol/events";
import { eventually } from "../support/processes.ts";
import { FIXTURE_ROOT, HOMES } from "../support/stored-homes.ts";
import { World } from "../support/world.ts";

const target = join(HOMES, `format-${JOURNAL_FORMAT}`);
if (existsSync(target)) throw new Error(`${target} exists. Homes that a release wrote are never recorded again.`);

async function record(name, act) {
  const world = await World.create({ FABRO_PARK_AFTER_MS: "0" });
  try {
    cpSync(join(HOMES, "project"), world.project, { recursive: true });
    const { HOME, FABRO_HOME, FABRO_PARK_AFTER_MS } = world.env;
    const quiet = { FABRO_DESKTOP_NOTIFICATIONS: "0", FABRO_MODEL_SCRIPT: "model-script.json" };
    world.env = { PATH: "/usr/bin:/bin", HOME, FABRO_HOME, FABRO_PARK_AFTER_MS, ...quiet };
    await act(world, await world.startFile("workflow.fabro", ["--model", "scripted", "--name", name]));
    for (const entry of readdirSync(world.home, { recursive: true, withFileTypes: true })) {
      if (entry.parentPath.includes("server.build")) continue;
      if (!entry.isFile() || /^(server\.|\.gitignore|worker\.log)/.test(entry.name)) continue;
      const path = join(entry.parentPath, entry.name);
      const copy = join(target, name, path.slice(world.home.length));
      mkdirSync(dirname(copy), { recursive: true });
      writeFileSync(copy, readFileSync(path, "utf8").replaceAll(world.root, FIXTURE_ROOT));
    }
  } finally {
    await world.close();
  }
}

await record("finished", async (world, run) => {
  await run.steer("Say so in the notes");
  world.release("go");
  await run.event("run.blocked");
  await run.answer("A");
  await run.succeeded();
  await world.ok(["server", "stop"]);
});

await record("parked", async (world, run) => {
  await run.steer("Say so in the notes");
  world.release("go");
  await run.event("run.blocked");
  await eventually(async () => (await run.summary()).worker_pid === null);
  await world.ok(["server", "stop"]);
});

await record("killed", async (world, run) => {
  await run.event("agent.tool.started", ({ properties }) => /until/.test(properties.arguments.command));
  await run.steer("Say so in the notes");
  const { worker_pid } = await run.summary();
  process.kill(worker_pid, "SIGSTOP");
  await world.kill(await world.supervisorPid());
  await world.kill(worker_pid);
  world.release("go");
});
