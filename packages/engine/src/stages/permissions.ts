import type { DenyRule } from "@fabro/protocol";
import { Permissions } from "@fabro/protocol/spec";
import { denyRulesIn, readClaudeSettings } from "@fabro/workflow/runtime";
import type { RunContext, StageContext } from "../run-context.ts";

/** The most restrictive of the levels of the run, the node, and the nodes whose child workflows contain it. */
export function permissionsOf({ run, node }: Pick<StageContext, "run" | "node">): Permissions {
  const parts = node.id.split(".");
  const levels = parts.map((_, at) => run.graph.find(parts.slice(0, at + 1).join("."))?.attrs.permissions);
  return Permissions.options.find((level) => [run.spec.settings.permissions, ...levels].includes(level)) ?? "full";
}

/** Those that the run was made with, which the agent cannot edit away, and any that the user has added since. */
export function denyRulesOf({ spec, env }: RunContext): DenyRule[] {
  const known = spec.settings.deny_rules ?? [];
  try {
    const isNew = ({ rule, file }: DenyRule): boolean =>
      !known.some((each) => each.rule === rule && each.file === file);
    const added = denyRulesIn(readClaudeSettings(spec.source_directory, env)).filter(isNew);
    // Put first, a new `!pattern` lifts none of the earlier rules.
    return [...added, ...known];
  } catch {
    // The user may be in the middle of editing the file.
    return known;
  }
}
