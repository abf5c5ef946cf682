// Debian's sshd and Slurm, started for one test. scripts/in-namespace.sh keeps them off this machine's network.
// Their addresses and ports are fixed, so these tests must run one at a time.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { startModelServer } from "./model-server.ts";
import { eventually } from "./processes.ts";
import { needs } from "./terminal.ts";
import { ROOT, scenario } from "./world.ts";

export function onMachines(name, programs, body, env = {}) {
  const isReady = process.env.FABRO_TEST_NAMESPACE && process.getuid() === 0;
  scenario(name, body, {
    env,
    timeout: 240_000,
    skip: isReady ? needs(...programs).skip : "run it as root with: npm run test:machines",
  });
}

const run = (line) => execFileSync("sh", ["-ec", line], { encoding: "utf8", stdio: "pipe" });

/** Shell code that hides the user's home, the repository and fabro itself from a new mount namespace. */
export const hiding = (world) => `mount -t tmpfs none ${world.root}; mount -t tmpfs none ${ROOT}`;

/**
 * A host in a second network namespace, at the end of a link that can be cut. The model is moved to where both reach it.
 * With `home` it shares no files. `user` is a name that logs in with no key.
 */
export async function startFarHost(world, { home, user } = {}) {
  const directory = mkdtempSync("/tmp/fabro-sshd-");
  mkdirSync("/run/sshd", { recursive: true });
  run(`cd ${directory}; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done`);
  const settings = {
    HostKey: `${directory}/host`,
    AuthorizedKeysFile: `${directory}/user.pub`,
    StrictModes: "no",
    UsePAM: "no",
    PidFile: "none",
    SetEnv: `'HOME=${home ?? world.root} PATH=${dirname(process.execPath)}:/usr/bin:/bin:/usr/sbin'`,
    PermitEmptyPasswords: user ? "yes" : "no",
    PermitRootLogin: "yes",
  };
  writeFileSync(`${directory}/passwd`, `${readFileSync("/etc/passwd")}${user}::0:0::${home}:/bin/sh\n`);
  const mounts = [home && hiding(world), user && `mount --bind ${directory}/passwd /etc/passwd`].filter(Boolean);
  const flags = Object.entries(settings)
    .map(([name, value]) => `-o ${name}=${value}`)
    .join(" ");
  const sshd = world.exec(
    "unshare",
    ["--net", "--mount", "sh", "-ec", [...mounts, `exec $(command -v sshd) -D -e -f /dev/null ${flags}`].join(";")],
    { cwd: "/" },
  );
  await sshd.shows(/Server listening/);
  const { pid } = sshd.child;
  run(`ip link add near type veth peer name far netns ${pid}; ip address add 10.99.0.1/24 dev near; ip link set near up
    nsenter -t ${pid} -n sh -ec 'ip address add 10.99.0.2/24 dev far; ip link set far up; ip link set lo up'`);
  world.model.close();
  world.model = await startModelServer("10.99.0.1");
  world.env.ANTHROPIC_BASE_URL = world.model.url;
  const setLink = (state) => run(`nsenter -t ${pid} -n ip link set far ${state}`);
  world.cleanups.push(async () => {
    await world.cli(["server", "stop"]);
    // A session whose link was cut may never hear that its client has gone, and would hold sshd's output open.
    run(`pkill -KILL -P ${pid} || true; ip link delete near`);
    rmSync(directory, { recursive: true });
  });
  const options = [
    "BatchMode=yes",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "LogLevel=ERROR",
    "ConnectTimeout=3",
  ];
  return {
    ssh: [
      "ssh",
      "-F",
      "/dev/null",
      "-i",
      `${directory}/user`,
      ...options.flatMap((option) => ["-o", option]),
      "root@10.99.0.2",
    ],
    cut: () => setLink("down"),
    heal: () => setLink("up"),
  };
}

/** A cluster of one node, with room for `slots` jobs. Gives a function that runs one of its commands. */
export async function startSlurm(world, slots) {
  const directory = mkdtempSync("/tmp/fabro-slurm-");
  chmodSync(directory, 0o755);
  run("ip address replace 127.0.0.2/8 dev lo");
  writeFileSync(`${directory}/munge.key`, randomBytes(128), { mode: 0o600 });
  const [host] = hostname().split(".");
  const lines =
    `ClusterName=test SlurmctldHost=${host}(127.0.0.1) SlurmUser=root AuthInfo=socket=${directory}/munge.sock
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none PropagateResourceLimits=NONE MpiDefault=none SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides SchedulerParameters=sched_interval=1 ReturnToService=2
    StateSaveLocation=${directory} SlurmdSpoolDir=${directory}/spool SlurmctldPidFile=${directory}/ctld.pid SlurmdPidFile=${directory}/d.pid`.split(
      /\s+/,
    );
  const nodes = [`NodeName=${host} NodeAddr=127.0.0.1 CPUs=${slots}`, `PartitionName=all Nodes=${host} Default=YES`];
  world.env.SLURM_CONF = world.write(`${directory}/slurm.conf`, `${[...lines, ...nodes].join("\n")}\n`);
  const files = ["key", "pid", "seed", "log"].map((name) => `--${name}-file=${directory}/munge.${name}`);
  const daemons = [world.exec("munged", ["--foreground", "--force", `--socket=${directory}/munge.sock`, ...files])];
  await eventually(() => world.exists(`${directory}/munge.sock`));
  daemons.push(world.exec("slurmctld", ["-D"]), world.exec("slurmd", ["-D"]));
  const command = async (file, ...args) => (await world.exec(file, args).done).stdout.trim();
  world.cleanups.push(async () => {
    await world.cli(["server", "stop"]);
    await eventually(async () => (await command("squeue", "-h")) === "");
    for (const { child, done } of daemons.toReversed()) await (child.kill() && done);
    rmSync(directory, { recursive: true, force: true });
  });
  await eventually(async () => (await command("sinfo", "-h", "-o", "%T")) === "idle");
  return command;
}

/** Has `ssh` reach the far host with no flags, as a user's own ssh settings would. */
export function configureSsh(world, { ssh: [, ...flags] }) {
  const real = run("command -v ssh").trim();
  chmodSync(
    world.write(`${world.root}/bin/ssh`, `#!/bin/sh\nexec ${real} ${flags.slice(0, -1).join(" ")} "$@"\n`),
    0o755,
  );
  world.env.PATH = `${world.root}/bin:${world.env.PATH}`;
}
