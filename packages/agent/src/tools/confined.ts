import { resolve } from "node:path";
import { realPathOf } from "@fabro/system";
import type { Tool } from "./tool.ts";

/** Wraps a read-only tool to refuse any path whose real path `allows` rejects. Searches follow no symlinks. */
export function confined(tool: Tool, allows: (realPath: string) => boolean): Tool {
  return {
    ...tool,
    async run(args, context) {
      for (const given of tool.paths?.(args) ?? [])
        if (!allows(realPathOf(resolve(context.cwd, given))))
          throw new Error(`Refused: ${given} is outside the run's workspace, or leads into fabro's home.`);
      return tool.run(args, context);
    },
  };
}
