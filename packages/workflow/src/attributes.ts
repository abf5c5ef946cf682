import { excerpt, nearest, parseDuration } from "@fabro/protocol";
import { Duration, GoalGate } from "@fabro/protocol/spec";
import * as z from "zod";
import type { Diagnostics, Subject } from "./diagnostics.ts";
import type { Attributes } from "./dot/flatten.ts";
import { DRAWING_ATTRIBUTES } from "./drawing-attributes.ts";

/** Alternative attribute names. The canonical name wins where both are set. */
const ALIASES = new Map([
  ["llm_model", "model"],
  ["llm_provider", "provider"],
  ["tool_command", "script"],
  ["codergen_mode", "type"],
  ["llm_prompt", "prompt"],
  ["default_max_retry", "default_max_retries"],
]);

export function canonicalName(name: string): string {
  return ALIASES.get(name) ?? name;
}

/** Attributes whose default is harmless, so an invalid value is only a warning. Each maps to its rule's name. */
const WARNING_RULES = new Map([
  ["fidelity", "fidelity_valid"],
  ["default_fidelity", "fidelity_valid"],
  ["selection", "selection_valid"],
  ["rankdir", "direction_valid"],
  ["reasoning_effort", "reasoning_effort_valid"],
  ["retry_policy", "retry_policy_valid"],
  ["join_policy", "join_policy_valid"],
  ["question_type", "question_type_valid"],
]);

const BOOLEANS = new Map([
  ["true", true],
  ["yes", true],
  ["1", true],
  ["false", false],
  ["no", false],
  ["0", false],
]);

type AttributeTable = z.ZodObject<Record<string, z.ZodOptional<z.ZodType>>>;

export function convert(schema: z.ZodType, text: string): { value: unknown; expected: string } {
  const word = text.trim().toLowerCase();
  if (schema === Duration) return { value: parseDuration(text), expected: "a duration, such as 90s, 10m or 1h30m" };
  if (schema === GoalGate) {
    const value = BOOLEANS.get(word) ?? (/[=<>]|\s(?:contains|matches)\s|^!?context\./.test(word) ? text : undefined);
    return { value, expected: "true, false, or a condition such as outcome=succeeded" };
  }
  if (schema instanceof z.ZodBoolean) return { value: BOOLEANS.get(word), expected: "true or false" };
  if (schema instanceof z.ZodEnum) return { value: word, expected: `one of ${schema.options.join(", ")}` };
  if (schema instanceof z.ZodNumber) {
    const value = /^[+-]?[\d.]+$/.test(word) ? Number(word) : undefined;
    return { value, expected: schema.safeParse(-0.5).success ? "a number" : "a whole number, such as 3" };
  }
  return { value: text, expected: "text" };
}

/** Converts each attribute to its type. An unknown attribute or an invalid value is reported and left out. */
export function coerceAttributes<Table extends AttributeTable>(
  table: Table,
  attributes: Attributes,
  owner: Pick<Subject, "node_id" | "edge">,
  diagnostics: Diagnostics,
): z.infer<Table> {
  const coerced: Record<string, unknown> = {};
  for (const { name: written, value: text, nameAt, valueAt, unresolved } of attributes.values()) {
    const name = canonicalName(written);
    const schema = Object.hasOwn(table.shape, name) ? table.shape[name]?.unwrap() : undefined;
    if (!schema) {
      if (DRAWING_ATTRIBUTES.has(name) || name.startsWith("x.")) continue;
      const meant = nearest(name, Object.keys(table.shape));
      const fix = `${meant ? `Did you mean ${meant}? ` : ""}To keep it as a note of your own, name it x.${excerpt(name, 40)}.`;
      diagnostics.warn(
        "unknown_attribute",
        { ...nameAt, ...owner },
        `fabro does not act on "${excerpt(written, 60)}" here.`,
        fix,
      );
      continue;
    }
    // As in Graphviz, "" clears an inherited default.
    if (text.trim() === "" || (name !== written && attributes.has(name))) continue;
    const { value, expected } = convert(schema, text);
    if (schema.safeParse(value).success) coerced[name] = value;
    else if (!unresolved) {
      const message = `${written} cannot be "${excerpt(text, 60)}".`;
      const rule = WARNING_RULES.get(name) ?? (schema instanceof z.ZodEnum ? `${name}_valid` : "attribute_value");
      diagnostics.add(
        WARNING_RULES.has(name) ? "warning" : "error",
        rule,
        { ...valueAt, ...owner },
        message,
        `Write ${expected}.`,
      );
    }
  }
  return coerced as z.infer<Table>;
}
