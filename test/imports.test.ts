import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { ROOT } from "./support/world.ts";

/** What each package may import besides `protocol`. */
const ALLOWED = {
  protocol: [],
  workflow: [],
  agent: [],
  git: [],
  engine: ["workflow", "agent", "git"],
  worker: ["engine", "agent"],
  supervisor: ["git"],
  client: [],
  web: ["client"],
  cli: ["client", "workflow", "git"],
};
const ONLY_IN = { "cli/main.ts": ["supervisor", "worker"] };

test("every package is in the table", () => {
  assert.deepEqual(readdirSync(join(ROOT, "packages")).sort(), Object.keys(ALLOWED).sort());
});

for (const [name, allowed] of Object.entries(ALLOWED)) {
  test(`${name} imports only what it may, and declares it`, () => {
    const source = join(ROOT, "packages", name, "src");
    const { dependencies } = JSON.parse(readFileSync(join(source, "..", "package.json"), "utf8"));
    const declared = { ...dependencies, ...JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).dependencies };
    const files = readdirSync(source, { recursive: true }).filter((file) => /(?<!\.test)\.tsx?$/.test(file));
    assert.ok(files.length > 0);
    for (const file of files) {
      const text = readFileSync(join(source, file), "utf8");
      for (const [, specifier] of text.matchAll(/(?:^(?:import|export|\}) .*from |import\()"([^"]+)"/gm)) {
        const where = `${name}/${file} imports ${specifier}`;
        const [, library, ours] = /^(@fabro\/([^/]+)|@[^/]+\/[^/]+|[^/]+)/.exec(specifier);
        if (specifier.startsWith(".")) {
          assert.ok(
            resolve(source, dirname(file), specifier).startsWith(source) || specifier.endsWith("package.json"),
            where,
          );
        } else if (specifier.startsWith("node:")) {
          assert.ok(
            !["protocol", "client", "web"].includes(name) || file.startsWith("node/"),
            `${where}, which a browser lacks`,
          );
        } else {
          assert.ok(library in declared, `${where}, which it does not declare`);
          assert.ok(!ours || ["protocol", ...allowed, ...(ONLY_IN[`${name}/${file}`] ?? [])].includes(ours), where);
        }
      }
    }
  });
}
