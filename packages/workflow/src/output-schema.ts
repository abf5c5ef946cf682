import { type Schema, Validator } from "@cfworker/json-schema";
import { messageOf } from "@fabro/protocol";

/** The value of `output_schema` that asks the model for a routing directive. */
export const ROUTING = "routing";

/** Why `text` cannot be an `output_schema`; undefined if it can. */
export function schemaProblem(text: string): string | undefined {
  if (text.trim() === ROUTING) return undefined;
  try {
    const schema: unknown = JSON.parse(text);
    if (typeof schema !== "object" || schema === null || Array.isArray(schema)) return "it is not a JSON object";
    new Validator(schema as Schema, "2020-12").validate({});
    return undefined;
  } catch (error) {
    return messageOf(error).split("\n")[0];
  }
}

/** How `value` departs from a JSON Schema, in words that a model can act on. */
export function violationsOf(schemaText: string, value: unknown): string[] {
  try {
    const { errors } = new Validator(JSON.parse(schemaText), "2020-12", false).validate(value);
    return errors.slice(-10).map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`);
  } catch (error) {
    return [`The schema itself is faulty: ${messageOf(error).split("\n")[0]}`];
  }
}
