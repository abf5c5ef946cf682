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

test("where no quoting can help, a dangerous value is refused", () => {
  assert.equal(run("cat <<'EOF'\nV\nEOF\necho $((1 + V))", "2"), "2\n3\n");
  assert.match(render("cat <<'EOF'\nV\nEOF", "a\nEOF\nb").error.message, /would end its here-document/);
  assert.match(render("echo $((V))", "a[$(b)]").error.message, /whole number/);
});
