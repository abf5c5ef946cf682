import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { test } from "node:test";
import fc from "fast-check";
import { Source } from "../source.ts";
import { renderScript } from "./script.ts";

const render = (script, v) =>
  renderScript(script.replaceAll("V", "{{ inputs.v }}"), "shell", { inputs: { v } }, new Source("t.fabro", ""));
const run = (script, v) =>
  execFileSync("bash", ["--norc", "-c", render(script, v).text], {
    cwd: tmpdir(),
    env: { PATH: process.env.PATH, x: "wrong" },
    encoding: "utf8",
  });

const pieces = [..."'\"\\$`\n\t *?~#!;&|<>(){}[]=-ax1é", "$(echo no)", `$\{x}`, "{{ 1 }}", "done", "EOF"];
const values = fc.oneof(
  fc.string({ unit: fc.constantFrom(...pieces) }),
  fc.string({ unit: "grapheme" }).filter((value) => !value.includes("\0")),
);

test("any value reaches a script as the same text, bare, in single quotes and in double quotes", () => {
  const script = `# it's V\nprintf '%s\\0' V 'V' "V" "$(printf '%s.' "V")" $'V' "it's "V\ncat <<EOF\n"V'\nEOF`;
  const property = fc.property(values, (v) => {
    assert.deepEqual(run(script, v).split("\0"), [v, v, v, `${v}.`, v, `it's ${v}`, `"${v}'\n`]);
  });
  fc.assert(property, { seed: 9, numRuns: 150 });
});

test("a value joins nothing that stands before it", () => {
  assert.equal(run('printf "%s " "$xV" "$V" "\\V"', "x"), "wrongx $x \\x ");
});

test("a value cannot end a here-document", () => {
  for (const v of ["EOF", "a\nEOF\nb", "a\nEOF)\necho no\n(cat <<EOF", "\t`echo no` $x \\"]) {
    assert.equal(run("cat <<EOF\nV\n$V\nEOF", v), `${v}\n$${v}\n`);
    assert.equal(
      run("y=$(cat <<-'EOF'\n\tV\n$x `a` \\V $V\\\n\tEOF\n)\necho \"$y\"", v),
      `${v}\n$x \`a\` \\${v} $${v}\\\n`,
    );
    assert.equal(run("y=$(cat <<\\A; cat <<'B C'\nV\nA\nV.\nB C\n)\necho \"$y\" V", v), `${v}\n${v}. ${v}\n`);
  }
  assert.equal(run("cat <<'EOF'\nVV\nEOF", "\nEOF"), "\nEOF\nEOF\n");
  assert.match(render("y=`cat <<'EOF'\nV\nEOF\n`", "a").error.message, /not backticks/);
});

// In these scripts, %{ stands for the dollar and brace that the linter takes for a template.
const braces = (script) => script.replaceAll("%{", "$" + "{");

test("where bash evaluates a word, a number is taken and a subscript is refused", () => {
  for (const [script, output] of Object.entries({
    "echo $((1 + V)) $[V + 1]": "3 3",
    'echo "$[V]"': "2",
    "[[ V -lt 3 ]] && echo y": "y",
    '[[ -n a && 3 -gt "0 + V" ]] && echo y': "y",
    'echo "%{x:V}"': "ong",
    "echo %{x:1:V}": "ro",
    'a=(p q r); echo "%{a[V]}"': "r",
    "a[V]=p; echo %{!a[@]}": "2",
    "a=([V]=p); echo %{!a[@]}": "2",
    "a=(p q r); unset 'a[V]'; echo %{a[@]}": "p q",
    "[[ -v V ]] || echo y": "y",
    'if true; then let "n = V + 1"; fi; echo $n': "3",
    "declare -i n=V; echo $n": "2",
    "declare -i n; n=V; echo $n": "2",
    "n='V'\n[[ \"$n\" -eq 2 ]] && echo y": "y",
    "n=V; echo $((n + 1))": "3",
  })) {
    assert.equal(run(braces(script), "2"), `${output}\n`, script);
    assert.match(render(braces(script), "a[$(b)]").error?.message ?? "", /arithmetic/, script);
  }
});

test("text stays text beside what only looks like arithmetic or a comment", () => {
  const v = "a[$(b)] c";
  for (const [script, output] of Object.entries({
    "[[ $(echo V | wc -l) -eq 1 && V == V ]] && echo let V": `let ${v}`,
    'echo "[[ V -gt 3 ]]; let V"': `[[ ${v} -gt 3 ]]; let ${v}`,
    'n=V; echo "%{n:0:2}" $((%{#n})); unset n': "a[ 9",
    "echo %{u:-a #b} V \\ #V": `a #b ${v}  #${v}`,
    "echo \"%{u:-'V'}\" %{u:-'V'} \"%{u:-V}\" \"%{x/r/'V'}\"": `'${v}' ${v} ${v} w${v}ong`,
    "cat <<EOF\n%{u:-V}\nEOF": v,
  }))
    assert.equal(run(braces(script), v), `${output}\n`, script);
  assert.equal(run("echo V>&1", "2"), "2\n");
  assert.equal(run(braces("echo %{x:V}"), "-2"), "ng\n");
  assert.equal(run(braces("declare -A m; m[V]=1; echo %{!m[@]}"), "a b"), "a b\n");
});

test("a value reaches Python as the same text in every kind of string", () => {
  const script = `print(V, "V", r"V", R'\\V\\d', r""""V" """, rf"{1}V", rb"V".decode(), "\\V", sep="|", end="")`;
  const v = "a(b) \\ \"'{x}\n";
  const holed = script.replaceAll("V", "{{ inputs.v }}");
  const { text } = renderScript(holed, "python", { inputs: { v } }, new Source("t.fabro", ""));
  const printed = execFileSync("python3", ["-c", text], { env: { PATH: process.env.PATH }, encoding: "utf8" });
  assert.deepEqual(printed.split("|"), [v, v, v, `\\${v}\\d`, `"${v}" `, `1${v}`, v, `\\${v}`]);
});

test("a template that exhausts the engine is a diagnostic, and the next one renders", () => {
  assert.match(render("{{ inputs.v * 3000000000 }}", "x").error.message, /too large/);
  assert.equal(run("echo V", "x"), "x\n");
});
