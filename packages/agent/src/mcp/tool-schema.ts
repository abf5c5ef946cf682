// Rewrites an MCP tool's schema into the plain form that every provider takes. The server still checks each call.
type Schema = Record<string, unknown>;

const MAX_NODES = 5000;
const COMBINERS = ["allOf", "anyOf", "oneOf"];
/** Some provider refuses each of these, or it means nothing once references are gone. */
const DROPPED = /^(?:\$.*|definitions|not|if|then|else|dependen\w+|patternProperties|propertyNames|prefixItems)$/;

const isSchema = (value: unknown): value is Schema =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function targetOf(reference: string, root: Schema): Schema {
  const names = decodeURIComponent(reference)
    .split("/")
    .slice(1)
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  const target = reference.startsWith("#") ? names.reduce((at: unknown, name) => Object(at)[name], root) : undefined;
  if (!isSchema(target)) throw new Error(`its schema refers to ${reference}, which is not in it`);
  return target;
}

/** Copies each reference's target into its place. A reference to a schema that it is inside of becomes any object. */
function inlined(root: Schema): Schema {
  let nodes = 0;
  const visit = (node: unknown, open: readonly Schema[]): Schema => {
    if (++nodes > MAX_NODES) throw new Error("its schema is too large");
    if (!isSchema(node)) return {};
    const { $ref, ...own } = node;
    if (typeof $ref === "string") {
      const target = targetOf($ref, root);
      if (open.includes(target)) return { type: target.type ?? "object", description: own.description };
      return visit({ ...target, ...own }, [...open, target]);
    }
    const schema = Object.fromEntries(Object.entries(own).filter(([key]) => !DROPPED.test(key)));
    const inner = (each: unknown): Schema => visit(each, open);
    if (isSchema(own.properties))
      schema.properties = Object.fromEntries(Object.entries(own.properties).map(([name, each]) => [name, inner(each)]));
    if (isSchema(own.additionalProperties)) schema.additionalProperties = inner(own.additionalProperties);
    for (const key of COMBINERS) if (key in own) schema[key] = listIn(own[key]).map(inner);
    if (!Array.isArray(own.required)) delete schema.required;
    // OpenAI and Gemini refuse an array without `items`.
    if (own.items !== undefined || [own.type].flat().includes("array")) {
      const tuple = listIn(own.prefixItems ?? own.items);
      schema.items = tuple.length > 0 ? { anyOf: tuple.map(inner) } : inner(own.items);
    }
    return schema;
  };
  return visit(root, [root]);
}

/** Anthropic and OpenAI refuse `anyOf` and its kin at the top, so the alternatives become one object. */
function flattened(schema: Schema): Schema {
  const { allOf, anyOf, oneOf, enum: _values, ...rest } = schema;
  const [all = [], alternatives = []] = [listIn(allOf), [...listIn(anyOf), ...listIn(oneOf)]].map((parts) =>
    parts.filter(isSchema).map(flattened),
  );
  const forms = new Map<string, Map<string, unknown>>();
  for (const [name, form] of [rest, ...all, ...alternatives].flatMap(({ properties }) =>
    Object.entries(properties ?? {}),
  ))
    forms.set(name, (forms.get(name) ?? new Map()).set(JSON.stringify(form), form));
  const properties = [...forms].map(([name, each]) => [
    name,
    each.size > 1 ? { anyOf: [...each.values()] } : [...each.values()][0],
  ]);
  const inEvery = listIn(alternatives[0]?.required).filter((name) =>
    alternatives.every(({ required }) => listIn(required).includes(name)),
  );
  const required = [...new Set([...[rest, ...all].flatMap(({ required }) => listIn(required)), ...inEvery])];
  const choices = alternatives.map(({ required }) => listIn(required).join(" and ")).filter(Boolean);
  const hint = new Set(choices).size > 1 && `Give one of: ${choices.join("; ")}.`;
  return {
    ...rest,
    type: "object",
    description: [rest.description, hint].filter(Boolean).join(" ") || undefined,
    properties: Object.fromEntries(properties),
    // Gemini refuses a required name that is no property.
    required: required.length > 0 ? required.filter((name) => forms.has(String(name))) : undefined,
  };
}

/** Throws an error that says why the tool cannot be offered. */
export function plainSchemaOf(schema: unknown): Schema {
  const plain = inlined(isSchema(schema) ? schema : {});
  if (![plain.type ?? "object"].flat().includes("object")) throw new Error("its arguments are not an object");
  return JSON.parse(JSON.stringify(flattened(plain)));
}
