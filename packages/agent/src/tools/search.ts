import { existsSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { firstBytes } from "@fabro/protocol";
import { execa } from "execa";
import picomatch from "picomatch";
import * as z from "zod";
import { isReadDenied } from "../denials/paths.ts";
import { type Search, searchCommand } from "./search-programs.ts";
import { defineTool, numeric, shownPath, type Tool, type ToolContext } from "./tool.ts";

const MAX_BYTES = 20_000;
const MAX_MATCHES = 200;
const MAX_FILES = 500;

/** Returns the first `limit` lines of a search that `wanted` accepts, and stops it there. */
async function firstLines(
  asked: Search,
  root: string,
  limit: number,
  context: ToolContext,
  wanted: (line: string) => boolean,
): Promise<{ lines: string[]; more: boolean }> {
  const { cwd, signal, maxOutputBytes = MAX_BYTES } = context;
  const { argv, normalize } = await searchCommand(asked, root, context);
  const options = { cwd, cancelSignal: signal, stdin: "ignore", reject: false, buffer: { stdout: false } } as const;
  const search = execa(argv[0], argv.slice(1), options);
  const lines: string[] = [];
  let bytes = 0;
  for await (const printed of search) {
    const line = normalize(printed);
    if (!line || !wanted(line)) continue;
    bytes += Buffer.byteLength(line) + 1;
    if (lines.length === limit || bytes > maxOutputBytes) {
      search.kill();
      return { lines, more: true };
    }
    lines.push(line);
  }
  const { exitCode, stderr, shortMessage } = await search;
  signal.throwIfAborted();
  // Exit code 1 means no match, and 2 can mean just one unreadable file among many.
  if (lines.length === 0 && exitCode !== 0 && exitCode !== 1)
    throw new Error(firstBytes(stderr || `${shortMessage}`, 2000));
  return { lines, more: false };
}

/** Globs are matched here because ripgrep's own --glob brings ignored files back. */
function matcher(glob: string): (path: string) => boolean {
  return picomatch(glob.includes("/") ? glob : `**/${glob}`, { dot: true });
}

function listing(lines: readonly string[], more: boolean, nothing: string): string {
  return [...lines, ...(more ? ["[There are more. Narrow the search to see them.]"] : [])].join("\n") || nothing;
}

export const grepTool: Tool = defineTool({
  name: "grep",
  description:
    "Search file contents with a regular expression (ripgrep syntax). Gives path:line:text. Skips ignored files.",
  parameters: z.object({
    pattern: z.string().min(1),
    path: z.string().optional().describe("A file or directory. Default: the working directory."),
    glob_filter: z.string().optional().describe("Only files that match, such as *.ts"),
    case_insensitive: z.boolean().optional(),
    context: numeric(z.int().nonnegative()).optional().describe("Lines to show around each match, as path-line-text."),
    files_only: z.boolean().optional().describe("Give only the paths of the files that match."),
    max_results: numeric(z.int().positive()).optional().describe("Default and maximum 200."),
  }),
  effect: "read",
  paths: ({ path = "." }) => [path],
  async run({ pattern, path, glob_filter, case_insensitive, context: around = 0, files_only, max_results }, context) {
    const search = { pattern, ignoresCase: case_insensitive, around: files_only ? undefined : around };
    const root = resolve(context.cwd, path ?? ".");
    const split = (line: string): string[] => line.replace(/^\.\//, "").split("\0");
    const isNamed = glob_filter ? matcher(`**/${glob_filter}`) : () => true;
    const isWanted = (file = ""): boolean => isNamed(file) && !isReadDenied(file, context);
    const limit = Math.min(max_results ?? MAX_MATCHES, MAX_MATCHES) * (files_only ? 1 : 1 + 2 * around);
    const { lines, more } = await firstLines(search, root, limit, context, (line) => isWanted(split(line)[0]));
    // The mark after a line's number, which tells a match from its context, also goes before it.
    const matches = lines.map((line) => split(line).join(/\0\d+-/.test(line) ? "-" : ":"));
    return { output: listing(matches, more, "No matches.") };
  },
});

export const globTool: Tool = defineTool({
  name: "glob",
  description:
    "List the files whose path matches a glob, such as src/**/*.ts. A pattern without a slash matches at any depth. " +
    "Skips ignored files.",
  parameters: z.object({
    pattern: z.string().min(1),
    path: z.string().optional().describe("The directory to look in. Default: the working directory."),
  }),
  effect: "read",
  paths: ({ pattern, path = "." }) => (isAbsolute(pattern) ? [path, picomatch.scan(pattern).base] : [path]),
  async run({ pattern, path }, context) {
    const root = resolve(context.cwd, path ?? ".");
    if (!existsSync(root)) throw new Error(`There is no directory ${path}.`);
    const inside = pattern.startsWith(`${root}/`) ? pattern.slice(root.length + 1) : pattern.replace(/^\.\//, "");
    const matches = matcher(inside);
    const isWanted = (file: string): boolean =>
      matches(relative(root, resolve(context.cwd, file))) && !isReadDenied(file, context);
    const { lines, more } = await firstLines({}, root, MAX_FILES, context, isWanted);
    const files = lines.map((file) => shownPath(context.cwd, file));
    return { output: listing(files, more, "No files match.") };
  },
});
