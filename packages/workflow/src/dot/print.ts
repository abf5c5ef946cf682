import type { Graph } from "@fabro/protocol";
import { Duration, EdgeAttributes, GraphAttributes, NodeAttributes } from "@fabro/protocol/spec";
import type * as z from "zod";

export function quote(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

function attributeList(table: z.ZodObject<Record<string, z.ZodOptional<z.ZodType>>>, attrs: object): string {
  const pairs = Object.entries(attrs).map(([name, value]) => {
    const text = table.shape[name]?.unwrap() === Duration ? `${value}ms` : String(value);
    return `${name.includes(".") ? quote(name) : name}=${quote(text)}`;
  });
  return pairs.length > 0 ? ` [${pairs.join(", ")}]` : "";
}

/** DOT that parses back to the same graph. */
export function printDot({ name, attrs, nodes, edges }: Graph): string {
  const settings = attributeList(GraphAttributes, attrs);
  const statements = [
    ...(settings ? [`graph${settings}`] : []),
    ...nodes.map((node) => quote(node.id) + attributeList(NodeAttributes, node.attrs)),
    ...edges.map((edge) => `${quote(edge.from)} -> ${quote(edge.to)}${attributeList(EdgeAttributes, edge.attrs)}`),
  ];
  return `digraph ${quote(name)} {\n${statements.map((statement) => `    ${statement}\n`).join("")}}\n`;
}
