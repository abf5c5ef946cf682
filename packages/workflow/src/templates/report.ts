import type { Diagnostics, Subject } from "../diagnostics.ts";
import type { Rendered } from "./render.ts";

/** A warning in `validate`, since the value may come with the run. A run is refused while one remains. */
const UNDEFINED_RULE = "template_undefined_variable";

/** Reports a rendering's problems. Returns true if there were none. */
export function reportRendering({ undefinedNames, error }: Rendered, at: Subject, diagnostics: Diagnostics): boolean {
  for (const name of undefinedNames) {
    const [, input] = /^(?:inputs|vars)\.(.*)$/.exec(name) ?? [];
    const fix = input
      ? `Pass -I ${input}=VALUE, set it under [run.inputs], or write {{ ${name}|default("...") }}.`
      : "A template can read goal and inputs.NAME. Put text that only looks like one between {% raw %} and {% endraw %}.";
    if (name === "goal")
      diagnostics.warn("goal_self_reference", at, "The goal refers to itself.", "Write the goal out, or pass --goal.");
    else {
      diagnostics.undefinedNames.add(name);
      diagnostics.warn(UNDEFINED_RULE, at, `The template uses ${name}, which is not defined.`, fix);
    }
  }
  if (error) {
    const fix = "Correct it, or put text that is not meant as a template between {% raw %} and {% endraw %}.";
    diagnostics.error("template_syntax", at, `The template fails at its line ${error.line}: ${error.message}.`, fix);
  }
  return !error && undefinedNames.length === 0;
}
