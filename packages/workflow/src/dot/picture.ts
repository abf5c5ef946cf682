import { labelOf } from "@fabro/protocol/graph";
import type { Graph } from "@fabro/protocol/spec";
import { excerpt } from "@fabro/protocol/text";
import { SHAPE_OF_KIND } from "../node-kind.ts";
import { quote } from "./print.ts";

/** Graphviz reads entities in a label, and XML has no place for control characters. */
const text = (label: string): string => quote(excerpt(label.replace(/\p{Cc}/gu, " "), 80).replaceAll("&", "&amp;"));

/** DOT for Graphviz to draw. It holds only shapes and labels, so no link, image or markup of a file reaches the SVG. */
export function pictureOf(graph: Graph, direction = graph.attrs.rankdir ?? "tb"): string {
  const names = new Map(graph.nodes.map(({ id }, index) => [id, text(id).length < 80 ? text(id) : `n${index}`]));
  const nodes = graph.nodes.map(
    (node) =>
      `${names.get(node.id)} [label=${text(labelOf(node))}, shape=${node.kind === "wait" ? "ellipse" : SHAPE_OF_KIND[node.kind]}]`,
  );
  const edges = graph.edges.map(({ from, to, attrs: { label, condition } }) => {
    const style = condition ? "dashed" : "solid";
    return `${names.get(from)} -> ${names.get(to)} [label=${text(label ?? condition ?? "")}, style=${style}]`;
  });
  const look = [
    `rankdir=${direction.toUpperCase()}`,
    'node [fontname="Helvetica"]',
    'edge [fontname="Helvetica", fontsize=10]',
  ];
  return `digraph ${text(graph.name)} {\n${[...look, ...nodes, ...edges].join("\n")}\n}\n`;
}
