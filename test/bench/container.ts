import { execFileSync } from "node:child_process";
import { startInside, useEngine } from "../support/containers.ts";
import { figure, median, repeated, timeOf, timing } from "./measure.ts";

/** Tool rounds follow each other with no pause, so a pool of waiting `docker exec` processes would not help. */
export async function benchContainer(world) {
  useEngine(world, "docker");
  const agent = await startInside(world);
  const name = world.engine("ps", "--format", "{{.Names}}");
  const rounds = (count, tool, input) => repeated(count, (at) => timeOf(() => agent.call(tool, input(at))));
  const command = (at) => ({ command: `true ${at}` });
  const file = (at) => ({ file_path: "api.js", limit: at + 1 });
  await rounds(5, "shell", command);
  await rounds(5, "read_file", file);
  const bare = await repeated(30, () =>
    timeOf(async () => execFileSync("docker", ["exec", name, "true"], { env: world.env })),
  );
  const [shell, read] = [await rounds(100, "shell", command), await rounds(100, "read_file", file)];
  const interrupts = await repeated(20, async (at) => {
    agent.request.shell(`: ${at}; touch begun-${at}; sleep 100`);
    while (!agent.exists(`begun-${at}`)) await new Promise((resolve) => setTimeout(resolve, 50));
    return timeOf(() => agent.run.steer(`stop ${at}`, { interrupt: true }).then(agent.next));
  });
  await agent.finish();
  return [
    timing("`docker exec true`", bare, ""),
    timing("A round of the shell tool in the container", shell, ""),
    figure("The same, as a share of the first", (median(shell) / median(bare)).toFixed(2), "0.5"),
    timing("A round of read_file in the container", read, ""),
    timing("An interrupt in a command there", interrupts, ""),
  ];
}
