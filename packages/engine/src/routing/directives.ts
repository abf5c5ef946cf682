import { excerpt, type GraphEdge, type GraphNode, normalizeLabel } from "@fabro/protocol";
import { isCalled, outcomeNamed, outcomesTestedBy, parseCondition } from "@fabro/workflow/runtime";
import { type AttemptResult, failed } from "../results.ts";
import { hasLabel } from "./choose-route.ts";
import { isObject, type JsonObject, jsonSpansIn } from "./json-objects.ts";

const KEYS = [
  "outcome",
  "failure_reason",
  "preferred_next_label",
  "preferred_label",
  "suggested_next_ids",
  "context_updates",
];
const QUOTE = String.raw`\\?["'“”]`;
/** Matches malformed directives, but not source code that merely has a field called `outcome`. */
const LOOKS_LIKE_DIRECTIVE = new RegExp(
  [
    String.raw`${QUOTE}(?:${KEYS.join("|")})${QUOTE}\s*:`,
    String.raw`\b(?:preferred_next_label|suggested_next_ids)\W{0,3}[:=]`,
    String.raw`[{,]\s*(?:(?:preferred_label|context_updates)\s*:|outcome\s*:\s*(?:${QUOTE}|succe|fail|partial|retry))`,
    String.raw`^\W{0,9}[Oo]utcome\W{0,3}[:=]\W{0,5}(?:[Ff]ail|retry)`,
  ].join("|"),
  "m",
);
const MAX_DEPTH = 32;

/** A directive's own `context_updates` may hold a key such as `outcome`, so the search stops at the outermost. */
function directivesWithin(value: unknown, depth = 0): JsonObject[] {
  if (isObject(value) && KEYS.some((key) => Object.hasOwn(value, key))) return [value];
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return [];
  return Object.values(value).flatMap((inner) => directivesWithin(inner, depth + 1));
}

/** Only the last directive counts, even if broken, so an example quoted earlier is never followed instead. */
function lastDirectiveIn(texts: readonly string[]): JsonObject | "broken" | undefined {
  for (const text of texts.toReversed()) {
    let unreadUpTo = text.length;
    for (const { object, start, end } of jsonSpansIn(text).toReversed()) {
      if (LOOKS_LIKE_DIRECTIVE.test(text.slice(end, unreadUpTo))) return "broken";
      const directive = directivesWithin(object).at(-1);
      if (directive) return directive;
      unreadUpTo = start;
    }
    if (LOOKS_LIKE_DIRECTIVE.test(text.slice(0, unreadUpTo))) return "broken";
  }
  return undefined;
}

export function gateOutcomesOf({ attrs: { goal_gate } }: GraphNode): string[] {
  return typeof goal_gate === "string" ? outcomesTestedBy(parseCondition(goal_gate)) : [];
}

/** The values, other than fabro's own outcomes, that these edges and a goal gate compare `outcome` with. */
function customOutcomes(edges: readonly GraphEdge[], ofGate: readonly string[]): string[] {
  const tested = edges.flatMap(({ attrs }) =>
    attrs.condition ? outcomesTestedBy(parseCondition(attrs.condition)) : [],
  );
  return [...new Set([...tested, ...ofGate])].filter((word) => word !== "" && word !== "retry" && !outcomeNamed(word));
}

const TESTED_LABEL = /preferred_label\s*[=!]?=\s*"?([^"&|)]+)/g;

/** The labels that conditions compare `preferred_label` with. */
function testedLabels(edges: readonly GraphEdge[]): string[] {
  return edges.flatMap(({ attrs }) =>
    [...(attrs.condition ?? "").matchAll(TESTED_LABEL)].map(([, label = ""]) => label.trim()),
  );
}

function isKnownLabel(label: string, edges: readonly GraphEdge[]): boolean {
  // With `contains`, `matches` or an unlabelled fallback edge, any label may be valid.
  const isOpen =
    edges.some(({ attrs }) => /preferred_label\s*(?:contains|matches)/.test(attrs.condition ?? "")) ||
    (testedLabels(edges).length > 0 && edges.some(({ attrs }) => !attrs.condition && !attrs.label));
  const isTested = (tested: string): boolean => tested === label;
  const isMisspelt = testedLabels(edges).some((tested) => normalizeLabel(tested) === normalizeLabel(label));
  return edges.some((edge) => hasLabel(edge, label)) || testedLabels(edges).some(isTested) || (isOpen && !isMisspelt);
}

export function testsOutcome(edges: readonly GraphEdge[]): boolean {
  return edges.some(({ attrs }) => attrs.condition?.includes("outcome"));
}

export interface Verdict {
  result: AttemptResult;
  /** What was wrong with the directive. With any, `result` must not be routed. */
  problems: string[];
}

/** The outcome and route that a stage's final replies ask for. Undefined if they contain no directive. */
export function verdictOf(
  replies: readonly string[],
  edges: readonly GraphEdge[],
  ofGate: readonly string[] = [],
): Verdict | undefined {
  const directive = lastDirectiveIn(replies);
  if (directive === "broken") return { result: { status: "succeeded" }, problems: ["it is not valid JSON"] };
  return directive && followDirective(directive, edges, ofGate);
}

function followDirective(directive: JsonObject, edges: readonly GraphEdge[], ofGate: readonly string[]): Verdict {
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
  const custom_outcome = customOutcomes(edges, ofGate).find((custom) => custom === word?.trim());
  if (word !== undefined && !status && !wantsRetry && !custom_outcome)
    problems.push(`"${excerpt(word, 40)}" is not an outcome`);

  const label = field("preferred_next_label", isText, "text") || field("preferred_label", isText, "text") || undefined;
  if (label !== undefined && !isKnownLabel(label, edges))
    problems.push(`no edge has the label "${excerpt(label, 40)}"`);

  const suggested = field("suggested_next_ids", isTexts, "a list of node IDs");
  if (suggested?.length && !edges.some(({ to }) => suggested.some((id) => isCalled(to, id)))) {
    problems.push(`no edge leads to ${excerpt(suggested.join(" or "), 60)}`);
  }

  const reason =
    field("failure_reason", isText, "text") ||
    (wantsRetry ? "The model asked for a retry." : "The model reported a failure.");
  const result: AttemptResult = {
    retry: wantsRetry ? "asked" : undefined,
    custom_outcome,
    ...(status === "failed" || wantsRetry ? failed(reason) : { status: status ?? "succeeded" }),
    preferred_label: label,
    suggested_next_ids: suggested,
    context_updates: field("context_updates", isObject, "an object"),
  };
  return { result, problems };
}

/** Tells the model how its reply can choose the route. Empty if the reply has no effect on routing. */
export function routingInstructions(
  edges: readonly GraphEdge[],
  doesFailureMatter: boolean,
  ofGate: readonly string[] = [],
): string {
  const labels = [
    ...new Set([
      ...edges.flatMap(({ attrs }) => (attrs.label && !attrs.condition ? [attrs.label] : [])),
      ...testedLabels(edges),
    ]),
  ];
  const lines: string[] = [];
  if (labels.length > 0 && edges.length > 1) {
    const choices = labels.map((label) => JSON.stringify(label)).join(", ");
    lines.push(
      `To choose what the workflow does next, end your reply with {"preferred_next_label": LABEL}, where LABEL is one of: ${choices}.`,
    );
  }
  if (doesFailureMatter) {
    lines.push('If this stage did not succeed, end your reply with {"outcome": "failed", "failure_reason": "why"}.');
  }
  const custom = customOutcomes(edges, ofGate).map((word) => JSON.stringify(word));
  if (custom.length > 0) lines.push(`The outcome may also be: ${custom.join(", ")}.`);
  if (lines.length > 1) lines.push("Use one JSON object for all of this.");
  return lines.join("\n");
}
