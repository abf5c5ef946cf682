import { excerpt, messageOf } from "@fabro/protocol";
import { RE2JS } from "re2js";
import { outcomeNamed } from "./outcomes.ts";

type Comparison = "=" | "!=" | "<" | "<=" | ">" | ">=" | "contains";

export type Condition =
  | { kind: "any" | "all"; of: Condition[] }
  | { kind: "not"; of: Condition }
  | { kind: "truthy"; key: string }
  | { kind: "compare"; key: string; operator: Comparison; value: string }
  | { kind: "matches"; key: string; pattern: RE2JS };

export class ConditionError extends Error {}

const MAX_DEPTH = 32;
const KEY = /[^\s=!<>&|"()]+/y;
const OPERATOR = /==|!=|<=|>=|[=<>]|(?:contains|matches)(?![^\s"'])/y;
const DOUBLE_QUOTED = /"(?:[^"\\]|\\.)*"/sy;
const SINGLE_QUOTED = /'[^']*'(?=\s*(?:$|&&|\|\||\)))/y;

/** Throws a ConditionError that says what is wrong. */
export function parseCondition(text: string): Condition {
  let offset = 0;

  function accept(pattern: RegExp | string): string | undefined {
    while (/\s/.test(text.charAt(offset))) offset++;
    let found: string | undefined;
    if (typeof pattern === "string") found = text.startsWith(pattern, offset) ? pattern : undefined;
    else found = Object.assign(pattern, { lastIndex: offset }).exec(text)?.[0];
    offset += found?.length ?? 0;
    return found;
  }

  function fail(expected: string): never {
    const rest = text.slice(offset).trim();
    throw new ConditionError(`expected ${expected}, but found ${rest ? `"${excerpt(rest, 30)}"` : "its end"}`);
  }

  function series(kind: "any" | "all", separator: string, item: () => Condition): Condition {
    const first = item();
    const of = [first];
    while (accept(separator)) of.push(item());
    return of.length === 1 ? first : { kind, of };
  }

  function expression(depth: number): Condition {
    return series("any", "||", () => series("all", "&&", () => clause(depth)));
  }

  function clause(depth: number): Condition {
    if (depth > MAX_DEPTH) throw new ConditionError(`it nests more than ${MAX_DEPTH} deep`);
    if (accept("!")) return { kind: "not", of: clause(depth + 1) };
    if (accept("(")) {
      const inner = expression(depth + 1);
      return accept(")") ? inner : fail(")");
    }
    const key = accept(KEY) ?? fail("a key");
    const operator = accept(OPERATOR);
    if (!operator) return { kind: "truthy", key };
    const quoted = accept(DOUBLE_QUOTED)?.replace(/\\(["\\])/g, "$1") ?? accept(SINGLE_QUOTED);
    const value = quoted?.slice(1, -1) ?? bareValue();
    if (value === "" && !quoted && !["=", "==", "!="].includes(operator)) fail(`a value after ${operator}`);
    if (operator === "matches") return { kind: "matches", key, pattern: compilePattern(value) };
    return { kind: "compare", key, operator: operator === "==" ? "=" : (operator as Comparison), value };
  }

  /** Reads to the next operator or unmatched bracket, so `preferred_label=Needs work (again)` needs no quotes. */
  function bareValue(): string {
    const start = offset;
    for (let open = 0; offset < text.length && !/[=!<>&|"]/.test(text.charAt(offset)); offset++) {
      if (text[offset] === "(") open++;
      if (text[offset] === ")" && --open < 0) break;
    }
    const value = text.slice(start, offset).trim();
    if (/\s(and|or)\s/i.test(value)) throw new ConditionError('clauses are joined by && and ||, not "and" and "or"');
    return value;
  }

  const condition = expression(0);
  return text.slice(offset).trim() === "" ? condition : fail("&&, || or an operator");
}

function compilePattern(pattern: string): RE2JS {
  try {
    return RE2JS.compile(pattern);
  } catch (error) {
    throw new ConditionError(messageOf(error));
  }
}

export function asText(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

function asNumber(text: string): number {
  return /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i.test(text.trim()) ? Number(text) : Number.NaN;
}

/** The words that a condition compares the outcome with. */
export function outcomesTestedBy(condition: Condition): string[] {
  if (condition.kind === "any" || condition.kind === "all") return condition.of.flatMap(outcomesTestedBy);
  if (condition.kind === "not") return outcomesTestedBy(condition.of);
  const isTest = condition.kind === "compare" && isOutcomeKey(condition.key) && condition.operator.endsWith("=");
  return isTest ? [condition.value] : [];
}

/** Reads `key`, or for `context.K` also `K`. */
export function lookUp(key: string, read: (key: string) => unknown): unknown {
  return read(key) ?? (key.startsWith("context.") ? read(key.slice("context.".length)) : undefined);
}

function isOutcomeKey(key: string): boolean {
  return key === "outcome" || key === "context.outcome";
}

function compare(actual: unknown, operator: Comparison, expected: string): boolean {
  const text = asText(actual);
  switch (operator) {
    case "=":
      return text === expected;
    case "!=":
      return text !== expected;
    case "<":
      return asNumber(text) < asNumber(expected);
    case "<=":
      return asNumber(text) <= asNumber(expected);
    case ">":
      return asNumber(text) > asNumber(expected);
    case ">=":
      return asNumber(text) >= asNumber(expected);
    case "contains":
      return Array.isArray(actual) ? actual.some((item) => asText(item) === expected) : text.includes(expected);
  }
}

export function holds(condition: Condition, read: (key: string) => unknown): boolean {
  switch (condition.kind) {
    case "any":
      return condition.of.some((inner) => holds(inner, read));
    case "all":
      return condition.of.every((inner) => holds(inner, read));
    case "not":
      return !holds(condition.of, read);
    case "truthy":
      return !["", "false", "0"].includes(asText(lookUp(condition.key, read)));
    case "matches":
      return condition.pattern.matcher(asText(lookUp(condition.key, read))).find();
    case "compare": {
      const { key, operator, value } = condition;
      const isOutcomeTest = isOutcomeKey(key) && operator !== "contains";
      return compare(lookUp(key, read), operator, (isOutcomeTest && outcomeNamed(value)) || value);
    }
  }
}
