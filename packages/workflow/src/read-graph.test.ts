import assert from "node:assert/strict";
import { test } from "node:test";
import { Duration, EdgeAttributes, GraphAttributes, NodeAttributes } from "@fabro/protocol/spec";
import fc from "fast-check";
import { compile } from "./compile.ts";
import { Diagnostics } from "./diagnostics.ts";
import { quote } from "./dot/quote.ts";
import { readGraph } from "./read-graph.ts";
import { Reading } from "./reading.ts";
import { Source } from "./source.ts";

function parse(text) {
  const diagnostics = new Diagnostics();
  const { written: _written, ...graph } = compile(
    new Reading(diagnostics).draftOf(new Source("t.fabro", text)).draft,
    "",
    diagnostics,
  );
  assert.deepEqual(diagnostics.list(), []);
  return graph;
}

// A carriage return is a line ending, and a blank value is no value.
const text = fc
  .string({
    unit: fc.oneof(fc.constantFrom(...'"\\\n\t{}[]<>-#/*+;n '), fc.string({ unit: "grapheme", maxLength: 1 })),
    minLength: 1,
  })
  .filter((value) => value.trim() !== "" && !value.includes("\r"));
const some = (shape) => fc.record(shape, { requiredKeys: [], noNullPrototype: true });
const graphs = fc.uniqueArray(text, { minLength: 1, maxLength: 6 }).chain((ids) =>
  fc.record({
    name: text,
    attrs: some({ goal: text, stall_timeout: fc.nat(), max_node_visits: fc.nat() }),
    nodes: fc.tuple(
      ...ids.map((id) =>
        some({
          prompt: text,
          timeout: fc.nat(),
          goal_gate: fc.boolean(),
          "manager.max_cycles": fc.nat(),
          fidelity: fc.constant("summary:low"),
          shape: fc.constantFrom("tab", "component"),
        }).map((attrs) => ({ id, attrs })),
      ),
    ),
    edges: fc.array(
      fc.record(
        {
          from: fc.constantFrom(...ids),
          to: fc.constantFrom(...ids),
          attrs: some({ label: text, weight: fc.integer() }),
        },
        { noNullPrototype: true },
      ),
    ),
  }),
);

function attributeList(table, attrs) {
  const pairs = Object.entries(attrs).map(([name, value]) => {
    const text = table.shape[name]?.unwrap() === Duration ? `${value}ms` : String(value);
    return `${name.includes(".") ? quote(name) : name}=${quote(text)}`;
  });
  return pairs.length > 0 ? ` [${pairs.join(", ")}]` : "";
}

/** DOT that parses back to the same graph. */
function printDot({ name, attrs, nodes, edges }) {
  const settings = attributeList(GraphAttributes, attrs);
  const statements = [
    ...(settings ? [`graph${settings}`] : []),
    ...nodes.map((node) => quote(node.id) + attributeList(NodeAttributes, node.attrs)),
    ...edges.map((edge) => `${quote(edge.from)} -> ${quote(edge.to)}${attributeList(EdgeAttributes, edge.attrs)}`),
  ];
  return `digraph ${quote(name)} {\n${statements.map((statement) => `    ${statement}\n`).join("")}}\n`;
}

test("printing a graph and parsing it again gives the same graph", () => {
  const property = fc.property(graphs, (graph) => {
    const parsed = parse(printDot(graph));
    assert.deepEqual({ ...parsed, nodes: parsed.nodes.map(({ id, attrs }) => ({ id, attrs })) }, { ...graph });
  });
  fc.assert(property, { seed: 3, numRuns: 200 });
});

test("any bytes give a graph or a diagnostic", () => {
  const words = 'digraph subgraph node edge start exit a b { } [ ] = ; , -> : + " < /* \\ \n'.split(" ");
  const attributes = [
    "shape=component",
    "shape=house",
    "shape=hexagon",
    'prompt="{{ x',
    'script="{{goal}}"',
    'import=""',
    'condition="("',
    "for_each=x",
    'model_stylesheet="a{"',
    'output_schema="{"',
    'stack.child_dot_source="digraph{"',
    "__proto__=1",
  ];
  const soup = fc
    .array(fc.constantFrom(...words, ...attributes.flatMap((pair) => [pair, `a [${pair}]`])), { maxLength: 30 })
    .map((parts) => parts.join(" "));
  const texts = fc.oneof(
    fc.uint8Array().map((bytes) => Buffer.from(bytes).toString()),
    soup,
    soup.map((body) => `digraph { start -> a -> exit ${body} }`),
  );
  const property = fc.property(texts, (bytes) => {
    const diagnostics = new Diagnostics();
    const graph = readGraph(
      new Source("t.fabro", bytes),
      { inputs: {}, dollarNames: [], goal: undefined },
      new Reading(diagnostics),
    );
    assert.ok(diagnostics.errorCount > 0 || graph.nodes.some(({ kind }) => kind === "start"));
    assert.ok(diagnostics.list().every(({ line, column, fix }) => line > 0 && column > 0 && fix));
  });
  fc.assert(property, { seed: 5, numRuns: 1500 });
});

for (const [name, edges, join] of [
  ["the fan-in, past a stage that both branches run", "f -> {a b} -> review -> j", "j"],
  ["the nearest common node, not the fan-in of a later fan-out", "f -> {a b} -> meet -> g -> {c d} -> j", "meet"],
  [
    "where the branches meet when they succeed",
    'f -> a -> a2 -> a3 -> meet; f -> b -> meet; {a b} -> oops [condition="outcome=failed"]',
    "meet",
  ],
  ["not lost to a loop back to the fan-out", "f -> a -> a2 -> meet; f -> b -> meet; meet -> f", "meet"],
  ["nothing, if the branches never meet", "f -> {a b}", undefined],
]) {
  test(`the join is ${name}`, () => {
    assert.equal(
      parse(`digraph { f [shape=component]; g [shape=component]; j [shape=tripleoctagon]; ${edges} }`).nodes[0].join,
      join,
    );
  });
}
