import { parse } from "yaml";

/** Every value is text, or a list of texts. Front matter that is not YAML has no fields. */
export function fieldsIn(frontMatter: string): Record<string, unknown> {
  // YAML refuses what people often leave unquoted: a colon in a description, two [hints], or a glob's leading star.
  const quoted = frontMatter.replace(
    /^(description:[ \t]+(?=[^\s"'|>].*: )|argument-hint:[ \t]+(?=\[)|(?:paths:|[ \t]*-)[ \t]+(?=[*{]))(.*)$/gm,
    (_, key, value) => key + JSON.stringify(value),
  );
  try {
    return Object(parse(quoted, { schema: "failsafe", logLevel: "error" }));
  } catch {
    return {};
  }
}
