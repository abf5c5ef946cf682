import assert from "node:assert/strict";
import { existsSync, readdirSync, readlinkSync, realpathSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { cpArguments } from "../../packages/git/src/copies/copy-tree.ts";
import { freeCopies } from "../../packages/git/src/copies/free.ts";
import { copiedPaths } from "../../packages/git/src/copies/manifest.ts";
import { adoptCopies } from "../../packages/git/src/copies/plan.ts";
import { relocateEnvironment } from "../../packages/git/src/copies/variables.ts";
import { CopyFixture, writeFiles } from "../support/copies.ts";
import { eventually, processesWithHome } from "../support/processes.ts";

const PROJECT = {
  ".gitignore": ".env*\nnode_modules\ndist\n*.log\n",
  ".env": "KEY=dummy\n",
  "package.json": '{"name":"app","dependencies":{"left":"1.0.0"}}',
  "packages/lib/index.js": "tracked\n",
  "node_modules/left/package.json": '{"name":"left","version":"1.0.0"}',
  "node_modules/left/index.js": "left\n",
  "dist/out.js": "built\n",
};

/** Too many files to be copied without `cp`. */
const WIDE = Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`node_modules/.pnpm/-p ${n}/i.js`, `${n}`]));

/** Variables under which `script` runs in place of `cp`. */
function withCp(fixture, script) {
  writeFiles(fixture.checkout, WIDE);
  writeFiles(fixture.root, { "bin/cp": `#!/bin/sh\n${script}\n` });
  return { ...fixture.env, PATH: `${fixture.root}/bin:${fixture.env.PATH}` };
}
const CP_FROM_PATH = { skip: process.platform === "darwin" && "macOS always uses its own cp" };

test(".env files and node_modules are copied at any depth, and the rest is named", async (t) => {
  const fixture = new CopyFixture(t, { ...PROJECT, "packages/lib/.env.local": "A=1\n", "debug.log": "x" });
  const copied = [".env", "node_modules", "packages/lib/.env.local"];
  assert.deepEqual(fixture.plan(), { copied, leftBehind: ["debug.log", "dist"] });
  assert.deepEqual(copiedPaths(fixture.place.records), copied);
  assert.ok(!existsSync(join(fixture.target, ".env")), "planning copies nothing");
  await fixture.start().ready();
  assert.deepEqual([".env", "node_modules/left/index.js"].map(fixture.read, fixture), ["KEY=dummy\n", "left\n"]);
  assert.deepEqual(await fixture.changes(), {});
});

test("patterns replace the default, and may name a path inside an ignored directory", async (t) => {
  const files = { ...PROJECT, "dist/other.js": "x", "a.log": "x" };
  const fixture = new CopyFixture(t, files);
  assert.deepEqual((await fixture.copy({ patterns: ["dist/out.js", "*.log"] })).copied, ["a.log", "dist/out.js"]);
  assert.deepEqual(readdirSync(join(fixture.target, "dist")), ["out.js"]);
  assert.deepEqual((await new CopyFixture(t, files).copy({ patterns: [] })).copied, []);
});

test("a wide tree arrives whole, without its FIFOs, and shares no inode with the user's", async (t) => {
  const fixture = new CopyFixture(t, { ...PROJECT, ...WIDE });
  fixture.inCheckout("ln node_modules/left/index.js ../store; mkfifo node_modules/left/pipe; chmod 600 .env");
  await fixture.copy();
  const [ours, theirs] = [fixture.target, fixture.checkout].map((top) => fixture.snapshot(join(top, "node_modules")));
  assert.equal(ours, theirs);
  assert.equal(fixture.inWorkspace("find node_modules .env -type p -o -type f -links +1"), "");
  assert.equal(statSync(join(fixture.target, ".env")).mode & 0o777, 0o600);
});

test("links into the checkout lead into the workspace, and links out of it still arrive", async (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  writeFiles(fixture.root, { "shared/a": "x", "project-2/a": "x", alias: { link: "project" } });
  const lib = join(fixture.target, "packages/lib");
  const links = [
    ["absolute", join(fixture.checkout, "packages/lib"), lib],
    ["aliased", join(fixture.root, "alias/packages/lib"), lib],
    ["relative", "../packages/lib", lib],
    ["out-and-back", "../../project/packages/lib", lib],
    ["outward", "../../shared", join(fixture.root, "shared")],
    ["neighbour", `${fixture.checkout}-2`, `${fixture.checkout}-2`],
  ];
  for (const [name, link] of links) writeFiles(fixture.checkout, { [`node_modules/${name}`]: { link } });
  await fixture.copy();
  for (const [name, , end] of links) assert.equal(realpathSync(join(fixture.target, "node_modules", name)), end, name);
  assert.equal(readlinkSync(join(fixture.target, "node_modules/relative")), "../packages/lib");
  assert.deepEqual(await fixture.changes(), {});
});

test("a .env or a node_modules that is a link out of the checkout is copied, so the run cannot write to it", async (t) => {
  const fixture = new CopyFixture(t, { ".gitignore": "node_modules\n.env\n" });
  writeFiles(fixture.root, {
    "shared/env": "A=1\n",
    "shared/packages/a.js": "a\n",
    "shared/packages/env": { link: "../env" },
  });
  writeFiles(fixture.checkout, { ".env": { link: "../shared/env" }, node_modules: { link: "../shared/packages" } });
  const before = fixture.snapshot(join(fixture.root, "shared"));
  await fixture.copy();
  assert.deepEqual([await fixture.changes(), fixture.read("node_modules/env")], [{}, "A=1\n"]);
  assert.equal(
    fixture.inWorkspace("echo B=2 >> .env; echo b >> node_modules/a.js; cat .env node_modules/a.js"),
    "A=1\nB=2\na\nb",
  );
  assert.equal(fixture.snapshot(join(fixture.root, "shared")), before);
  assert.deepEqual(await fixture.changes(), { ".env": true, "node_modules/a.js": true });
});

test("paths in a copied .env lead into the workspace, which gets the ignored data that they name", async (t) => {
  const fixture = new CopyFixture(t, {
    ".gitignore": ".env\ndata\nhuge\n",
    "src/a": "",
    "dev.db": "",
    "data/rows": "rows",
  });
  fixture.inCheckout("truncate -s 1G huge");
  const dotenv = (top) =>
    `export PYTHONPATH="${top}/src:/opt"\r\nDB=sqlite:///${top}/dev.db?mode=rwc # ours\nDATA=${top}/data\nHUGE=${top}/huge\nURL=https://a.test/src\n`;
  writeFiles(fixture.checkout, { ".env": dotenv(fixture.checkout) });
  assert.deepEqual((await fixture.copy()).leftBehind, ["huge"]);
  assert.deepEqual(
    [fixture.read(".env"), fixture.read("data/rows"), await fixture.changes()],
    [dotenv(fixture.target), "rows", {}],
  );

  fixture.inWorkspace("echo NEW=1 >> .env");
  writeFiles(fixture.checkout, { ".env": fixture.read(".env") });
  assert.deepEqual(await fixture.changes(), { ".env": true }, "a copy that leads into the workspace is not safe yet");
  writeFiles(fixture.checkout, { ".env": `${dotenv(fixture.checkout)}NEW=1\n` });
  assert.deepEqual(await fixture.changes(), {});
});

test("a node_modules that is a link to an ignored directory brings that directory", async (t) => {
  const fixture = new CopyFixture(t, { ".gitignore": "node_modules\ndeps\n", "deps/a.js": "a" });
  writeFiles(fixture.checkout, { node_modules: { link: join(fixture.checkout, "deps") } });
  fixture.plan();
  const copies = fixture.start();
  await copies.ready([join(fixture.target, "node_modules/a.js")]);
  assert.equal(realpathSync(join(fixture.target, "node_modules/a.js")), join(fixture.target, "deps/a.js"));
  await copies.ready();
});

test("a pnpm shim looks for modules in the workspace", async (t) => {
  const fixture = new CopyFixture(t, PROJECT, { workspace: "the $run's/work" });
  const nodePath = (top) => `${top}/node_modules/.pnpm/a/node_modules:${top}/node_modules/.pnpm/node_modules`;
  const shim = `#!/bin/sh\nexport NODE_PATH="${nodePath(fixture.checkout)}"\necho "$NODE_PATH"\n`;
  writeFiles(fixture.checkout, { "node_modules/.bin/tool": shim });
  await fixture.copy();
  assert.equal(fixture.inWorkspace("node_modules/.bin/tool"), nodePath(fixture.target));
});

test("variables that lead into the checkout lead into the workspace", (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  fixture.plan();
  const moved = (top) => ({
    PATH: `${top}/node_modules/.bin:/usr/bin::bin:${fixture.checkout}-2/bin`,
    PYTHONPATH: `${top}/missing`,
    CONFIG: `${top}/package.json`,
    NOT_COPIED: `${top}/dist`,
  });
  const { checkout, target } = fixture;
  const kept = { HOME: checkout, FABRO_HOME: checkout, URL: "https://a.invalid/b" };
  assert.deepEqual(relocateEnvironment(fixture.place, { ...moved(checkout), ...kept }), { ...moved(target), ...kept });
});

test("a workspace inside the checkout is neither copied into itself nor moved twice", async (t) => {
  const files = { ...PROJECT, ".gitignore": ".fabro\nnode_modules\n", ".fabro/x": "x" };
  const fixture = new CopyFixture(t, files, { workspace: "project/.fabro/work" });
  assert.deepEqual((await fixture.copy({ patterns: [".fabro", "node_modules"] })).copied, ["node_modules"]);
  const once = relocateEnvironment(fixture.place, { NODE_PATH: join(fixture.checkout, "node_modules") });
  assert.deepEqual(relocateEnvironment(fixture.place, once), { NODE_PATH: join(fixture.target, "node_modules") });
});

test(
  "other paths are ready during a copy, an abort leaves no half, and a restart finishes",
  CP_FROM_PATH,
  async (t) => {
    const fixture = new CopyFixture(t, PROJECT);
    const stop = new AbortController();
    t.after(() => stop.abort());
    fixture.plan();
    // Only shell built-ins, so that it is one process as `cp` is. A child would outlive the kill.
    const stallHalfWay = 'for to; do :; done; echo half > "$to/index.js"; : > "$HOME/copied"; exec sleep 600';
    const copies = fixture.start({ env: withCp(fixture, stallHalfWay), signal: stop.signal });
    await copies.ready([join(fixture.target, ".env"), join(fixture.target, "package.json")]);
    assert.equal(fixture.read(".env"), "KEY=dummy\n");
    const waiting = copies.ready([join(fixture.target, "node_modules/left/index.js")]);
    await eventually(() => existsSync(join(fixture.env.HOME, "copied")));
    stop.abort(new Error("stopped"));
    await assert.rejects(waiting, /stopped/);
    assert.deepEqual(processesWithHome(fixture.env.HOME), []);
    assert.ok(!existsSync(join(fixture.target, "node_modules")));
    assert.deepEqual(await fixture.changes(), {});

    await fixture.start().ready();
    assert.equal(fixture.read("node_modules/left/index.js"), "left\n");
    assert.equal(fixture.shell(fixture.place.records, "find . -name index.js"), "");
  },
);

test("a copy that fails says why, and gives its space back", CP_FROM_PATH, async (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  const env = withCp(fixture, `/bin/cp "$@"; echo 'cp: No space left on device' >&2; exit 1`);
  await assert.rejects(fixture.copy({ env }), /Could not copy .*node_modules into the workspace: cp: No space left/);
  assert.ok(!existsSync(join(fixture.target, "node_modules")));
  assert.equal(fixture.shell(fixture.place.records, "find . -name index.js"), "");
});

test("a restart keeps the run's edits and deletions", async (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  await fixture.copy();
  fixture.inWorkspace("echo KEY=new > .env; rm -r node_modules");
  await fixture.start().ready();
  assert.equal(fixture.read(".env"), "KEY=new\n");
  assert.deepEqual(await fixture.changes(), { ".env": true, node_modules: false });
});

const PACKAGE = { "right/package.json": '{"name":"right","version":"1.0.0"}', "right/index.js": "right\n" };
const INSTALL = 'npm install --install-links --no-audit "$HOME/right"';
const edit = (path) => `echo edited >> ${path}`;
for (const [name, command, expected] of [
  ["a cache", "mkdir node_modules/.cache; echo x > node_modules/.cache/a", {}],
  ["a touch", "touch .env node_modules/left/index.js", {}],
  ["a new .env file", edit(".env.test"), { ".env.test": true }],
  ["a deleted file", "rm node_modules/left/index.js", { node_modules: false }],
  [
    "an edit that keeps the size and time",
    "cd node_modules/left; echo LEFT > new; touch -r index.js new; mv new index.js",
    { "node_modules/left/index.js": true },
  ],
  ["an install", INSTALL, { node_modules: false }],
  [
    "an edit and a new file before an install",
    `${edit("node_modules/left/index.js")}; ${edit("node_modules/left/new.js")}; ${INSTALL}`,
    { node_modules: false, "node_modules/left/index.js": true, "node_modules/left/new.js": true },
  ],
  [
    "an edit to a package just installed",
    `${INSTALL}; ${edit("node_modules/right/index.js")}`,
    { node_modules: false, "node_modules/right/index.js": true },
  ],
  [
    "generated code after an install",
    `${INSTALL}; mkdir node_modules/.prisma; ${edit("node_modules/.prisma/client.js")}`,
    { node_modules: false },
  ],
]) {
  test(`changes to copies: ${name}`, async (t) => {
    const fixture = new CopyFixture(t, PROJECT);
    writeFiles(fixture.env.HOME, PACKAGE);
    await fixture.copy();
    fixture.inWorkspace(command);
    assert.deepEqual(await fixture.changes(), expected);
  });
}

test("an edit in a node_modules that the run installed is work", async (t) => {
  const fixture = new CopyFixture(t, { ".gitignore": "node_modules\n", "package.json": "{}" });
  writeFiles(fixture.env.HOME, PACKAGE);
  await fixture.copy();
  fixture.inWorkspace(INSTALL);
  assert.deepEqual(await fixture.changes(), { node_modules: false });
  fixture.inWorkspace(edit("node_modules/right/index.js"));
  assert.deepEqual(await fixture.changes(), { node_modules: false, "node_modules/right/index.js": true });
});

test("what the user does to the originals is no change of the run's", async (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  await fixture.copy();
  fixture.inCheckout(`${edit(".env")}; rm -r node_modules/left`);
  assert.deepEqual(await fixture.changes(), {});
});

test("only unchanged copies are freed, and a start makes them again", async (t) => {
  const fixture = new CopyFixture(t, { ...PROJECT, ".env.old": "OLD=1\n" });
  await fixture.copy();
  fixture.inWorkspace(edit(".env"));
  rmSync(join(fixture.checkout, ".env.old"));
  await freeCopies(fixture.place);
  assert.deepEqual(fixture.ignoredIn(fixture.target), [".env", ".env.old"]);
  assert.equal(fixture.shell(fixture.place.records, "find . -name index.js"), "");
  assert.deepEqual(await fixture.changes(), { ".env": true });
  await fixture.start().ready();
  assert.equal(fixture.read("node_modules/left/index.js"), "left\n");
  assert.deepEqual(await fixture.changes(), { ".env": true });
});

test("the copies of an earlier release are relocated, and their edits are kept", async (t) => {
  const fixture = new CopyFixture(t, PROJECT);
  writeFiles(fixture.checkout, { "node_modules/lib": { link: join(fixture.checkout, "packages/lib") } });
  fixture.checkOut();
  fixture.inCheckout(`cp -a .env node_modules ${fixture.target}`);
  fixture.inWorkspace(edit(".env"));
  adoptCopies(fixture.place, [".env", "node_modules"], new Date(0));
  await fixture.start().ready();
  assert.equal(readlinkSync(join(fixture.target, "node_modules/lib")), join(fixture.target, "packages/lib"));
  assert.deepEqual(await fixture.changes(), { ".env": true });
  await freeCopies(fixture.place);
  assert.deepEqual(fixture.ignoredIn(fixture.target), [".env"]);
});

test("a parallel branch copies from its parent, but not through a link that the parent made", async (t) => {
  const fixture = new CopyFixture(t, { ...PROJECT, "packages/lib/.env": "A=1\n" });
  await fixture.copy();
  writeFiles(fixture.root, { "elsewhere/.env": "B=2\n" });
  fixture.inWorkspace(`${edit(".env")}; rm -r packages/lib; ln -s ${fixture.root}/elsewhere packages/lib`);
  const place = fixture.placeAt("runs/1/branch", fixture.target);
  await fixture.copy({ place, parentRecords: fixture.place.records });
  assert.equal(fixture.inWorkspace("cat .env", place), "KEY=dummy\nedited");
  assert.deepEqual(fixture.ignoredIn(place.target), [".env", "node_modules"]);
});

test("cp is asked to clone files, in each system's own way", () => {
  assert.deepEqual(
    ["darwin", "linux", "freebsd"].map((platform) => cpArguments(platform).join(" ")),
    ["-a -c", "-dR --preserve=timestamps --reflink=auto", "-a"],
  );
});
