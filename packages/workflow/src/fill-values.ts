import { messageOf } from "@fabro/protocol";
import { canonicalName } from "./attributes.ts";
import type { Diagnostics, Subject } from "./diagnostics.ts";
import type { Attributes, DraftGraph } from "./dot/flatten.ts";
import type { Attribute } from "./dot/parser.ts";
import { pathFrom, readSource } from "./source.ts";
import type { TemplateValues } from "./templates/names.ts";
import { renderText } from "./templates/render.ts";
import { reportRendering } from "./templates/report.ts";
import { renderScript } from "./templates/script.ts";

export interface FillOptions {
  inputs: Record<string, unknown>;
  /** Inputs that an old `[vars]` table gave, which such files use as `$name`. */
  dollarNames: readonly string[];
  /** Overrides the graph's goal, and is never rendered as a template. */
  goal: string | undefined;
  /** The parent's goal, for a child workflow that has none. */
  inheritedGoal?: string;
}

type Owner = Pick<Subject, "node_id" | "edge">;

const MAY_NAME_A_FILE = new Set(["prompt", "system_prompt", "goal", "output_schema"]);
/** JSON is full of braces, and a child's source is rendered when the child is read. */
const NEVER_RENDERED = new Set(["output_schema", "stack.child_dot_source"]);

/** "@alice, please review" is a prompt. Only a single word, or a line that ends in an extension, is a path. */
function namedFile({ name, value }: Attribute): string | undefined {
  return MAY_NAME_A_FILE.has(canonicalName(name))
    ? /^@(\S+|[^\n]*\/[^\n]*\.\w+|[\w -]+\.(?:md|txt|json))$/.exec(value.trim())?.[1]
    : undefined;
}

/** Reads `@path` values and renders templates, each once. Returns the goal. */
export function fillValues(draft: DraftGraph, options: FillOptions, diagnostics: Diagnostics): string {
  function fill(written: Attribute, owner: Owner, values: TemplateValues, language: "shell" | "python"): Attribute {
    const name = canonicalName(written.name);
    const at = { ...written.valueAt, ...owner };
    const path = namedFile(written);
    let { value } = written;
    let origin = written.valueAt.source;
    if (path !== undefined) {
      const rendered = renderText(path, values, origin);
      if (!reportRendering(rendered, at, diagnostics)) return { ...written, unresolved: true };
      try {
        origin = readSource(pathFrom(origin, rendered.text), origin);
        value = origin.text;
      } catch (error) {
        diagnostics.error(
          "unresolved_file_ref",
          at,
          messageOf(error),
          "The path is relative to the file that names it.",
        );
        return { ...written, unresolved: true };
      }
    }
    if (NEVER_RENDERED.has(name) || name.startsWith("x.")) return { ...written, value };
    const rendered =
      name === "script"
        ? renderScript(value, language, values, origin)
        : renderText(value, values, origin, options.dollarNames);
    const faultAt =
      path === undefined ? at : { source: origin, offset: offsetOfLine(value, rendered.error?.line ?? 1), ...owner };
    return { ...written, value: rendered.text, unresolved: !reportRendering(rendered, faultAt, diagnostics) };
  }

  const { inputs } = options;
  const own = draft.attributes.get("goal");
  draft.attributes.delete("goal");
  const ownGoal = (): string | undefined =>
    own && fill(own, {}, { inputs, goal: options.inheritedGoal }, "shell").value.trim();
  const goal = options.goal ?? (ownGoal() || options.inheritedGoal) ?? "";

  // Nodes share one Attribute object for a default, so cache the result and render it once.
  const filled = { shell: new Map<Attribute, Attribute>(), python: new Map<Attribute, Attribute>() };
  const fillAll = (attributes: Attributes, owner: Owner): void => {
    const language = attributes.get("language")?.value.trim().toLowerCase() === "python" ? "python" : "shell";
    for (const [name, written] of attributes) {
      if (!/[{$@]/.test(written.value)) continue;
      const result = filled[language].get(written) ?? fill(written, owner, { inputs, goal }, language);
      filled[language].set(written, result);
      attributes.set(name, result);
    }
  };
  fillAll(draft.attributes, {});
  for (const { id, attributes } of draft.nodes.values()) fillAll(attributes, { node_id: id });
  for (const { from, to, attributes } of draft.edges) fillAll(attributes, { edge: [from, to] });
  draft.attributes.set("goal", { name: "goal", nameAt: draft.at, valueAt: draft.at, ...own, value: goal });
  return goal;
}

function offsetOfLine(text: string, line: number): number {
  return text.split("\n", line - 1).reduce((offset, { length }) => offset + length + 1, 0);
}
