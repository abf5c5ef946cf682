// The programs behind grep and glob. A machine that was sent only fabro's worker may have no ripgrep, but it has git.
import { findOnPath } from "@fabro/models";
import type { Environment } from "@fabro/protocol";
import { ignoreFlags } from "./ignore-flags.ts";
import { shownPath, type ToolContext } from "./tool.ts";

/** Without `pattern`, it lists files. */
export interface Search {
  pattern?: string;
  ignoresCase?: boolean;
  /** The lines to show around a match. Undefined gives only the paths of the files that match. */
  around?: number;
}

export interface SearchCommand {
  argv: [string, ...string[]];
  /** Gives a line of output as ripgrep prints it, or undefined to skip it. */
  normalize(line: string): string | undefined;
}

const MAX_COLUMNS = 500;

export async function findRipgrep(): Promise<string | undefined> {
  // A sandbox can see the ripgrep binary, but not its npm package.
  return (
    process.env.FABRO_RIPGREP ??
    import("@vscode/ripgrep").then(
      ({ rgPath }) => rgPath,
      () => findOnPath("rg", process.env as Environment),
    )
  );
}

function withRipgrep(
  program: string,
  { pattern, ignoresCase, around }: Search,
  flags: string[],
  path: string,
): SearchCommand {
  const lines = `--line-number --with-filename --null --no-context-separator --max-columns=${MAX_COLUMNS} --max-columns-preview --context=${around}`;
  const output = around === undefined ? ["--files-with-matches"] : lines.split(" ");
  const args =
    pattern === undefined ? ["--files"] : [...output, ...(ignoresCase ? ["--ignore-case"] : []), `--regexp=${pattern}`];
  // Hidden files are part of a project; ignored ones and git's own are not.
  const files = ["--no-config", "--hidden", "--glob=!.git", "--sort=path"];
  return { argv: [program, ...files, ...flags, ...args, "--", path], normalize: (line) => line };
}

function withGit({ pattern, ignoresCase, around }: Search, path: string): SearchCommand {
  const output = around === undefined ? ["-l"] : ["-z", "-n", "--column", `--context=${around}`];
  const args =
    pattern === undefined
      ? ["ls-files", "--cached", "--others", "--exclude-standard"]
      : ["grep", "--untracked", "--no-color", "-I", "-P", ...output, ...(ignoresCase ? ["-i"] : []), "-e", pattern];
  return {
    argv: ["git", "-c", "core.quotePath=false", "--literal-pathspecs", ...args, "--", path],
    normalize(line) {
      if (around === undefined) return line;
      // Only a line that matches has a column.
      const [file, number, ...rest] = line.split("\0");
      return number && `${file}\0${number}${rest.length > 1 ? ":" : "-"}${rest.at(-1)?.slice(0, MAX_COLUMNS)}`;
    },
  };
}

export async function searchCommand(search: Search, root: string, context: ToolContext): Promise<SearchCommand> {
  const [ripgrep, path] = [await findRipgrep(), shownPath(context.cwd, root) || "."];
  return ripgrep ? withRipgrep(ripgrep, search, ignoreFlags(root, context), path) : withGit(search, path);
}
