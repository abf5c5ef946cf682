// For tests with the podman of scripts/with-containers.sh, which the docker client reaches through DOCKER_HOST.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { commandLineOf } from "./processes.ts";
import { startAgent } from "./undo.ts";
import { scenario } from "./world.ts";

export const IMAGE = "localhost/busybox-bash";
const ENGINE_VARIABLES = ["CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "DOCKER_HOST", "BUILDAH_ISOLATION"];

/** Makes the engine the user's sandbox. `more` goes on in [run.sandbox.docker]. */
export function useEngine(world, engine, { image = IMAGE, more = "" } = {}) {
  for (const name of ENGINE_VARIABLES) world.env[name] = process.env[name];
  world.settings(`[run.sandbox]\nprovider = "${engine}"\n[run.sandbox.docker]\nimage = "${image}"\n${more}`);
  world.engine = (...args) => execFileSync(engine, args, { env: world.env, encoding: "utf8", stdio: "pipe" }).trim();
  /** The run's containers, each as "running" or "stopped". */
  world.containers = ({ id }) => {
    const list = (...flags) =>
      world.engine("ps", ...flags, "--filter", `name=${id.toLowerCase()}`, "--format", "{{.Names}}").match(/\S+/g) ??
      [];
    const running = list();
    return list("--all").map((name) => (running.includes(name) ? "running" : "stopped"));
  };
}

export function withEngine(engine, name, body, options = {}) {
  const skip = !process.env.FABRO_TEST_CONTAINERS && "run it as root with: npm run test:containers";
  scenario(
    `${engine}: ${name}`,
    (world) => {
      useEngine(world, engine);
      return body(world, engine);
    },
    { timeout: 90_000, skip, ...options },
  );
}

export function onBothEngines(name, body, options) {
  for (const engine of ["podman", "docker"]) withEngine(engine, name, body, options);
}

/** An agent whose `sh` gives a command's output, whether or not it succeeds. */
export async function startInside(world, options) {
  const agent = await startAgent(world, options);
  agent.out = async (command) =>
    (await agent.call("shell", { command })).content.replace(/^Exit code: \d+\n?/, "").trim();
  return agent;
}

/** The `sleep` processes on this machine, in a container or not, whose number of seconds starts with `mark`. */
export const sleepers = (mark) =>
  readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map(commandLineOf)
    .filter((line) => line.startsWith(`sleep ${mark}`))
    .map((line) => line.trim().slice(`sleep ${mark}`.length))
    .sort();

export const newMark = () => `9${String(process.pid).padStart(7, "0")}${Date.now() % 100}`.slice(-8).replace(/^0/, "1");
