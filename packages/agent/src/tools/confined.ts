import { realPathOf } from "../files/real-path.ts";
import { absolutePath, type Tool } from "./tool.ts";

/** The same reading tool, which refuses a path unless `allows` takes what it really leads to. Searches follow no links. */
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
