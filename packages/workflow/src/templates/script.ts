import { ENV_REFERENCE, type Environment } from "@fabro/protocol";
import type { Source } from "../source.ts";
import { readsOurNames, type TemplateValues } from "./names.ts";
import { fillPython } from "./python.ts";
import { type Rendered, renderTemplate } from "./render.ts";
import { fillShell, UnsafeValueError } from "./shell.ts";
import { HOLE } from "./shell-scan.ts";

const EXPRESSION = /\{\{(?!\{)-?((?:(?!\{\{|\}\}).)*?)-?\}\}/gs;

/** Fills in `{{ }}` expressions that read `inputs`, `vars` or `goal`, quoted as literal text. Leaves others alone. */
export function renderScript(
  script: string,
  language: "shell" | "python",
  templateValues: TemplateValues,
  origin: Source,
): Rendered {
  const values: string[] = [];
  const undefinedNames: string[] = [];
  let error: Rendered["error"] = script.includes(HOLE)
    ? { message: "a script cannot hold a NUL character", line: 1 }
    : undefined;
  const holed = script.replace(EXPRESSION, (whole, expression: string) => {
    if (!readsOurNames(expression)) return whole;
    const rendered = renderTemplate(`{{ ${expression} }}`, templateValues, origin);
    undefinedNames.push(...rendered.undefinedNames);
    error ??=
      rendered.error ??
      (rendered.text.includes(HOLE) ? { message: "a value holds a NUL character", line: 1 } : undefined);
    if (/\|\s*safe\s*$/.test(expression)) return rendered.text;
    values.push(rendered.text);
    return HOLE;
  });
  if (error || undefinedNames.length > 0) return { text: script, undefinedNames, error };
  if (values.length === 0) return { text: holed, undefinedNames };
  try {
    return { text: language === "python" ? fillPython(holed, values) : fillShell(holed, values), undefinedNames };
  } catch (thrown) {
    if (!(thrown instanceof UnsafeValueError)) throw thrown;
    return { text: script, undefinedNames, error: { message: thrown.message, line: 1 } };
  }
}

/** Fills in each `{{ env.NAME }}` of a shell line as literal text. An unset variable is empty, as in the shell. */
export function fillScriptFrom(env: Environment, script: string): string {
  const values = [...script.matchAll(ENV_REFERENCE)].map(([, name = ""]) => env[name] ?? "");
  return values.length === 0 ? script : fillShell(script.replace(ENV_REFERENCE, HOLE), values);
}
