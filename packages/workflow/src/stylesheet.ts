import { classesOf, excerpt, type Graph, type GraphNode } from "@fabro/protocol";
import { NodeAttributes } from "@fabro/protocol/spec";
import { canonicalName, coerceAttributes } from "./attributes.ts";
import type { Attributes } from "./dot/flatten.ts";
import type { Attribute } from "./dot/parser.ts";
import { SHAPE_OF_KIND } from "./node-kind.ts";
import type { Reading } from "./reading.ts";
import type { Place } from "./source.ts";

const Properties = NodeAttributes.pick({
  model: true,
  provider: true,
  reasoning_effort: true,
  speed: true,
  backend: true,
});
const SELECTOR = /^(?:\*|[.#]?[\p{L}\p{N}_][\p{L}\p{N}_.-]*)$/u;
const FIX = "Write rules such as: * { model: sonnet; } .deep { model: opus; }";

interface Rule {
  selector: string;
  values: NodeAttributes;
}

function specificity(selector: string): number {
  return selector === "*" ? 0 : ({ ".": 2, "#": 3 }[selector.charAt(0)] ?? 1);
}

function parse({ value, valueAt }: Attribute, reading: Reading): Rule[] {
  const { diagnostics } = reading;
  // The location is exact unless an escape or a template comes before it in the value.
  const placeOf = (offset: number): Place => ({
    ...valueAt,
    offset: Math.min(valueAt.offset + 1 + offset, valueAt.source.text.length),
  });
  const fault = (offset: number, message: string): void =>
    diagnostics.error("stylesheet_syntax", placeOf(offset), message, FIX);
  const text = value.replace(/\/\*.*?(?:\*\/|$)/gs, (comment) => " ".repeat(comment.length));
  const rules: Rule[] = [];
  let end = 0;
  for (const { 0: whole, 1: space = "", 2: selectors = "", 3: body = "", index } of text.matchAll(
    /(\s*)(?!\s)([^{}]*)\{([^{}]*)\}/gy,
  )) {
    end = index + whole.length;
    const declared: Attributes = new Map();
    for (const { 0: declaration, index: within } of body.matchAll(/[^;\s](?:[^;\n]|\n(?!\s*[\w-]+\s*:))*/g)) {
      const offset = end - 1 - body.length + within;
      const [, name, given] = /^([\w-]+)\s*:\s*(\S.*)$/s.exec(declaration.trim()) ?? [];
      const at = placeOf(offset);
      if (name && given)
        declared.set(canonicalName(name), {
          name,
          value: given.replace(/^(["'])(.*)\1$/, "$2"),
          nameAt: at,
          valueAt: at,
        });
      else fault(offset, `"${excerpt(declaration, 40)}" is not of the form property: value.`);
    }
    for (const [name, attribute] of declared) declared.set(name, { ...attribute, name });
    const values = coerceAttributes(Properties, declared, {}, diagnostics);
    checkModelNames("stylesheet_model_known", values, (name) => declared.get(name)?.valueAt ?? valueAt, reading);
    for (const selector of selectors.split(",").map((part) => part.trim())) {
      if (SELECTOR.test(selector)) rules.push({ selector, values });
      else fault(index + space.length, `"${excerpt(selector, 40)}" is not a selector: *, a shape, .class or #id.`);
    }
  }
  const rest = text.slice(end);
  if (rest.trim() !== "") fault(end + rest.search(/\S/), `"${excerpt(rest, 40)}" is not a whole rule.`);
  return rules;
}

export function checkModelNames(
  rule: string,
  { model, provider }: NodeAttributes,
  placeOf: (name: string) => Place,
  { diagnostics, catalog }: Pick<Reading, "diagnostics" | "catalog">,
): void {
  if (provider !== undefined && !catalog.hasProvider(provider)) {
    diagnostics.warn(
      rule,
      placeOf("provider"),
      `"${excerpt(provider, 60)}" is not a known provider.`,
      "Check its spelling.",
    );
  } else if (model !== undefined && !catalog.hasModel(model)) {
    const fix = "Check its spelling. An unknown name goes to the provider as it is.";
    diagnostics.warn(rule, placeOf("model"), `"${excerpt(model, 60)}" is not a known model.`, fix);
  }
}

function selectorsFor(node: GraphNode): string[] {
  const shapes = [node.attrs.shape ?? "", SHAPE_OF_KIND[node.kind]].filter(
    (shape) => shape !== "box" || node.kind === "agent",
  );
  return ["*", ...shapes, ...classesOf(node).map((name) => `.${name}`), `#${node.id}`];
}

/** A more specific selector wins, then a later rule. A node's own attribute beats them all. */
export function applyStylesheet(graph: Graph, stylesheet: Attribute | undefined, reading: Reading): void {
  if (!stylesheet || stylesheet.unresolved) return;
  const rules = parse(stylesheet, reading).sort((a, b) => specificity(a.selector) - specificity(b.selector));
  const ranksBySelector = new Map<string, number[]>();
  for (const [rank, { selector }] of rules.entries())
    ranksBySelector.set(selector, [...(ranksBySelector.get(selector) ?? []), rank]);
  for (const node of graph.nodes) {
    if (node.kind !== "agent" && node.kind !== "prompt" && node.kind !== "parallel.fan_in") continue;
    const ranks = selectorsFor(node).flatMap((selector) => ranksBySelector.get(selector) ?? []);
    const layers = [...ranks.sort((a, b) => a - b).map((rank) => rules[rank]?.values ?? {}), node.attrs];
    // When a rule replaces the model with a known one, drop the provider that came with the old model.
    const merge = (weaker: NodeAttributes, stronger: NodeAttributes): NodeAttributes => {
      const { provider: _provider, ...withoutProvider } = weaker;
      const replacesModel =
        weaker.model !== undefined && stronger.model !== undefined && reading.catalog.hasModel(stronger.model);
      return { ...(replacesModel && !servesOthersModels(weaker.provider) ? withoutProvider : weaker), ...stronger };
    };
    node.attrs = layers.reduce(merge, {});
  }
}

function servesOthersModels(provider: string | undefined): boolean {
  return !["anthropic", "openai", "gemini", "google"].includes(provider ?? "");
}
