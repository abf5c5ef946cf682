import { describeIssues, nearest } from "@fabro/protocol";
import { parse, TomlError } from "smol-toml";
import type * as z from "zod";
import { convert } from "../attributes.ts";
import type { Diagnostics } from "../diagnostics.ts";
import { type Place, pathFrom, type Source } from "../source.ts";
import { INERT_KEYS, KEYS, RENAMED } from "./keys.ts";

export interface Entry {
  value: unknown;
  at: Place;
  path: readonly string[];
}

/** One settings file, flattened to the keys that we act on. */
export interface Layer {
  source: Source;
  entries: Map<string, Entry>;
  /** Its inputs came from an old `[vars]` table. */
  hasOldVars: boolean;
}

const PATTERNS = Object.entries(KEYS).map(([key, schema]) => ({ parts: key.split("."), schema }));
const MODEL_TABLE = "llm.providers.*.models.*".split(".");
const ISOLATION =
  /^(?:run\.sandbox|run\.environment|environments\.[^.]+)(?:\.\w+)?\.(?:provider|network|network_mode|mode)$/;
const INERT = INERT_KEYS.map((key) => key.split("."));

const startsWith = (pattern: readonly string[], path: readonly string[]): boolean =>
  path.length <= pattern.length && path.every((part, index) => pattern[index] === "*" || pattern[index] === part);
const matches = (pattern: readonly string[], path: readonly string[]): boolean =>
  pattern.length === path.length && startsWith(pattern, path);
const isTable = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

/** The TOML parser keeps no positions, so this searches the text for each part of the key's path in turn. */
function locate(source: Source, path: readonly string[]): Place {
  let offset = 0;
  for (const part of path) {
    const key = new RegExp(`(?<=^[^#\\n]*?[\\s.{,\\[]|^)["']?${part.replace(/\W/g, "\\$&")}["']?[ \\t]*[=.\\]]`, "gm");
    key.lastIndex = offset;
    offset = key.exec(source.text)?.index ?? offset;
  }
  return { source, offset };
}

function parseToml(source: Source, diagnostics: Diagnostics): Record<string, unknown> {
  try {
    return parse(source.text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const lineStart = source.text.split("\n", error.line - 1).reduce((offset, { length }) => offset + length + 1, 0);
    const message = `${error.message.split("\n")[0]}.`;
    diagnostics.error(
      "settings_syntax",
      { source, offset: lineStart + error.column - 1 },
      message,
      'Write key = "value" under a [table].',
    );
    return {};
  }
}

export function readLayer(source: Source, diagnostics: Diagnostics): Layer {
  const entries = new Map<string, Entry>();

  function record(schema: z.ZodType, value: unknown, path: string[], at: Place): void {
    // As in a workflow, "2" is 2 and a bare number of seconds is a duration.
    const { value: converted, expected } =
      typeof value === "object" ? { value, expected: "" } : convert(schema, String(value));
    const parsed = [converted, value].map((candidate) => schema.safeParse(candidate)).find(({ success }) => success);
    if (parsed) return void entries.set(path.join("."), { value: parsed.data, at, path });
    const fix =
      expected && expected !== "text"
        ? `Write ${expected}.`
        : `${describeIssues(schema.safeParse(value).error?.issues ?? [])}.`;
    diagnostics.error("settings_value", at, `${path.join(".")} cannot have this value.`, fix);
  }

  function visit(value: unknown, path: string[], written: string[]): void {
    const key = path.join(".");
    const at = (): Place => locate(source, written);
    const schema = PATTERNS.find(({ parts }) => matches(parts, path))?.schema;
    if (schema) return record(schema, value, path, at());
    const isOurs = PATTERNS.some(({ parts }) => startsWith(parts, path));
    if (!isOurs && INERT.some((parts) => matches(parts, path))) {
      return diagnostics.warn(
        "inert_setting",
        at(),
        `fabro does not act on ${key}.`,
        "Remove it, or leave it for other runners.",
      );
    }
    if (!isOurs) {
      const siblings = [...PATTERNS.map(({ parts }) => parts), ...INERT].filter((parts) =>
        startsWith(parts, path.slice(0, -1)),
      );
      const [name = "", names] = [path.at(-1), siblings.flatMap((parts) => parts[path.length - 1] ?? [])];
      const guess = nearest(name, names) ?? names.find((each) => each.startsWith(`${name}_`));
      // Going on would run with less isolation than the file's author meant.
      const isOfIsolation = ISOLATION.test([...path.slice(0, -1), guess].join("."));
      return diagnostics[isOfIsolation ? "error" : "warn"](
        "unknown_setting",
        at(),
        `Unknown setting ${key}.`,
        guess ? `Did you mean ${[...path.slice(0, -1), guess].join(".")}?` : "Remove it: fabro does not act on it.",
      );
    }
    if (!isTable(value))
      return diagnostics.error("settings_value", at(), `${key} is a table.`, `Write [${key}], with its keys below.`);
    // A model's table may be empty, and still declares the model.
    if (matches(MODEL_TABLE, path)) entries.set(key, { value: true, at: at(), path });
    for (const [name, inner] of Object.entries(value)) visit(inner, [...path, name], [...written, name]);
  }

  const document = parseToml(source, diagnostics);
  const isOld = (name: string): boolean => Object.hasOwn(RENAMED, name);
  // The old spellings go first, so that the new ones win.
  for (const name of Object.keys(document).sort((a, b) => Number(isOld(b)) - Number(isOld(a)))) {
    const now = isOld(name) ? RENAMED[name] : undefined;
    if (now)
      diagnostics.warn("renamed_setting", locate(source, [name]), `${name} is an old name.`, `Rename it to ${now}.`);
    visit(document[name], now?.split(".") ?? [name], [name]);
  }
  return { source, entries, hasOldVars: "vars" in document };
}

/** The graph that a `workflow.toml` names. */
export function graphPathIn({ source, entries }: Layer): string {
  return pathFrom(source, (entries.get("workflow.graph")?.value as string | undefined) ?? "workflow.fabro");
}
