import { realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { absolutePath, type Tool } from "./tool.ts";

/** With every link followed, as far as the path exists. */
export function realPathOf(path: string): Promise<string> {
  return realpath(path).catch(async () =>
    dirname(path) === path ? path : join(await realPathOf(dirname(path)), basename(path)),
  );
}

/** The same reading tool, which refuses a path unless `allows` takes what it really leads to. Searches follow no links. */
export function confined(tool: Tool, allows: (realPath: string) => Promise<boolean>): Tool {
  return {
    ...tool,
    async run(args, context) {
      const {
        file_path,
        path,
        paths = [file_path ?? path ?? "."],
      }: { file_path?: string; path?: string; paths?: string[] } = Object(args);
      for (const given of paths)
        if (!(await allows(await realPathOf(absolutePath(context.cwd, given)))))
          throw new Error(`Refused: ${given} is outside the run's workspace, or leads into fabro's home.`);
      return tool.run(args, context);
    },
  };
}
