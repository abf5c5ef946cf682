import { excerpt, type Graph, labelOf } from "@fabro/protocol";
import { SHAPE_OF_KIND } from "../node-kind.ts";
import { quote } from "./quote.ts";

/** Graphviz decodes entities in a label, and XML does not allow control characters. */
const text = (label: string): string => quote(excerpt(label.replace(/\p{Cc}/gu, " "), 80).replaceAll("&", "&amp;"));

/** Past this, a full layout can take minutes: each edge label adds a rank, and straightening edges is unbounded. */
const MAX_EDGES_FOR_FULL_LAYOUT = 40;
const QUICK_LAYOUT = ["nslimit=1", "nslimit1=1", "mclimit=0.2", "ranksep=0.8"];

/** DOT for Graphviz to draw. It holds only shapes and labels, so no link, image or markup of a file reaches the SVG. */
export function pictureOf(graph: Graph, direction = graph.attrs.rankdir ?? "tb"): string {
  const names = new Map(graph.nodes.map(({ id }, index) => [id, text(id).length < 80 ? text(id) : `n${index}`]));
  const nodes = graph.nodes.map(
    (node) =>
      `${names.get(node.id)} [label=${text(labelOf(node))}, shape=${node.kind === "wait" ? "ellipse" : SHAPE_OF_KIND[node.kind]}]`,
  );
  const isLarge = graph.edges.length > MAX_EDGES_FOR_FULL_LAYOUT;
  const edges = graph.edges.map(({ from, to, attrs: { label, condition } }) => {
    const style = condition ? "dashed" : "solid";
    return `${names.get(from)} -> ${names.get(to)} [${isLarge ? "xlabel" : "label"}=${text(label ?? condition ?? "")}, style=${style}]`;
  });
  const look = [
    `rankdir=${direction.toUpperCase()}`,
    ...(isLarge ? QUICK_LAYOUT : []),
    'node [fontname="Helvetica"]',
    'edge [fontname="Helvetica", fontsize=10]',
  ];
  return `digraph ${text(graph.name)} {\n${[...look, ...nodes, ...edges].join("\n")}\n}\n`;
}
