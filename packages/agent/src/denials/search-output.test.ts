import assert from "node:assert/strict";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { LINES_LEFT_OUT, searchFilterFor } from "./search-output.ts";

const cwd = realpathSync(mkdtempSync(`${tmpdir()}/fabro-search-`));
after(() => rmSync(cwd, { recursive: true }));
for (const name of ["my-keys.txt", "my"]) writeFileSync(`${cwd}/${name}`, "");
const place = { cwd, denyRules: [{ rule: "Read(my-keys.txt)", file: "settings.json", base: cwd }] };

test("a denied file's matches and context are left out, however the output is cut into pieces", () => {
  const long = "x".repeat(3000);
  const output = `./my:1:a\n./my-keys.txt:2:${long}\n./my-keys.txt-3-b: c\n${long}\nmy:my-keys.txt:\nmy-keys.txt:last`;
  for (const size of [1, 7, 1500, output.length]) {
    const filter = searchFilterFor("find . -type f | xargs grep -n -A1 x", place);
    const shown =
      output
        .match(new RegExp(`.{1,${size}}`, "gs"))
        .map(filter.push)
        .join("") + filter.flush();
    assert.equal(shown, `./my:1:a\n${LINES_LEFT_OUT}\n${long}\nmy:my-keys.txt:\n`);
  }
  assert.equal(searchFilterFor("npm test", place), undefined);
});
