import { workflow } from "../support/world.ts";
import { repeated, timeOf, timing } from "./measure.ts";

export function chain(count, attributesOf) {
  const ids = Array.from({ length: count }, (_, index) => `n${index}`);
  return `${ids.map((id, index) => `${id} [${attributesOf(index)}]`).join("\n")}\nstart -> ${ids.join(" -> ")} -> exit`;
}

export async function benchValidation(world) {
  world.write("large.fabro", workflow(chain(9998, (index) => `prompt="Step ${index}", timeout="5m"`)));
  return [
    timing(
      "`fabro validate` of 10,000 nodes, the whole process",
      await repeated(5, () => timeOf(() => world.ok(["validate", "large.fabro"]))),
      "1,000 ms",
    ),
  ];
}
