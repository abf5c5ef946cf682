export interface TemplateValues {
  /** Absent while the goal itself is rendered. */
  goal?: string;
  inputs: Record<string, unknown>;
}

export const UNDEFINED_FILTER = "fabro_undefined";

const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/.source;
/** A raw block, a comment, or a tag with its inside captured. */
const TAG = new RegExp(
  `\\{%[-+]?\\s*raw\\s*[-+]?%\\}.*?(?:\\{%[-+]?\\s*endraw\\s*[-+]?%\\}|$)|\\{#.*?(?:#\\}|$)|(\\{[{%])((?:${STRING}|[^"'])*?)(\\}\\}|%\\}|$)`,
  "gs",
);
/** A string, a filter or test, or a name with its first attribute, and then whether it is called or assigned. */
const TERM = new RegExp(
  `${STRING}|(?:[|.]|\\bis\\s+(?:not\\s+)?|\\bfilter\\s)\\s*\\w+|\\b([A-Za-z_]\\w*)(?:\\.(\\w+)|\\[\\s*["']([^"']*)["']\\s*\\])?(?=(\\s*(?:\\(|=(?!=)))?)`,
  "g",
);
const GUARD = /^\s*\)?\s*(?:\|\s*(?:default|d)\b|is\s+(?:not\s+)?(?:un)?defined\b)/;
const RESERVED = new Set(
  `and or not in is if else elif endif for endfor set endset with endwith macro endmacro call endcall filter endfilter include
  import from as ignore missing without context recursive break continue do block endblock extends autoescape endautoescape
  true false none True False None loop caller self varargs kwargs`.split(/\s+/),
);

function localNames(template: string): Set<string> {
  const declarations = template.matchAll(
    /\{%[-+]?\s*(?:for\s+([\w\s,()]+?)\s+in\b|(?:set|with|macro|call|import|from|block)\b([^%]*))/g,
  );
  const declared = [...declarations].flatMap(
    ([, loop, other = ""]) => (loop ?? other.replace(/=[^,]*/g, "")).match(/\w+/g) ?? [],
  );
  return new Set(declared);
}

/**
 * Strict mode misses an undefined name that goes into a filter or a concatenation, and never says which name it was.
 * So each one is rewritten to pass through a filter that reports it, which happens only if it is really reached.
 */
export function markUndefinedNames(template: string, { goal, inputs }: TemplateValues): string {
  const locals = localNames(template);
  const markIn = (code: string): string =>
    code.replace(
      TERM,
      (term, root?: string, dotted?: string, indexed?: string, calledOrAssigned?: string, offset = 0) => {
        if (root === undefined || calledOrAssigned || RESERVED.has(root) || locals.has(root)) return term;
        const key = dotted ?? indexed;
        const isMap = root === "inputs" || root === "vars";
        const isDefined = isMap
          ? key === undefined || Object.hasOwn(inputs, key)
          : root === "goal" && goal !== undefined;
        const isGuarded = GUARD.test(code.slice(offset + term.length, offset + term.length + 40));
        if (isDefined || (isGuarded && (isMap || key === undefined))) return term;
        return `(${JSON.stringify(key === undefined ? root : `${root}.${key}`)}|${UNDEFINED_FILTER})`;
      },
    );
  return template.replace(TAG, (tag, opening?: string, code = "", closing = "") =>
    opening ? opening + markIn(code) + closing : tag,
  );
}

/** Whether an expression reads `inputs`, `vars` or `goal`, and so is ours and not, say, a Go template. */
export function readsOurNames(expression: string): boolean {
  return [...expression.matchAll(TERM)].some(([, root]) => root === "inputs" || root === "vars" || root === "goal");
}
