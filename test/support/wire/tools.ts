// The tool schemas that the real services refuse, as their users have reported.
const nodesIn = (value) =>
  value && typeof value === "object" ? [value, ...Object.values(value).flatMap(nodesIn)] : [];

export function badToolIn({ wire, body: { tools = [] } }) {
  for (const tool of tools.flatMap((each) => each.functionDeclarations ?? each.function ?? each)) {
    const schema = tool.input_schema ?? tool.parameters ?? tool.parametersJsonSchema;
    if (!schema) continue;
    if (schema.type !== "object" || schema.anyOf || schema.oneOf || schema.allOf)
      return `the schema of ${tool.name} is not a plain object at the top level`;
    if (wire !== "anthropic" && nodesIn(schema).some(({ type, items }) => type === "array" && !items))
      return `an array in the schema of ${tool.name} has no items`;
    if (wire === "gemini" && nodesIn(schema).some(({ $ref }) => $ref)) return `the schema of ${tool.name} has a $ref`;
  }
  return undefined;
}
