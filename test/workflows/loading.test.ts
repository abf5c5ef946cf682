import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT, scenario, workflow } from "../support/world.ts";

const check = async (world, source, ...args) =>
  JSON.parse((await world.cli(["validate", world.write("check.fabro", source), "--json", ...args])).stdout);
const rulesOf = ({ diagnostics }) => diagnostics.map(({ severity, rule }) => `${severity} ${rule}`);

async function specOf(world, file, ...args) {
  const id = (await world.ok(["create", file, "--dry-run", ...args])).trim();
  const [{ run_spec }] = await world.json(["inspect", id]);
  return { ...run_spec, attrs: Object.fromEntries(run_spec.graph.nodes.map(({ id, attrs }) => [id, attrs])) };
}

scenario("attractor's spellings work", async (world) => {
  const replies = ['{"outcome": "retry"}', '{"outcome": "fail"}', '{"outcome": "needs_docs"}'];
  world.model.respond = (request) => request.say(replies.shift());
  const run = await world.finish(
    `goal="Ship"; default_max_retry=1; a [type=codergen, prompt="Do $goal", llm_model=haiku, llm_provider=anthropic, retry_policy=linear]
     b [prompt=B]; t [type=tool, tool_command="echo $goal."]; g [type="wait.human"]
     start -> a; a -> exit [condition="outcome=success"]; a -> b [condition="outcome=fail"]; b -> t [condition="outcome=needs_docs"]; b -> exit; t -> g -> exit`,
    ["--auto-approve"],
  );
  assert.deepEqual([run.path(), run.outputs()], [["a@1", "a@1", "b@1", "t@1", "g@1"], [".\n"]]);
  assert.deepEqual(
    [world.model.requests[0].body.model, /Do Ship/.test(world.model.requests[0].prompt)],
    ["claude-haiku-5-5", true],
  );
});

scenario("templates are rendered once, and an undefined name warns in validate and refuses a run", async (world) => {
  world.write("parts/task.md", '{% include "tone.md" %} {{ inputs.n + 1 }} {{ inputs.who }}: {{ goal }}');
  world.write("parts/tone.md", "Be {{ vars.tone|default('brief') }}.");
  const source = workflow(
    'a [prompt="@parts/task.md", max_retries="{{ inputs.n }}", label="{{ inputs.who|upper }}"]; start -> a -> exit',
  );
  const { attrs } = await specOf(
    world,
    world.write("t.fabro", source),
    "-I",
    "n=2",
    "-I",
    "who={{ 7*7 }} $goal",
    "--goal",
    "keep {{ this }}",
  );
  assert.deepEqual([attrs.a.prompt, attrs.a.max_retries], ["Be brief. 3 {{ 7*7 }} $goal: keep {{ this }}", 2]);

  const result = await check(world, source, "-I", "n=2");
  assert.deepEqual([result.valid, ...new Set(rulesOf(result))], [true, "warning template_undefined_variable"]);
  const { code, stderr } = await world.cli(["run", "t.fabro", "-I", "n=2"]);
  assert.equal(code, 1);
  assert.match(stderr, /error: Not defined: inputs.who/);
});

scenario("in a script a value stays text, and other braces are left alone", async (world) => {
  const value = `it's "$(touch pwned)" \`touch pwned\` \\ ; *`;
  const script = `a=xy; printf '%s|' {{ inputs.v }} '{{ inputs.v|default('y') }}' \\"{{ goal }}\\" $\{#a} '{{.Id}}'; {{ inputs.raw|safe }}`;
  const run = await world.finish(`s [script="${script}"]; start -> s -> exit`, [
    "-I",
    `v=${value}`,
    "-I",
    "raw=echo raw",
    "--goal",
    value,
  ]);
  assert.deepEqual([run.outputs(), world.exists("pwned")], [[`${value}|${value}|${value}|2|{{.Id}}|raw\n`], false]);
});

scenario("settings are layered, in both schemas, and a workflow is found by name", async (world) => {
  world.write(
    "../home/settings.toml",
    '[run.model]\nname = "opus"\n[run.sandbox.env]\nA = "user"\nB = "user"\n[run.inputs]\nlost = 1',
  );
  world.write(
    ".fabro/project.toml",
    '[run.environment]\nid = "dev"\n[environments.dev]\nprovider = "local"\n[run.environment.env]\nB = "{{ env.MINE }}"\n[[run.hooks]]\nevent = "run_start"\nscript = "true"',
  );
  world.write(
    ".fabro/workflows/ship/workflow.toml",
    'version = 1\ngraph = "g.dot"\ngoal = "Old goal"\n[vars]\nwho = "Ann"\n[run.modle]\nname = "x"\n[[run.prepare.steps]]\ncommand = ["touch", "a b"]',
  );
  world.write(
    ".fabro/workflows/ship/g.dot",
    workflow('goal="Own"; s [script="echo $A $B {{ inputs.who }} {{ goal }}; ls a*"]; start -> s -> exit'),
  );
  for (const argument of ["ship", ".fabro/workflows/ship/g.dot"]) {
    const run = await world.startFile(argument, [], { env: { MINE: "mine" } });
    await run.succeeded();
    assert.deepEqual(run.outputs(), ["user mine Ann Old goal\na b\n"]);
    assert.deepEqual(
      [run.journal()[0].properties.settings.model, run.journal()[0].properties.settings.inputs],
      ["opus", { who: "Ann" }],
    );
  }
  const { diagnostics } = await world.json(["validate", "ship"]);
  assert.deepEqual(
    diagnostics.map(({ rule, line }) => `${rule}:${line}`),
    ["renamed_setting:1", "renamed_setting:2", "renamed_setting:3", "renamed_setting:4", "unknown_setting:6"],
  );
  assert.match(diagnostics.at(-1).fix, /run\.model/);
  assert.match((await world.cli(["run", "shp"])).stderr, /Did you mean ship/);
});

scenario("a sandbox that we lack validates, and runs only if it is overridden", async (world) => {
  world.write("workflow.fabro", workflow("start -> exit"));
  for (const toml of ['[run.sandbox]\nprovider = "desktop"', '[environments.default]\nprovider = "daytona"']) {
    world.write("workflow.toml", toml);
    await world.ok(["validate", "workflow.toml"]);
    assert.match((await world.cli(["run", "workflow.fabro"])).stderr, /sandbox "d\w+".*--sandbox local/);
    assert.equal(JSON.parse((await world.cli(["preflight", "workflow.toml", "--json"])).stdout).ok, false);
  }
  assert.equal((await world.json(["preflight", "workflow.toml", "--sandbox", "local"])).ok, true);
  await world.ok(["run", "workflow.toml", "--sandbox", "local"]);
});

scenario("the examples are valid without a warning, draw, and go through a dry run", async (world) => {
  const directory = join(ROOT, "fixtures", "workflows");
  for (const file of readdirSync(directory).map((name) => join(directory, name))) {
    assert.deepEqual((await world.json(["validate", file])).diagnostics, []);
    await world.ok(["run", file, "--dry-run"]);
  }
  const svg = await world.ok([
    "graph",
    world.write("g.fabro", workflow('a [label="<b>&lt;", URL="javascript:x"]; start -> a -> exit')),
  ]);
  assert.match(svg, /<svg.*&lt;b&gt;&amp;lt;/s);
  assert.doesNotMatch(svg, /javascript/);
  const [{ run_id }] = await world.json(["ps", "-a"]);
  assert.match((await world.api("GET", `/api/v1/runs/${run_id}/graph`)).body, /<svg/);
});

scenario("a misspelt key that would leave a run less isolated is an error", async (world) => {
  world.write("workflow.fabro", workflow("start -> exit"));
  const meant = {
    'provder = "docker"': "run.sandbox.provider",
    'docker.network = "none"': "run.sandbox.docker.network_mode",
  };
  for (const [line, key] of Object.entries(meant)) {
    world.write("workflow.toml", `[run.sandbox]\n${line}`);
    const { code, stderr } = await world.cli(["run", "workflow.toml"]);
    assert.deepEqual([code, stderr.includes(`Did you mean ${key}?`)], [1, true], stderr);
  }
});
