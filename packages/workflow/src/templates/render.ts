import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { messageOf } from "@fabro/protocol";
import { asText } from "../conditions.ts";
import { MAX_FILE_BYTES, pathFrom, readSource, type Source } from "../source.ts";
import { newEnvironment } from "./engine.ts";
import { markUndefinedNames, type TemplateValues, UNDEFINED_FILTER } from "./names.ts";

export interface Rendered {
  text: string;
  undefinedNames: string[];
  /** What is wrong with the template, and on which of its lines. */
  error?: { message: string; line: number };
}

const INCLUDE = /(\{%[-+]?\s*(?:include|import|from|extends)\s+)(["'])(.+?)\2/g;
const MAX_INCLUDES = 200;

function isTemplate(text: string): boolean {
  return /\{[{%#]/.test(text);
}

/** Renders one MiniJinja template. Files that it includes are relative to `origin`. */
export function renderTemplate(template: string, values: TemplateValues, origin: Source): Rendered {
  const environment = newEnvironment();
  const missing = new Set<string>();
  const included = new Map<string, string>();
  const prepare = (text: string, file: Source): string =>
    markUndefinedNames(text, values).replace(INCLUDE, (_, opening: string, _quote, written: string) => {
      const path = pathFrom(file, written);
      // A name without an extension also keeps MiniJinja from escaping an .html or .json file.
      const name = included.get(resolve(path)) ?? `included-${included.size}`;
      if (!included.has(resolve(path))) {
        if (included.set(resolve(path), name).size > MAX_INCLUDES)
          throw new Error(`it includes over ${MAX_INCLUDES} files`);
        const source = readSource(path, file);
        environment.addTemplate(name, prepare(source.text, source));
      }
      return `${opening}"${name}"`;
    });
  let hasCrashed = false;
  try {
    environment.addFilter(UNDEFINED_FILTER, (name: string) => missing.add(name) && "");
    const text = environment.renderStr(prepare(template, origin), { ...values, vars: values.inputs });
    if (text.length > MAX_FILE_BYTES) throw new Error("it renders to more than the limit of 4 MiB");
    return { text, undefinedNames: [...missing] };
  } catch (error) {
    // WebAssembly traps when it runs out of memory, and overflows the stack like any other code.
    hasCrashed = error instanceof Error && ["RuntimeError", "RangeError"].includes(error.name);
    const said = hasCrashed ? "it is too large to render" : messageOf(error);
    const [, message = "", line = "1"] = /^(.*?)(?: \(in <string>:(\d+)\))?$/m.exec(said) ?? [];
    if (message.startsWith("undefined value") && missing.size === 0) missing.add(`a name on line ${line}`);
    // An error after an undefined name is probably caused by it, so report only the name.
    return {
      text: template,
      undefinedNames: [...missing],
      error: missing.size > 0 ? undefined : { message, line: Number(line) },
    };
  } finally {
    // After a crash the WebAssembly object is still borrowed, and freeing it would throw.
    if (!hasCrashed) environment.free();
  }
}

/**
 * Renders any text but a script. `$goal`, and `$name` for each of `dollarNames`, are filled in the same single pass:
 * they are swapped for placeholders during rendering, so that nothing in a value is ever treated as a template.
 */
export function renderText(
  template: string,
  values: TemplateValues,
  origin: Source,
  dollarNames: readonly string[] = [],
): Rendered {
  if (!/[{$]/.test(template)) return { text: template, undefinedNames: [] };
  const token = randomUUID();
  const literals: string[] = [];
  const setAside = (text: string): string => `${token}${literals.push(text) - 1};`;
  const missing: string[] = [];
  const lastCommentEnd = template.lastIndexOf("#}");
  const masked = template.replace(/\$(\w+)|\$?\{#/g, (match, name: string | undefined, offset: number) => {
    // A shell's length operator, or a {# that nothing closes, is no comment.
    if (name === undefined) return match.startsWith("$") || offset >= lastCommentEnd ? setAside(match) : match;
    if (name !== "goal") return dollarNames.includes(name) ? setAside(asText(values.inputs[name])) : match;
    if (values.goal === undefined) missing.push("goal");
    return setAside(values.goal ?? "");
  });
  const rendered = isTemplate(masked) ? renderTemplate(masked, values, origin) : { text: masked, undefinedNames: [] };
  const text =
    literals.length === 0
      ? rendered.text
      : rendered.text.replace(new RegExp(`${token}(\\d+);`, "g"), (_, index) => literals[index] ?? "");
  return { ...rendered, text, undefinedNames: [...missing, ...rendered.undefinedNames] };
}
