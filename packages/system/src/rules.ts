// Rules are the corrections that people have saved. Each file is a Markdown list that they may also edit by hand.
import { appendFileSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { byteLength, FabroError, messageOf } from "@fabro/protocol";
import { isInside, realPathOf } from "./paths.ts";

const MAX_RULES_BYTES = 32 * 1024;
const BULLET = /^(?:[-*+]|\d+[.)])(?:\s+|$)/;
const HEADING = /^(?:#{1,6}(?: |$)|[-=*_]{3,}$)/;
const OWN_HEADING = "# Saved corrections";

export type RuleScope = "project" | "user";

export interface Rule {
  text: string;
  /** Its lines in the file, from `start` to before `end`. */
  start: number;
  end: number;
}

/** Two corrections with the same key differ only in case, spacing or a final stop. */
export function keyOfCorrection(text: string): string {
  return text.normalize().toLowerCase().replace(/\s+/g, " ").trim().replace(/[.!]$/, "");
}

/** Keeps the line numbers. */
function withoutComments(source: string): string {
  return source.replace(/^<!--.*?-->/gms, (comment) => comment.replace(/[^\n]/g, ""));
}

/** Each item is a rule, and so is each paragraph. A block of code is part of the rule before it. */
export function parseRules(source: string): Rule[] {
  const rules: Rule[] = [];
  let open: Rule | undefined;
  let fence: string | undefined;
  for (const [at, untrimmed] of withoutComments(source).split("\n").entries()) {
    const line = untrimmed.trimEnd();
    const marker = /^\s*(?:- )?(`{3,}(?!.*`)|~{3,})/.exec(line)?.[1];
    const isCode = fence !== undefined || (marker !== undefined && !BULLET.test(line));
    fence = fence === undefined ? marker : marker?.startsWith(fence) ? undefined : fence;
    if (!isCode && HEADING.test(line)) open = undefined;
    else if (line === "") continue;
    else if (open && (isCode || (!BULLET.test(line) && (open.end === at || /^\s/.test(line))))) {
      open.text += "\n".repeat(at - open.end + 1) + line.replace(/^(?: {1,2}|\t)/, "");
      open.end = at + 1;
    } else {
      open = { text: line.trim().replace(BULLET, ""), start: at, end: at + 1 };
      rules.push(open);
    }
  }
  return rules.filter(({ text }) => text !== "");
}

/** A new item must not fall under a person's own heading or lead-in, such as "Never do these". */
function needsOwnHeading(source: string): boolean {
  const lastSection = withoutComments(source).split(OWN_HEADING).at(-1) ?? "";
  return lastSection.split("\n").some((line) => /^\S/.test(line) && !BULLET.test(line));
}

export class RulesFile {
  readonly scope: RuleScope;
  readonly path: string;
  readonly #directory: string;

  /** `directory` is the root of the user's checkout, or fabro's home. */
  constructor(scope: RuleScope, directory: string) {
    this.scope = scope;
    this.path = join(directory, scope === "project" ? ".fabro/rules.md" : "rules.md");
    this.#directory = directory;
  }

  read(): Rule[] {
    return parseRules(this.#source());
  }

  /** What an agent is told. It is not reduced to a list, since a heading can change what its items mean. */
  markdown(): string {
    const source = this.#source();
    return parseRules(source).length > 0 ? withoutComments(source).replaceAll("\r\n", "\n").trim() : "";
  }

  has(text: string): boolean {
    return this.read().some((rule) => keyOfCorrection(rule.text) === keyOfCorrection(text));
  }

  /** Returns false if the file has the rule already. */
  add(text: string): boolean {
    const source = this.#source();
    const item = `- ${text.replace(/\r?\n/g, "\n  ")}\n`;
    if (this.has(parseRules(item)[0]?.text ?? text)) return false;
    const lines =
      (source === "" || source.endsWith("\n") ? "" : "\n") +
      (needsOwnHeading(source) ? `\n${OWN_HEADING}\n\n` : "") +
      item;
    if (byteLength(source + lines) > MAX_RULES_BYTES) this.#refuse("would be over its limit of 32 KiB. Remove a rule");
    mkdirSync(dirname(this.path), { recursive: true });
    appendFileSync(this.path, source.includes("\r\n") ? lines.replaceAll("\n", "\r\n") : lines, { flush: true });
    return true;
  }

  /** Every other byte of the file stays as it is. */
  remove({ start, end }: Rule): void {
    const target = realPathOf(this.path);
    const kept = readFileSync(target, "latin1")
      .split("\n")
      .toSpliced(start, end - start);
    const temporary = `${target}.${process.pid}`;
    const { mode } = statSync(target);
    writeFileSync(temporary, kept.join("\n"), { encoding: "latin1", flag: "wx", mode, flush: true });
    renameSync(temporary, target);
  }

  #source(): string {
    // A cloned repository could otherwise have any of the user's files sent to a model, or written to.
    const target = realPathOf(this.path);
    const isOwn = isInside(target, realPathOf(this.#directory)) && target.endsWith(".md");
    if (this.scope === "project" && !isOwn) this.#refuse("links to something other than Markdown in the repository");
    const stats = statSync(target, { throwIfNoEntry: false });
    if (!stats) return "";
    if (!stats.isFile()) this.#refuse("is not a regular file");
    if (stats.size > MAX_RULES_BYTES) this.#refuse("is over its limit of 32 KiB");
    const source = new TextDecoder().decode(readFileSync(target));
    return source.includes("\0") ? this.#refuse("is not UTF-8 text") : source;
  }

  #refuse(problem: string): never {
    throw new FabroError("invalid_request", `${this.path} ${problem}.`);
  }
}

export function rulesFilesOf(checkout: string, home: string): Record<RuleScope, RulesFile> {
  return { project: new RulesFile("project", checkout), user: new RulesFile("user", home) };
}

/** What an agent is told of both files. */
export function readRules(checkout: string, home: string): { rules: string[]; warnings: string[] } {
  const { user, project } = rulesFilesOf(checkout, home);
  const warnings: string[] = [];
  const rules = [user, project].flatMap((file) => {
    try {
      return file.markdown() || [];
    } catch (error) {
      warnings.push(`The agent was not told some rules. ${messageOf(error)}`);
      return [];
    }
  });
  return { rules: [...new Set(rules)], warnings };
}
