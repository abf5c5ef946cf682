import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { SSH_TOKEN, startDaytona } from "../support/daytona.ts";
import { configureSsh, hiding, onMachines, startFarHost, startSlurm } from "../support/machines.ts";
import { commandLineOf, eventually } from "../support/processes.ts";
import { farHome, QUICK, wholeStory } from "../support/remote.ts";
import { BIN } from "../support/world.ts";

const SSH = ["sshd", "ssh", "ip", "nsenter"];
const unseenIn = (world) => [world.home, world.project, BIN];

onMachines(
  "over ssh, with nothing configured or installed there",
  SSH,
  async (world) => {
    const far = farHome(world);
    configureSsh(world, await startFarHost(world, far));
    await wholeStory(world, far, { args: ["--on", "ssh://root@10.99.0.2"], unseen: unseenIn(world) });
  },
  QUICK,
);

onMachines(
  "as a Slurm job on a node that shares no files",
  ["slurmctld", "slurmd", "srun", "munged"],
  async (world) => {
    const far = farHome(world);
    await startSlurm(world, 2);
    const node = ["unshare", "--mount", "sh", "-ec", `${hiding(world)}; export HOME=${far.home}; exec "$@"`, "sh"];
    world.settings(
      `[launchers.cluster]\ncommand = ${JSON.stringify(["srun", "--unbuffered", ...node])}\nshared_disk = false`,
    );
    await wholeStory(world, far, { args: ["--on", "cluster"], unseen: unseenIn(world) });
  },
  QUICK,
);

onMachines(
  "in a Daytona sandbox, which is stopped while the run is parked and deleted at its end",
  SSH,
  async (world) => {
    const far = farHome(world);
    await startFarHost(world, { home: far.home, user: SSH_TOKEN });
    const daytona = await startDaytona(world, { host: "10.99.0.2" });
    const wipe = () => {
      assert.ok(
        !readdirSync("/proc").some((pid) => /^ssh /.test(commandLineOf(pid)) && commandLineOf(pid).includes(SSH_TOKEN)),
      );
      daytona.sandboxes.clear();
      return far.wipe();
    };
    await wholeStory(
      world,
      { ...far, wipe },
      {
        args: ["--sandbox", "daytona"],
        unseen: unseenIn(world),
        whileParked: () => eventually(() => daytona.states().join() === "stopped"),
      },
    );
    await eventually(() => daytona.sandboxes.size === 0);
    assert.equal(daytona.created.length, 2);
  },
  QUICK,
);
