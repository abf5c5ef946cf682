import assert from "node:assert/strict";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Redactor } from "@fabro/protocol";
import { LOCAL } from "@fabro/sandbox";
import { codingTools } from "./coding-tools.ts";

const patchOf = (body) => ({ patch: `*** Begin Patch\n${body}\n*** End Patch` });

function setUp(t, workspaceName = "workspace") {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "fabro-test-")));
  t.after(() => rmSync(scratch, { recursive: true }));
  const [root, workspace] = [join(scratch, "checkout"), join(scratch, workspaceName)];
  for (const directory of [root, workspace]) {
    mkdirSync(join(directory, "src"), { recursive: true });
    writeFileSync(join(directory, "src/a"), directory === root ? "user's" : "run's");
  }
  const context = {
    cwd: workspace,
    checkout: { root, workspace, runDirectory: workspace },
    signal: new AbortController().signal,
    redactor: new Redactor({}),
    fileHashes: new Map(),
  };
  const call = (name, args, extra) =>
    codingTools({ sandbox: LOCAL })
      .find((tool) => tool.name === name)
      .run(args, { ...context, ...extra })
      .then(
        ({ output }) => output,
        ({ message }) => `ERROR ${message}`,
      );
  return { root, workspace, call };
}

/** A call of each file tool that touches `file` or `directory`. */
const callsOn = (file, directory) => [
  ["read_file", { file_path: file }, file],
  ["read_many_files", { paths: [file] }, file],
  ["write_file", { file_path: file, content: "x" }, file],
  ["edit_file", { file_path: file, old_string: "s", new_string: "x" }, file],
  ["apply_patch", patchOf(`*** Delete File: ${file}`), file],
  ["grep", { pattern: "s", path: directory }, directory],
  ["glob", { pattern: "*", path: directory }, directory],
  ["list_dir", { path: directory }, directory],
];

test("every file tool refuses the checkout, however it is reached, and names the workspace's path", async (t) => {
  const { root, workspace, call } = setUp(t);
  symlinkSync(root, join(workspace, "link"));
  for (const prefix of [root, "../checkout", "link"])
    for (const [name, args, path] of callsOn(`${prefix}/src/a`, `${prefix}/src`))
      assert.ok((await call(name, args)).endsWith(`Use ${workspace}${path.slice(prefix.length)} instead.`), name);
  assert.match(await call("glob", { pattern: `${root}/src/*` }), /Use .*workspace\/src instead/);
  assert.equal(readFileSync(join(root, "src/a"), "utf8"), "user's");
});

test("what only the checkout has can be read, and nothing there can be made or removed", async (t) => {
  const { root, workspace, call } = setUp(t);
  writeFileSync(join(root, "data"), "rows");
  symlinkSync(join(root, "new"), join(workspace, "dangling"));
  symlinkSync(join(workspace, "src/a"), join(root, "outward"));
  assert.equal(await call("read_file", { file_path: `${root}/data` }), "1\trows");
  for (const [name, args] of [
    ["write_file", { file_path: `${root}/new`, content: "x" }],
    ["write_file", { file_path: "dangling", content: "x" }],
    ["apply_patch", patchOf(`*** Update File: src/a\n*** Move to: ${root}/new`)],
    ["apply_patch", patchOf(`*** Delete File: ${root}/outward`)],
  ])
    assert.match(await call(name, args), /^ERROR Refused: .* Use .*workspace\/(new|outward) instead/);
  symlinkSync(join(root, "data"), join(workspace, "data"));
  assert.equal(await call("read_file", { file_path: "data" }), "1\trows");
  assert.match(await call("write_file", { file_path: "data", content: "x" }), /only a link to it/);
  assert.deepEqual(readdirSync(root).sort(), ["data", "outward", "src"]);
});

test("a write through a link that leaves the repository is refused, and names where it would land", async (t) => {
  const { root, workspace, call } = setUp(t);
  mkdirSync(`${root}-shared`);
  symlinkSync(`${root}-shared`, join(workspace, "shared"));
  assert.match(await call("write_file", { file_path: "shared/a", content: "x" }), /Refused: .*link to .*-shared\/a,/);
  assert.deepEqual(readdirSync(`${root}-shared`), []);
});

test("a workspace inside the checkout, and a sibling with a longer name, are not the checkout", async (t) => {
  const { root, call } = setUp(t, "checkout/.home/workspace");
  for (const file_path of ["new", `${root}-2/new`])
    assert.match(await call("write_file", { file_path, content: "x" }), /^Wrote/);
});

test("every file tool waits for the copies of its paths, until it is interrupted", async (t) => {
  const { workspace, call } = setUp(t);
  for (const [name, args, path] of callsOn("src/a", "src")) {
    const controller = new AbortController();
    const asked = [];
    const copied = (paths) => new Promise(() => asked.push(...paths));
    const result = call(name, args, { copied, signal: controller.signal });
    controller.abort(new Error("stop"));
    assert.deepEqual([await result, asked], ["ERROR stop", [join(workspace, path)]], name);
  }
});

test("a tool sees the finished copy, also through a link", async (t) => {
  const { workspace, call } = setUp(t);
  const target = join(workspace, ".env");
  symlinkSync(".env", join(workspace, "link"));
  const copied = async (paths) => paths.includes(target) && writeFileSync(target, "copied");
  assert.equal(await call("read_file", { file_path: "link" }, { copied }), "1\tcopied");
});

test("of two agents that write one new file at once, the second is refused", async (t) => {
  const { call } = setUp(t);
  const results = await Promise.all(["1", "2"].map((content) => call("write_file", { file_path: "new", content })));
  assert.match(results.sort().join("\n"), /^ERROR .*Read it first\.\nWrote/);
});
