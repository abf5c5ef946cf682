// A host in a second network and mount namespace, behind a real sshd.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { configureSsh, startFarHost } from "../support/machines.ts";
import { eventually } from "../support/processes.ts";
import { farHome } from "../support/remote.ts";
import { startAgent } from "../support/undo.ts";
import { timeInterrupt } from "./load.ts";
import { figure, median, repeated, timing } from "./measure.ts";
import { moveIn } from "./repository.ts";

const args = ["--on", "ssh://root@10.99.0.2"];
const bytesSent = () => JSON.parse(execFileSync("ip", ["-j", "-s", "link", "show", "near"]))[0].stats64.tx.bytes;

export async function benchRemote(world) {
  await moveIn(world);
  configureSsh(world, await startFarHost(world, farHome(world)));
  await world.ok(["ps"]);
  const wholeRun = async () => {
    const [before, began] = [bytesSent(), performance.now()];
    const agent = await startAgent(world, { args });
    const ms = performance.now() - began;
    await agent.shell("echo change >> README.md");
    await agent.finish();
    return { bytes: bytesSent() - before, ms };
  };
  const [first, second] = [await wholeRun(), await wholeRun()];

  const agent = await startAgent(world, { args });
  let trial = 0;
  const interrupt = async () => {
    const { request, ms } = await timeInterrupt(world, agent.run.id, `trial ${trial++}.`);
    agent.request = request;
    await delay(100);
    return ms;
  };
  const pack = join(agent.directory, "../.fabro-git/transfer/objects.pack");
  const arrived = () => statSync(pack, { throwIfNoEntry: false })?.size ?? 0;
  await repeated(10, interrupt);
  const [alone, during, seconds] = [[], [], []];
  for (let round = 0; round < 3; round++) {
    alone.push(...(await repeated(30, interrupt)));
    await agent.shell(`head -c 200000000 /dev/urandom > data-${round}.bin`);
    await eventually(arrived);
    const began = performance.now();
    while (arrived() > 0 && arrived() < 195e6) during.push(await interrupt());
    seconds.push((performance.now() - began) / 1000);
    await agent.snapshotted();
    execFileSync("sync");
  }
  await agent.finish();
  const described = ({ bytes, ms }) => `${(bytes / 1e3).toFixed(0)} KB, ${(ms / 1000).toFixed(1)} s`;
  return [
    figure("A first run: bytes sent, and the time to its first request", described(first)),
    figure("A second run", described(second)),
    figure("Its bytes, as a share of the first one's", `${((100 * second.bytes) / first.bytes).toFixed(2)}%`, "1%"),
    timing("An interrupt alone", alone, ""),
    timing("An interrupt while 200 MB come back", during, ""),
    figure("The same, as a multiple of one alone", (median(during) / median(alone)).toFixed(2), "2"),
    timing("That transfer, among the interrupts", seconds, "", "s"),
  ];
}
