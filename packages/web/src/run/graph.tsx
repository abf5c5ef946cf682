import type { RunState } from "@fabro/protocol";
import { createElement, type ReactNode, useEffect, useRef } from "react";
import { client } from "../data/connection.ts";
import { useLoaded } from "../data/requests.ts";
import { edgeKey } from "../data/run-feed.ts";
import { Failure } from "../ui/failure.tsx";
import { Collapsible, centre, Scroller } from "../ui/parts.tsx";
import { useIsWide } from "../ui/screen-size.ts";
import { type NodeStatus, nodeStatuses } from "./node-status.ts";

/** A larger graph is slow to lay out, and unreadable at this size. */
const MAX_NODES = 150;
const MAX_EDGES = 400;
const TALLY_DROP = 11;
const SHAPES = new Set(["g", "path", "polygon", "polyline", "ellipse", "text"]);
const GEOMETRY = {
  transform: "transform",
  d: "d",
  points: "points",
  cx: "cx",
  cy: "cy",
  rx: "rx",
  ry: "ry",
  x: "x",
  y: "y",
  "text-anchor": "textAnchor",
  "font-size": "fontSize",
  "stroke-dasharray": "strokeDasharray",
  class: "className",
};

type Decorate = (element: Element) => { props?: object; tally?: ReactNode };

/** Only shapes and their geometry are taken from the drawing. The colours are the page's. */
function redraw(element: Element, key: number, decorate: Decorate): ReactNode {
  if (!SHAPES.has(element.tagName)) return null;
  const geometry = Object.entries(GEOMETRY).map(([name, prop]) => [prop, element.getAttribute(name) ?? undefined]);
  const children =
    element.tagName === "text"
      ? element.textContent
      : [...element.children].map((child, index) => redraw(child, index, decorate));
  const { props, tally } = decorate(element);
  return createElement(element.tagName, { ...Object.fromEntries(geometry), ...props, key }, children, tally);
}

/** Goes under the node's label. */
function tallyOf(node: Element, { visits, failures }: NodeStatus): ReactNode {
  const label = [...node.querySelectorAll("text")].at(-1);
  const text = [visits > 1 && `×${visits}`, failures > 0 && `${failures} failed`].filter(Boolean).join(", ");
  const [x, y] = ["x", "y"].map((name) => Number(label?.getAttribute(name)));
  return text && label ? (
    <text className="tally" x={x} y={Number(y) + TALLY_DROP} textAnchor="middle">
      {text}
    </text>
  ) : null;
}

async function drawingOf(runId: string): Promise<Element> {
  const svg = new TextDecoder().decode(await client.download("getGraph", [runId], { direction: "tb" }));
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

interface Props {
  state: RunState;
  edgesTaken: ReadonlySet<string>;
  selected: string | undefined;
  onPick(stageId: string): void;
}

function Drawing({ state, edgesTaken, selected, onPick }: Props): ReactNode {
  const { value: drawing, error } = useLoaded(() => drawingOf(state.runId), state.runId);
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (drawing && selected) centre(frame.current, ".selected");
  }, [drawing, selected]);

  const statuses = nodeStatuses(state);
  const decorate: Decorate = (element) => {
    // Graphviz numbers the nodes and the edges in the order that it is given them.
    const [, kind, number] = /^(node|edge)(\d+)$/.exec(element.id) ?? [];
    const edge = kind === "edge" ? state.spec.graph.edges[Number(number) - 1] : undefined;
    if (edge && edgesTaken.has(edgeKey(edge.from, edge.to)))
      return { props: { className: "edge taken", "data-edge": `${edge.from} ${edge.to}` } };
    const node = kind === "node" ? state.spec.graph.nodes[Number(number) - 1] : undefined;
    const status = node && statuses.get(node.id);
    if (!status) return {};
    const props = {
      className: `node visited tone-${status.tone}${node.id === selected ? " selected" : ""}`,
      "data-node": node.id,
      "data-status": status.stage.status,
      onClick: () => onPick(status.stage.id),
    };
    return { props, tally: tallyOf(element, status) };
  };
  const viewBox = drawing?.getAttribute("viewBox") ?? "";
  const width = Number(viewBox.split(" ")[2]);
  return (
    <Scroller label="Graph" className="drawing" ref={frame}>
      <Failure error={error} />
      {drawing && (
        <svg
          viewBox={viewBox}
          style={{ maxWidth: width * 0.85, minWidth: width * 0.6 }}
          role="img"
          aria-label="The workflow graph. The stage list has the same information as text."
        >
          {[...drawing.children].map((child, index) => redraw(child, index, decorate))}
        </svg>
      )}
    </Scroller>
  );
}

export function Graph(props: Props): ReactNode {
  const { nodes, edges } = props.state.spec.graph;
  const isWide = useIsWide();
  const isTooLarge = nodes.length > MAX_NODES || edges.length > MAX_EDGES;
  return (
    <Collapsible key={String(isWide)} className="workflow" summary="Graph" isOpen={!isTooLarge && isWide}>
      {() =>
        isTooLarge ? (
          <p className="facts">
            Too large to draw here ({nodes.length} nodes, {edges.length} edges). Use fabro graph to draw it to a file.
          </p>
        ) : (
          <Drawing {...props} />
        )
      }
    </Collapsible>
  );
}
