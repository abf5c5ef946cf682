// The views run on a pseudo-terminal made by script(1). A key is timed from its write to the output that shows it.
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { commandLineOf, processesWithHome } from "../support/processes.ts";
import { BIN, heldUntil, ONE_AGENT } from "../support/world.ts";
import { cpuSeconds, timing } from "./measure.ts";

const RUNS = 100;
const IDLE_SECONDS = 10;

function open(world, args) {
  const command = `stty cols 200 rows 50; exec "${process.execPath}" "${BIN}" ${args}`;
  const view = world.exec("script", ["-qec", command, "/dev/null"], {
    env: { TERM: "xterm-256color", SHELL: "/bin/sh" },
  });
  view.timeKey = async (key, shown) => {
    view.stdout = "";
    const began = performance.now();
    view.child.stdin.write(key);
    while (!view.stdout.includes(shown)) await once(view.child, "output");
    return performance.now() - began;
  };
  view.leave = () => view.child.stdin.write("\x04") && view.done;
  return view;
}

export async function benchTop(world) {
  await world.ok(["server", "start", "--max-concurrent-runs", String(RUNS)]);
  world.write("flow.fabro", ONE_AGENT);
  for (let index = 0; index < RUNS; index++) {
    await world.ok(["run", "flow.fabro", "-d", "--goal", `Task ${index} of the benchmark`]);
    (await world.model.next()).delta("Working");
  }
  const top = open(world, "top");
  await top.shows(new RegExp(`${RUNS} running`));
  const keys = [];
  for (let place = 2; place <= RUNS; place++) {
    keys.push(await top.timeKey("\x1b[B", `${place} of ${RUNS}`));
    await delay(30);
  }
  const pid = processesWithHome(world.root).find(
    (each) => commandLineOf(each).trim() === `${process.execPath} ${BIN} top`,
  );
  const before = cpuSeconds(pid);
  await delay(IDLE_SECONDS * 1000);
  const share = (100 * (cpuSeconds(pid) - before)) / IDLE_SECONDS;
  await top.leave();
  return [
    timing(`\`top\` over ${RUNS} active runs: key to redraw`, keys, "50 ms"),
    {
      measure: `The same, idle for ${IDLE_SECONDS} s: share of a core`,
      median: `${share.toFixed(2)} %`,
      samples: 1,
      target: "2 %",
    },
  ];
}

export async function benchTyping(world) {
  const view = open(world, `run ${world.write("flow.fabro", ONE_AGENT)}`);
  let request = await world.model.next();
  await view.shows(/working/);
  let count = 0;
  async function typeUntil(isOver) {
    const samples = [];
    while (!isOver(samples)) {
      samples.push(await view.timeKey(`\x15key${++count}.`, `key${count}.`));
      await delay(10);
    }
    return samples;
  }
  const quiet = await typeUntil((samples) => samples.length >= 100);
  const flooded = [];
  for (let round = 0; round < 5; round++) {
    request.shell(
      `${heldUntil(`go${round}`)}; yes 'a line of output, as a test runner prints them' | head -c 50000000`,
    );
    request = undefined;
    void world.model.next().then((next) => {
      request = next;
    });
    await view.shows(/running shell/);
    world.release(`go${round}`);
    flooded.push(...(await typeUntil(() => request !== undefined)));
  }
  await view.leave();
  return [
    timing("Typing in `run`: key to redraw", quiet, "50 ms"),
    timing("The same while a tool prints 50 MB", flooded, "50 ms"),
  ];
}
