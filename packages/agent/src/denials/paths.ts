// Matches paths against rules such as Read(./.env), whose patterns are like those of a .gitignore file.
import { join, relative, resolve } from "node:path";
import type { DenyRule } from "@fabro/protocol";
import { isInside, realPathOf } from "@fabro/system";
import picomatch from "picomatch";
import type { ToolEnvironment } from "../tools/tool.ts";
import { partsOf } from "./rules.ts";

export type RulePlace = Pick<ToolEnvironment, "cwd" | "home" | "checkout" | "denyRules">;

/** A file that may not be read may not be changed either, since the result of an edit shows its lines. */
const TOOLS = { read: /^Read$/, write: /^(?:Read|Edit|Write|MultiEdit)$/ };

const matchers = new Map<string, (path: string) => boolean>();

/** What lies in a directory that matches, matches too. */
function fits(path: string, glob: string): boolean {
  const options = { dot: true, noextglob: true, nonegate: true, nocase: process.platform === "darwin" };
  const matcher = matchers.get(glob) ?? picomatch([glob, `${glob}/**`], options);
  matchers.set(glob, matcher);
  return matcher(path);
}

/** The rules were written for the user's checkout, and not for the run's copy of it. */
export function inCheckout(path: string, { checkout }: RulePlace): string {
  const copy = checkout && [checkout.workspace, realPathOf(checkout.workspace)].find((root) => isInside(path, root));
  return checkout && copy ? join(checkout.root, relative(copy, path)) : path;
}

function isMatch(path: string, pattern: string, { base }: DenyRule, place: RulePlace): boolean {
  const [, anchor = "", written = ""] = /^(\/\/|~\/|\/|\.\/)?(.*?)\/?$/s.exec(pattern) ?? [];
  const here = [inCheckout(place.cwd, place), place.checkout?.root ?? place.cwd, base];
  const roots = { "//": ["/"], "~/": [place.home ?? "/"], "/": [base] }[anchor] ?? here;
  const isAtAnyDepth = roots === here && !written.replace(/\/\*\*$/, "").includes("/");
  const glob = isAtAnyDepth ? `**/${written}` : written || "**";
  return [...new Set(roots.flatMap((root) => [root, realPathOf(root)]))].some(
    (root) => isInside(path, root) && fits(relative(root, path) || ".", glob),
  );
}

/** The rule that forbids this use of the path, or of what it links to. A later `!pattern` in its file lifts it. */
export function ruleAgainst(given: string, use: keyof typeof TOOLS, place: RulePlace): DenyRule | undefined {
  const rules = (place.denyRules ?? [])
    .map((rule) => ({ rule, ...partsOf(rule) }))
    .filter(({ tool }) => TOOLS[use].test(tool));
  if (rules.length === 0) return undefined;
  const path = resolve(
    place.cwd,
    given.replace(/^(?:~|\$HOME|\$\{HOME\})(?=\/|$)/, () => place.home ?? "~"),
  );
  for (const candidate of new Set([path, realPathOf(path)].map((each) => inCheckout(each, place)))) {
    const matching = rules.filter(
      ({ rule, pattern }) => pattern && isMatch(candidate, pattern.replace(/^!/, ""), rule, place),
    );
    const found = matching.find(
      ({ rule, tool, pattern }, index) =>
        !pattern?.startsWith("!") &&
        !matching
          .slice(index)
          .some((later) => later.pattern?.startsWith("!") && later.tool === tool && later.rule.file === rule.file),
    );
    if (found) return found.rule;
  }
  return undefined;
}

export const isReadDenied = (path: string, place: RulePlace): boolean => ruleAgainst(path, "read", place) !== undefined;
