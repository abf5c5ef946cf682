import type { GraphEdge } from "@fabro/protocol/spec";
import { excerpt } from "@fabro/protocol/text";
import { outcomesTestedBy, parseCondition } from "@fabro/workflow/conditions";
import { isCalled } from "@fabro/workflow/gate-choices";
import { outcomeNamed } from "@fabro/workflow/outcomes";
import { isObject, type JsonObject, jsonObjectsIn } from "./json-objects.ts";
import { type Attempted, failed } from "./results.ts";
import { hasLabel } from "./routing.ts";

const KEYS = [
  "outcome",
  "failure_reason",
  "preferred_next_label",
  "preferred_label",
  "suggested_next_ids",
  "context_updates",
];
const LOOKS_LIKE_DIRECTIVE = new RegExp(`[{,]\\s*["']?(?:${KEYS.join("|")})["']?\\s*:`);
const MAX_DEPTH = 32;

/** A directive's own `context_updates` may hold a key such as `outcome`, so the search stops at the outermost. */
function directivesWithin(value: unknown, depth = 0): JsonObject[] {
  if (isObject(value) && KEYS.some((key) => Object.hasOwn(value, key))) return [value];
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return [];
  return Object.values(value).flatMap((inner) => directivesWithin(inner, depth + 1));
}

export function lastDirectiveIn(texts: readonly string[]): JsonObject | undefined {
  return directivesWithin(texts.flatMap(jsonObjectsIn)).at(-1);
}

/** The words, other than our outcomes, that these edges compare the outcome with. */
function customOutcomes(edges: readonly GraphEdge[]): string[] {
  const tested = edges.flatMap(({ attrs }) =>
    attrs.condition ? outcomesTestedBy(parseCondition(attrs.condition)) : [],
  );
  return [...new Set(tested)].filter((word) => word !== "" && word !== "retry" && !outcomeNamed(word));
}

export interface Verdict {
  result: Attempted;
  /** What was wrong with the directive, for notices. */
  problems: string[];
}

/** What a stage's final replies say about its outcome and where to go next. */
export function verdictOf(replies: readonly string[], edges: readonly GraphEdge[]): Verdict {
  const directive = lastDirectiveIn(replies);
  if (directive) return followDirective(directive, edges);
  const isBroken = replies.some((reply) => LOOKS_LIKE_DIRECTIVE.test(reply));
  return { result: { status: "succeeded" }, problems: isBroken ? ["it is not valid JSON"] : [] };
}

export function followDirective(directive: JsonObject, edges: readonly GraphEdge[]): Verdict {
  const problems: string[] = [];
  const field = <Value>(key: string, fits: (value: unknown) => value is Value, expected: string): Value | undefined => {
    const value = directive[key];
    if (fits(value)) return value;
    if (value !== undefined && value !== null) problems.push(`${key} is not ${expected}`);
    return undefined;
  };
  const isText = (value: unknown): value is string => typeof value === "string";
  const isTexts = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText);

  const word = field("outcome", isText, "text");
  const status = word === undefined ? undefined : outcomeNamed(word);
  const wantsRetry = word?.trim().toLowerCase() === "retry";
  const custom_outcome = customOutcomes(edges).find((custom) => custom === word?.trim());
  if (word !== undefined && !status && !wantsRetry && !custom_outcome)
    problems.push(`"${excerpt(word, 40)}" is not an outcome`);

  const label = field("preferred_next_label", isText, "text") || field("preferred_label", isText, "text") || undefined;
  const isRouted = (edge: GraphEdge): boolean =>
    hasLabel(edge, label ?? "") || (edge.attrs.condition?.includes("preferred_label") ?? false);
  if (label !== undefined && !edges.some(isRouted)) problems.push(`no edge has the label "${excerpt(label, 40)}"`);

  const suggested = field("suggested_next_ids", isTexts, "a list of node IDs");
  if (suggested?.length && !edges.some(({ to }) => suggested.some((id) => isCalled(to, id)))) {
    problems.push(`no edge leads to ${excerpt(suggested.join(" or "), 60)}`);
  }

  const reason =
    field("failure_reason", isText, "text") ||
    (wantsRetry ? "The model asked for a retry." : "The model reported a failure.");
  const result: Attempted = {
    retry: wantsRetry ? "asked" : undefined,
    custom_outcome,
    ...(status === "failed" || wantsRetry ? failed(reason) : { status: status ?? "succeeded" }),
    preferred_label: label,
    suggested_next_ids: suggested,
    context_updates: field("context_updates", isObject, "an object"),
  };
  return { result, problems };
}

/** Tells the model how its reply steers the workflow. Empty where it cannot. */
export function routingInstructions(edges: readonly GraphEdge[]): string {
  const tested = edges.flatMap(
    ({ attrs }) => /preferred_label\s*==?\s*"?([^"&|)]+)/.exec(attrs.condition ?? "")?.[1]?.trim() ?? [],
  );
  const labels = [
    ...new Set([...edges.flatMap(({ attrs }) => (attrs.label && !attrs.condition ? [attrs.label] : [])), ...tested]),
  ];
  const lines: string[] = [];
  if (labels.length > 0 && edges.length > 1) {
    const choices = labels.map((label) => JSON.stringify(label)).join(", ");
    lines.push(
      `To choose what the workflow does next, end your reply with {"preferred_next_label": LABEL}, where LABEL is one of: ${choices}.`,
    );
  }
  if (edges.some(({ attrs }) => attrs.condition?.includes("outcome"))) {
    lines.push('If this stage did not succeed, end your reply with {"outcome": "failed", "failure_reason": "why"}.');
  }
  const custom = customOutcomes(edges).map((word) => JSON.stringify(word));
  if (custom.length > 0) lines.push(`The outcome may also be: ${custom.join(", ")}.`);
  if (lines.length > 1) lines.push("Use one JSON object for all of this.");
  return lines.join("\n");
}
