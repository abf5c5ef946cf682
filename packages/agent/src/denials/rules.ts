import type { DenyRule } from "@fabro/protocol";

/** `Bash(rm *)` is the tool `Bash` with the pattern `rm *`. A rule for the whole tool has no pattern. */
export function partsOf({ rule }: DenyRule): { tool: string; pattern?: string } {
  const [, tool = rule, pattern] = /^([^(]+)\((.*)\)$/s.exec(rule) ?? [];
  return { tool, pattern: pattern === "*" || pattern === "" ? undefined : pattern };
}

/** A star stands for any text. This takes linear time, whatever a repository's settings hold. */
export function fitsWildcards(text: string, pattern: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return text === first;
  let at = text.startsWith(first) ? first.length : -1;
  for (const part of middle) at = at < 0 || !text.includes(part, at) ? -1 : text.indexOf(part, at) + part.length;
  return at >= 0 && text.length - last.length >= at && text.endsWith(last);
}
