import { stageMarkAndText } from "@fabro/format";
import type { RunState, StageState } from "@fabro/protocol";
import { createElement, type ReactNode, useEffect, useRef } from "react";
import { client } from "../data/connection.ts";
import { useLoaded } from "../data/requests.ts";
import { Collapsible, centre, Problem, Scroller } from "../ui/parts.tsx";

/** A larger graph is slow to lay out, and unreadable at this size. */
const MAX_NODES = 150;
const MAX_EDGES = 400;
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

/** Only shapes and their geometry are taken from the drawing. The colours are the page's. */
function redraw(element: Element, key: number, propsOf: (element: Element) => object): ReactNode {
  if (!SHAPES.has(element.tagName)) return null;
  const geometry = Object.entries(GEOMETRY).map(([name, prop]) => [prop, element.getAttribute(name) ?? undefined]);
  const children =
    element.tagName === "text"
      ? element.textContent
      : [...element.children].map((child, index) => redraw(child, index, propsOf));
  return createElement(element.tagName, { ...Object.fromEntries(geometry), ...propsOf(element), key }, children);
}

async function drawingOf(runId: string): Promise<Element> {
  const svg = new TextDecoder().decode(await client.download("getGraph", [runId], { direction: "tb" }));
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

interface Props {
  state: RunState;
  selected: string | undefined;
  onPick(stageId: string): void;
}

function Drawing({ state, selected, onPick }: Props): ReactNode {
  const { value: drawing, error } = useLoaded(() => drawingOf(state.runId), state.runId);
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (drawing && selected) centre(frame.current, ".selected");
  }, [drawing, selected]);

  const latest = new Map<string, StageState>(
    [...state.stages.values(), ...state.activeStages].map((stage) => [stage.nodeId, stage]),
  );
  const propsOf = ({ id }: Element): object => {
    // Graphviz numbers the nodes in the order that it is given them.
    const node = state.spec.graph.nodes[Number(/^node(\d+)$/.exec(id)?.[1]) - 1];
    const stage = node && latest.get(node.id);
    if (!stage) return {};
    const tone = stageMarkAndText(stage, state, undefined).mark[1];
    return {
      className: `node visited tone-${tone}${node.id === selected ? " selected" : ""}`,
      "data-node": node.id,
      "data-status": stage.status,
      onClick: () => onPick(stage.id),
    };
  };
  const viewBox = drawing?.getAttribute("viewBox") ?? "";
  const width = Number(viewBox.split(" ")[2]);
  return (
    <Scroller label="Graph" className="drawing" ref={frame}>
      <Problem>{error}</Problem>
      {drawing && (
        <svg
          viewBox={viewBox}
          style={{ maxWidth: width * 0.85, minWidth: width * 0.6 }}
          role="img"
          aria-label="The workflow graph. The stage list has the same information as text."
        >
          {[...drawing.children].map((child, index) => redraw(child, index, propsOf))}
        </svg>
      )}
    </Scroller>
  );
}

export function Graph(props: Props): ReactNode {
  const { nodes, edges } = props.state.spec.graph;
  const isTooLarge = nodes.length > MAX_NODES || edges.length > MAX_EDGES;
  return (
    <Collapsible className="workflow" summary="Graph" isOpen={!isTooLarge && matchMedia("(width >= 760px)").matches}>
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
