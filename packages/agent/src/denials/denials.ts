// Applies the `permissions.deny` rules of Claude Code's settings to a tool call.
import { basename, dirname, join, resolve } from "node:path";
import type { DenyRule } from "@fabro/protocol";
import { namesIn } from "@fabro/system";
import { commandsIn, filesShownBy, operandsOf, type ShellCommand } from "../tools/shell-commands.ts";
import type { Tool } from "../tools/tool.ts";
import { type RulePlace, ruleAgainst } from "./paths.ts";
import { fitsWildcards, partsOf } from "./rules.ts";

/** What Claude Code calls the tools that do the same job. */
const CLAUDE_NAMES: Record<string, string[]> = {
  shell: ["Bash"],
  read_file: ["Read"],
  read_many_files: ["Read"],
  write_file: ["Write"],
  edit_file: ["Edit"],
  apply_patch: ["Edit", "Write"],
  grep: ["Grep"],
  glob: ["Glob"],
  list_dir: ["Glob"],
  web_fetch: ["WebFetch"],
  web_search: ["WebSearch"],
  spawn_agent: ["Agent", "Task"],
  use_skill: ["Skill"],
  todo_write: ["TodoWrite"],
  ask_user: ["AskUserQuestion"],
};
const COPIERS = /^(?:cp|base64|xxd|od|hexdump|jq|yq)$/;
const WRITERS = /^(?:tee|rm|mv|truncate|touch)$/;

export interface CheckedCall extends Pick<Tool, "name" | "effect"> {
  args: unknown;
  /** The files and directories that it names. */
  paths: readonly string[];
}

function isAbout(named: string, name: string): boolean {
  // fabro writes an MCP tool's name with underscores only. A server's name stands for all its tools.
  const mcp = named.startsWith("mcp__") && named.replace(/[^\w*]/g, "_");
  if (mcp) return fitsWildcards(name, mcp) || name.startsWith(`${mcp}__`);
  return (CLAUDE_NAMES[name] ?? [name]).some((each) => fitsWildcards(each, named));
}

/** `git push:*` and `git push *` both cover `git push` alone, and neither covers `git pushy`. */
function fitsLine(line: string, pattern: string): boolean {
  const spaced = pattern.replace(/:\*$/, " *");
  return fitsWildcards(line, spaced) || (spaced.endsWith(" *") && fitsWildcards(line, spaced.slice(0, -2)));
}

function linesOf({ program, args, words }: ShellCommand): string[] {
  const starts = Array.from({ length: words.length - args.length }, (_, at) => words.slice(at));
  // As in `git -C app push`.
  const plain = program === "git" ? args.join(" ").replace(/^(?:-[Cc] \S+ |--no-pager )+/, "") : args.join(" ");
  return [...starts.map((rest) => rest.join(" ")), `${program} ${plain}`.trim()];
}

const scriptIn = (args: unknown): string => String(Object(args).command ?? "");

/** The texts of a call that a rule's pattern is compared with. */
function subjectsOf({ name, args }: CheckedCall): string[] {
  const { url, skill_name = "" } = Object(args);
  if (name === "shell") return [scriptIn(args).trim(), ...commandsIn(scriptIn(args)).flatMap(linesOf)];
  if (name === "web_fetch") return URL.canParse(url) ? [`domain:${new URL(url).hostname.replace(/\.$/, "")}`] : [];
  return name === "use_skill" ? [skill_name.replace(/^\//, "")] : [];
}

function ruleAgainstFilesIn(script: string, place: RulePlace): DenyRule | undefined {
  let cwd = place.cwd;
  const expanded = (word: string): string[] => {
    const path = /^[~$]/.test(word) ? word : resolve(cwd, word);
    const matching = word.includes("*")
      ? namesIn(dirname(path)).filter((name) => fitsWildcards(name, basename(path)))
      : [];
    // A star matches no leading dot.
    const isShown = (name: string): boolean => !name.startsWith(".") || basename(path).startsWith(".");
    return matching.length > 0 ? matching.filter(isShown).map((name) => join(dirname(path), name)) : [path];
  };
  for (const command of commandsIn(script)) {
    const { program, args, inputs, outputs } = command;
    const operands = operandsOf(command);
    if (program === "cd") cwd = resolve(cwd, operands[0] ?? ".");
    const isWriter =
      WRITERS.test(program) || (program === "sed" && args.some((arg) => /^(?:-\w*i|--in-place)/.test(arg)));
    const uses = {
      read: [...filesShownBy(command), ...inputs, ...(COPIERS.test(program) ? operands : [])],
      write: [...outputs, ...(isWriter ? operands : program === "cp" ? operands.slice(-1) : [])],
    };
    for (const use of ["read", "write"] as const)
      for (const path of uses[use].flatMap(expanded)) {
        const rule = ruleAgainst(path, use, place);
        if (rule) return rule;
      }
  }
  return undefined;
}

/** What to tell the model, if a rule forbids the call. */
export function denialOf(call: CheckedCall, place: RulePlace): string | undefined {
  if (!place.denyRules?.length) return undefined;
  const subjects = subjectsOf(call);
  const denies = (rule: DenyRule): boolean => {
    const { tool: named, pattern } = partsOf(rule);
    return (
      isAbout(named, call.name) && (pattern === undefined || subjects.some((subject) => fitsLine(subject, pattern)))
    );
  };
  const use = call.effect === "write" ? "write" : "read";
  const found =
    place.denyRules.find(denies) ??
    call.paths.flatMap((path) => ruleAgainst(path, use, place) ?? [])[0] ??
    (call.name === "shell" ? ruleAgainstFilesIn(scriptIn(call.args), place) : undefined);
  return found && `Denied by the rule ${found.rule} in ${found.file}. Do not try to get round it.`;
}
