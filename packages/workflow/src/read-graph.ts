import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, extname, resolve } from "node:path";
import { type Graph, GraphIndex, type GraphNode } from "@fabro/protocol";
import { compile, prefixed } from "./compile.ts";
import type { Subject } from "./diagnostics.ts";
import type { DraftGraph } from "./dot/flatten.ts";
import type { Attribute } from "./dot/parser.ts";
import { type FillOptions, fillValues } from "./fill-values.ts";
import { expandImports } from "./imports.ts";
import type { Reading } from "./reading.ts";
import { checkRules } from "./rules/check-rules.ts";
import { graphPathIn, readLayer } from "./settings/layer.ts";
import { pathFrom, Source } from "./source.ts";
import { applyStylesheet } from "./stylesheet.ts";

const CHILD_RULE = "child_workflow_error";

export function slugOf(path: string): string {
  const stem = basename(path, extname(path));
  return stem === "workflow" ? basename(dirname(resolve(path))) : stem;
}

export function readRootGraph(source: Source, options: FillOptions, reading: Reading): Graph {
  const read = (): Graph => readGraph(source, options, reading);
  // The workflow of `fabro exec` has no file.
  const identity = existsSync(source.path) ? realpathSync(source.path) : source.path;
  return reading.within(identity, { source, offset: 0 }, CHILD_RULE, read) ?? read();
}

/** Builds a self-contained graph from a file: parse, import, render, type, check and style, then its children. */
export function readGraph(source: Source, options: FillOptions, reading: Reading): Graph {
  const { diagnostics } = reading;
  const { draft, isWhole } = reading.draftOf(source);
  const fallbackName = slugOf(source.path);
  expandImports(draft, reading);
  if (diagnostics.hitLimit) return { name: draft.name ?? fallbackName, attrs: {}, nodes: [], edges: [] };
  const goal = fillValues(draft, options, diagnostics);
  // Attractor files name the child on the graph.
  const sharedChild = draft.attributes.get("stack.child_dotfile");
  draft.attributes.delete("stack.child_dotfile");

  const graph = compile(draft, fallbackName, diagnostics);
  checkRules(graph, draft, isWhole, reading);
  applyStylesheet(graph, draft.attributes.get("model_stylesheet"), reading);
  for (const node of isWhole ? graph.nodes : []) {
    if (node.kind !== "stack.manager_loop") continue;
    const child = readChild(node, draft, sharedChild, { ...options, goal: undefined, inheritedGoal: goal }, reading);
    if (!child) continue;
    node.child = prefixed(child, `${node.id}.`);
    const taken = new GraphIndex(node.child).allNodes().find(({ id }) => draft.nodes.has(id));
    const at = draft.nodes.get(taken?.id ?? "")?.at;
    if (at)
      diagnostics.error(
        CHILD_RULE,
        at,
        `"${taken?.id}" is also the name of a node of the child workflow.`,
        "Rename it.",
      );
  }
  return graph;
}

function readChild(
  node: GraphNode,
  draft: DraftGraph,
  shared: Attribute | undefined,
  options: FillOptions,
  reading: Reading,
): Graph | undefined {
  const written = draft.nodes.get(node.id);
  const given = (name: keyof GraphNode["attrs"]): Attribute | undefined =>
    node.attrs[name] ? written?.attributes.get(name) : undefined;
  const inline = given("stack.child_dot_source");
  const attribute = inline ?? given("stack.child_workflow") ?? given("stack.child_dotfile") ?? shared;
  const at: Subject = { ...(attribute?.valueAt ?? written?.at ?? draft.at), node_id: node.id };
  if (!attribute) {
    const fix = 'Add stack.child_workflow="child.fabro".';
    reading.diagnostics.warn("child_workflow_missing", at, `"${node.id}" will fail: it names no child workflow.`, fix);
    return undefined;
  }
  if (attribute.unresolved) return undefined;
  if (inline) {
    // Keep the parent's directory in the name, since the child's paths are relative to it.
    const source = new Source(`${at.source.path} (in ${node.id.replaceAll("/", "_")})`, inline.value, at.source);
    return reading.within(source.path, at, CHILD_RULE, () => readGraph(source, options, reading));
  }

  // A child in a file of its own sees none of its parent's inputs.
  const inFile = (path: string, inputs: Record<string, unknown>): Graph | undefined =>
    reading.withinFile(path, at, CHILD_RULE, (source) =>
      readGraph(source, { ...options, inputs, dollarNames: [] }, reading),
    );
  const path = pathFrom(at.source, attribute.value.trim().replace(/^@/, ""));
  if (extname(path) !== ".toml") return inFile(path, {});
  return reading.withinFile(path, at, CHILD_RULE, (source) => {
    const layer = readLayer(source, reading.diagnostics);
    return inFile(graphPathIn(layer), { ...(layer.entries.get("run.inputs")?.value as object) });
  });
}
