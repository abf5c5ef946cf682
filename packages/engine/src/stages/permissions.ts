import { Permissions } from "@fabro/protocol/spec";
import type { StageContext } from "../run-context.ts";

/** The most restrictive of the levels of the run, the node, and the nodes whose child workflows contain it. */
export function permissionsOf({ run, node }: Pick<StageContext, "run" | "node">): Permissions {
  const parts = node.id.split(".");
  const levels = parts.map((_, at) => run.graph.find(parts.slice(0, at + 1).join("."))?.attrs.permissions);
  return Permissions.options.find((level) => [run.spec.settings.permissions, ...levels].includes(level)) ?? "full";
}
