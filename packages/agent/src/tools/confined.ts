import { realPathOf } from "../files/real-path.ts";
import { absolutePath, type Tool } from "./tool.ts";

/** Wraps a read-only tool to refuse any path whose real path `allows` rejects. Searches follow no symlinks. */
export function confined(tool: Tool, allows: (realPath: string) => Promise<boolean>): Tool {
  return {
    ...tool,
    async run(args, context) {
      for (const given of tool.paths?.(args) ?? [])
        if (!(await allows(await realPathOf(absolutePath(context.cwd, given)))))
          throw new Error(`Refused: ${given} is outside the run's workspace, or leads into fabro's home.`);
      return tool.run(args, context);
    },
  };
}
