// The table of packages in docs/architecture.md, enforced.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const PACKAGES = fileURLToPath(new URL("../../packages", import.meta.url));

/** What each package may import besides `protocol`. */
const ALLOWED = {
  protocol: [],
  system: [],
  format: [],
  client: [],
  models: ["system"],
  sandbox: ["system"],
  workflow: ["models", "system"],
  git: ["sandbox", "system"],
  agent: ["models", "sandbox", "system"],
  engine: ["workflow", "agent", "git", "models", "sandbox", "system"],
  worker: ["engine", "agent", "models", "sandbox", "system"],
  supervisor: ["sandbox", "git", "models", "format", "system"],
  integrations: ["client", "format", "system"],
  cli: ["client", "integrations", "workflow", "git", "models", "sandbox", "format", "system"],
  web: ["client", "format"],
};
const ONLY_IN = { "cli/main.ts": ["supervisor", "worker"] };
const IN_BROWSER = ["protocol", "format", "client", "web"];
const MAX_ENTRY_POINTS = 4;

const manifestOf = (name) => JSON.parse(readFileSync(join(PACKAGES, name, "package.json"), "utf8"));

function importsOf(name) {
  const source = join(PACKAGES, name, "src");
  const files = readdirSync(source, { recursive: true }).filter((file) => /(?<!\.test)\.tsx?$/.test(file));
  return files.flatMap((file) => {
    const found = readFileSync(join(source, file), "utf8").matchAll(
      /(?:^(?:import|export|\}) .*from |import\()"([^"]+)"/gm,
    );
    return Array.from(found, ([, specifier]) => ({ file, specifier, path: resolve(source, dirname(file), specifier) }));
  });
}

test("every package is in the table", () => {
  assert.deepEqual(readdirSync(PACKAGES).sort(), Object.keys(ALLOWED).sort());
});

for (const [name, allowed] of Object.entries(ALLOWED)) {
  test(`${name} imports only the entry points that it may, and declares exactly what it imports`, () => {
    const libraries = new Set();
    for (const { file, specifier, path } of importsOf(name)) {
      const where = `${name}/${file} imports ${specifier}`;
      const [, library, ours, inside] = /^(@fabro\/([^/]+)|@[^/]+\/[^/]+|[^/]+)(.*)/.exec(specifier);
      if (specifier.startsWith(".")) {
        assert.ok(path.startsWith(join(PACKAGES, name, "src")) || specifier.endsWith("package.json"), where);
      } else if (specifier.startsWith("node:")) {
        assert.ok(!IN_BROWSER.includes(name) || file.startsWith("node/"), `${where}, which a browser lacks`);
      } else {
        libraries.add(library);
        if (!ours) continue;
        assert.ok(["protocol", ...allowed, ...(ONLY_IN[`${name}/${file}`] ?? [])].includes(ours), where);
        assert.ok(`.${inside}` in manifestOf(ours).exports, `${where}, which is no entry point`);
      }
    }
    assert.deepEqual(Object.keys(manifestOf(name).dependencies).sort(), [...libraries].sort());
  });

  test(`${name} has a few entry points, and each says what it is for`, () => {
    const entryPoints = Object.values(manifestOf(name).exports ?? { ".": `./src/main.ts${name === "web" ? "x" : ""}` });
    assert.ok(entryPoints.length <= MAX_ENTRY_POINTS);
    for (const path of entryPoints) assert.match(readFileSync(join(PACKAGES, name, path), "utf8"), /^\/\/ \S/, path);
  });
}

test("in the supervisor, only the job thread walks a workspace, since that would hold up every steer", () => {
  const source = join(PACKAGES, "supervisor", "src");
  const files = readdirSync(source, { recursive: true }).filter((file) => file.endsWith(".ts"));
  for (const name of [
    "checkWorkIsSaved",
    "freeUnchangedCopies",
    "ignoredFilesOf",
    "filesIn",
    "recordOf",
    "envFilesBelow",
  ]) {
    const importsIt = new RegExp(`import \\{[^}]*\\b${name}\\b`);
    const importers = files.filter((file) => importsIt.test(readFileSync(join(source, file), "utf8")));
    assert.deepEqual([...new Set(importers.map(dirname))], ["jobs"], name);
  }
});
