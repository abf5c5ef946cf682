/** What an agent is told of the saved rules. Empty if there are none. */
export function describeRules(rules: readonly string[] = []): string {
  if (rules.length === 0) return "";
  const lead = "People saved these corrections so that they need not repeat them. Follow them throughout.";
  return ["# Rules", lead, ...rules.map((rule) => `- ${rule.replaceAll("\n", "\n  ")}`)].join("\n");
}
