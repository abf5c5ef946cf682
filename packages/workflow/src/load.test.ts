import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { loadWorkflow } from "./load.ts";

const directory = mkdtempSync(join(tmpdir(), "fabro-load-"));
process.chdir(directory);
after(() => rmSync(directory, { recursive: true }));

const workflow = (body) => `digraph Test {\n  start [shape=Mdiamond]\n  exit [shape=Msquare]\n${body}\n}\n`;
const rulesOf = ({ diagnostics }) => diagnostics.map(({ severity, rule }) => `${severity} ${rule}`);

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function load(source) {
  write("check.fabro", source);
  const home = { root: join(directory, "home"), settings: join(directory, "home", "settings.toml") };
  const loaded = loadWorkflow("check.fabro", { home, env: {} });
  return { ...loaded, attrs: Object.fromEntries(loaded.graph.nodes.map(({ id, attrs }) => [id, attrs])) };
}

test("any digraph is read, however it was saved, and its values are coerced", () => {
  const clean = `strict digraph {\n  node [max_retries="2"]\n  "a b" [prompt="one " + "tw\\\no" label="5m"; goal_gate="true"] [timeout=1h30m model=gpt-5.2 retry_target=c]
  c [prompt=c, timeout=1.5s] d [prompt=d, timeout=30, x.note=1, color=red]\n  start -> "a b" -> {c d} -> end\n}\n`;
  const { graph, attrs } = load(clean);
  assert.deepEqual(attrs["a b"], {
    max_retries: 2,
    prompt: "one two",
    label: "5m",
    goal_gate: true,
    timeout: 5_400_000,
    model: "gpt-5.2",
    retry_target: "c",
  });
  assert.deepEqual(
    [attrs.c.timeout, attrs.d.timeout, graph.edges.length, graph.nodes.at(-1).kind],
    [1500, 30_000, 5, "exit"],
  );
  const saved = `\uFEFF${clean.replace("strict digraph", "STRICT DiGraph").replace("node", "Node").replaceAll("  ", "\t").replaceAll("\n", "\r\n").trimEnd()}`;
  assert.deepEqual(load(saved).graph, graph);
});

test("every fault is reported in one pass, each with its place and a fix", () => {
  const result = load(
    workflow(`a [promt="x", max_retries=many, fidelity=most, label=A]\nb [shape=parallelogram]\nc [prompt="@gone.md"]\nd [prompt="{{ 1 + }}"]
start -> a -> b -> c -> d -> tpyo\ntpyo -> exit [condition="outcome=="]\nd -> exit [condition="a && && b"]`),
  );
  assert.deepEqual(rulesOf(result), [
    "warning unknown_attribute",
    "error attribute_value",
    "warning fidelity_valid",
    "error command_requires_script",
    "error unresolved_file_ref",
    "error template_syntax",
    "warning undeclared_node",
    "warning all_conditional_edges",
    "error condition_syntax",
  ]);
  const [{ file, line, column, fix }] = result.diagnostics;
  assert.deepEqual([file, line, column, result.valid], ["check.fabro", 4, 4, false]);
  assert.match(fix, /Did you mean prompt/);
  assert.ok(result.diagnostics.every((diagnostic) => diagnostic.fix && diagnostic.source_line));
});

test("imports are spliced in, and the stylesheet goes by strength", () => {
  write(
    "lib/qa.fabro",
    workflow('lint [prompt="@p.md", retry_target=test]; test [prompt=T, class=deep]; start -> lint -> test -> exit'),
  );
  write("lib/p.md", "Lint it");
  const sheet =
    "#own, #plain { model: fable } .deep { model: opus } box { llm_model: haiku } * { model: sonnet } .qa { backend: api }";
  const source =
    workflow(`model_stylesheet="${sheet}"; qa [import="lib/qa.fabro", max_retries=2]; own [prompt=O, model=haiku]; plain [prompt=P]; t [shape=tab, prompt=T]
    start -> own -> qa [weight=2]; qa -> plain -> t -> exit`);
  const { graph, attrs } = load(source);
  assert.deepEqual(
    ["own", "plain", "t", "qa.lint", "qa.test"].map((id) => attrs[id].model),
    ["haiku", "fable", "sonnet", "haiku", "opus"],
  );
  assert.deepEqual(
    [attrs["qa.lint"].prompt, attrs["qa.lint"].retry_target, attrs["qa.lint"].max_retries, attrs["qa.lint"].backend],
    ["Lint it", "qa.test", 2, "api"],
  );
  assert.deepEqual(
    graph.edges.filter(({ from, to }) => /qa/.test(from + to)).map(({ from, to }) => `${from}>${to}`),
    ["own>qa.lint", "qa.test>plain", "qa.lint>qa.test"],
  );
  assert.deepEqual(rulesOf(load(workflow('x [import="check.fabro"]; start -> x -> exit'))), ["error import_error"]);
  assert.deepEqual(rulesOf(load(workflow('model_stylesheet="* { model }"; start -> exit'))), [
    "error stylesheet_syntax",
  ]);
});

test("past a limit a file is refused", () => {
  const nodes = Array.from({ length: 10_001 }, (_, index) => `n${index}`).join(" ");
  for (let level = 0; level < 40; level++) {
    write(`twice${level}.fabro`, workflow(`node [import="twice${level + 1}.fabro"]; a; b; start -> a -> b -> exit`));
  }
  for (const source of [
    workflow(nodes),
    workflow(`${"{".repeat(40)}${"}".repeat(40)}`),
    readFileSync("twice0.fabro", "utf8"),
  ]) {
    assert.deepEqual(rulesOf(load(source)), ["error limit"]);
  }
  assert.throws(() => load(" ".repeat(4 * 1024 * 1024 + 1)), /limit of 4 MiB/);
});
