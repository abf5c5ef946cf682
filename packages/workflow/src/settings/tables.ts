import { describeIssues, didYouMean, parseDuration, shellQuote } from "@fabro/protocol";
import * as z from "zod";
import type { Diagnostics } from "../diagnostics.ts";
import type { Place } from "../source.ts";

export const Variables = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String));
export const WrittenDuration = z
  .union([z.string(), z.number()])
  .transform((written) => parseDuration(String(written)))
  .pipe(z.number({ error: "is not a duration, such as 30s" }));
/** A list of words, as one line for the shell. */
export const Words = z.union([
  z.string(),
  z
    .array(z.string())
    .min(1)
    .transform((words) => words.map(shellQuote).join(" ")),
]);

/** Reads a table that layers replace whole, such as a hook. An unknown key is a warning. */
export function readTable<Schema extends z.ZodObject>(
  schema: Schema,
  table: object,
  what: string,
  at: Place,
  diagnostics: Diagnostics,
): z.infer<Schema> | undefined {
  const known = Object.keys(schema.shape);
  for (const key of Object.keys(table).filter((key) => !known.includes(key)))
    diagnostics.warn("unknown_setting", at, `${what} has the unknown key ${key}.`, didYouMean(key, known));
  const { data, error } = schema.safeParse(table);
  if (error) diagnostics.error("settings_value", at, `${what} cannot be used.`, `${describeIssues(error.issues)}.`);
  return data;
}
