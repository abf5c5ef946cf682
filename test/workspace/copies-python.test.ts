import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freeCopies } from "../../packages/git/src/copies/free.ts";
import { interpreterDirectories } from "../../packages/git/src/copies/manifest.ts";
import { adoptCopies } from "../../packages/git/src/copies/plan.ts";
import { CopyFixture, NEEDS_PYTHON as PYTHON, writeFiles } from "../support/copies.ts";
import { needs } from "../support/terminal.ts";

const UV = { skip: PYTHON.skip || needs("uv").skip };

// There is no network, so builds use the system's setuptools.
const VENV = "python3 -m venv --system-site-packages --without-pip";
const UV_VENV = "uv venv -q --system-site-packages";
const PIP_INSTALL = "python -m pip install -q --no-build-isolation";
const UV_INSTALL = "uv pip install -q --no-build-isolation";
const IMPORT = "-c 'import app; app.main()'";

/** Setuptools installs the `src` layout by a .pth file, the flat one by an import hook, and `legacy` by an egg-link. */
function project(layout, name = "app") {
  const top = layout === "flat" ? "" : "src/";
  const packages = `packages=["${name}"], ${top ? 'package_dir={"": "src"},' : ""}`;
  const scripts = `entry_points={"console_scripts": ["where-${name}=${name}:main"]}`;
  return {
    ".gitignore": "__pycache__\n*.egg-info\n_version.py\n/venv\nbuild\n",
    "setup.py": `from setuptools import setup\nsetup(name="${name}", version="1", ${packages} ${scripts})\n`,
    [`${top}${name}/__init__.py`]: "import sys\nfrom . import _version\ndef main(): print(sys.prefix, __file__)\n",
    [`${top}${name}/_version.py`]: "# Generated\n",
    ...(layout !== "legacy" && {
      "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
    }),
  };
}

function activate(fixture, venv) {
  Object.assign(fixture.env, { VIRTUAL_ENV: venv, PATH: `${venv}/bin:${fixture.env.PATH}` });
}

/** What `main` prints when both the environment and the code are the workspace's. */
const ownOutput = (target, venv, layout = "src") =>
  `${venv} ${join(target, layout === "flat" ? "" : "src", "app/__init__.py")}`;

const AWKWARD = { checkout: "my project", workspace: "it's a run/work" };
for (const { tool, layout, isActive, names } of [
  { tool: "venv", layout: "src", isActive: true },
  { tool: "venv", layout: "flat", isActive: false },
  { tool: "venv", layout: "legacy", isActive: true },
  { tool: "venv", layout: "src", isActive: false, names: { workspace: `${"long".repeat(40)}/work` } },
  { tool: "venv", layout: "flat", isActive: true, names: AWKWARD },
  { tool: "uv", layout: "src", isActive: false },
  { tool: "uv", layout: "flat", isActive: true },
  { tool: "uv", layout: "src", isActive: false, names: AWKWARD },
]) {
  const title = `${tool}, ${layout} layout, ${isActive ? "active" : "not active"}${names ? ", awkward paths" : ""}`;
  test(`the workspace runs and installs only its own code: ${title}`, tool === "uv" ? UV : PYTHON, async (t) => {
    const fixture = new CopyFixture(t, project(layout), names);
    // Only its own .gitignore hides a .venv here.
    const [venv, create, install] = tool === "uv" ? [".venv", UV_VENV, UV_INSTALL] : ["venv", VENV, PIP_INSTALL];
    fixture.inCheckout(`${create} ${venv}; . ${venv}/bin/activate; ${install} -e .; where-app`);
    if (isActive) activate(fixture, join(fixture.checkout, venv));
    const before = fixture.snapshot();
    assert.ok((await fixture.copy()).copied.includes(venv));

    const expected = ownOutput(fixture.target, join(fixture.target, venv), layout);
    const enter = isActive ? "" : `. ${venv}/bin/activate;`;
    assert.equal(fixture.inWorkspace(`${venv}/bin/where-app`), expected);
    assert.equal(fixture.inWorkspace(`${enter} cd /; python ${IMPORT}`), expected);
    assert.equal(fixture.inWorkspace(`grep -rlIF "${fixture.checkout}" ${venv} --exclude=*.bat || true`), "");
    assert.deepEqual(await fixture.changes(), {});

    assert.equal(fixture.inWorkspace(`${enter} ${install} --force-reinstall -e .; where-app`), expected);
    assert.equal(fixture.snapshot(), before);
    assert.ok(!Object.values(await fixture.changes()).includes(true), JSON.stringify(await fixture.changes()));
  });
}

test("a venv's own pip changes only the copy, and edits beside its work are found", PYTHON, async (t) => {
  const fixture = new CopyFixture(t, project("src"));
  writeFiles(fixture.env.HOME, project("src", "extra"));
  fixture.inCheckout("python3 -m venv --system-site-packages venv");
  const site = fixture.inCheckout("echo venv/lib/*/site-packages");
  writeFiles(fixture.checkout, { [`${site}/single.py`]: "x = 1\n" });
  const before = fixture.snapshot();
  await fixture.copy();
  assert.deepEqual(interpreterDirectories(fixture.place.records), ["/usr"]);
  fixture.inWorkspace(`echo '# edited' >> ${site}/single.py; venv/bin/pip install -q --no-build-isolation "$HOME"`);
  assert.deepEqual(await fixture.changes(), { venv: false, [`${site}/single.py`]: true });
  fixture.inWorkspace(`echo '# edited' >> ${site}/extra/__init__.py`);
  assert.equal((await fixture.changes())[`${site}/extra/__init__.py`], true);
  assert.equal(fixture.snapshot(), before);
});

test("the active environment is copied whatever the patterns say", PYTHON, async (t) => {
  const fixture = new CopyFixture(t, project("src"));
  fixture.inCheckout(`${VENV} venv`);
  activate(fixture, join(fixture.checkout, "venv"));
  assert.deepEqual((await fixture.copy({ patterns: [] })).copied, ["venv"]);
});

test("an active venv outside the checkout is copied beside the workspace, and for a branch", PYTHON, async (t) => {
  const fixture = new CopyFixture(t, project("src"));
  const venv = join(fixture.env.HOME, "envs/app");
  activate(fixture, venv);
  fixture.inCheckout(`${VENV} ${venv}; ${PIP_INSTALL} -e .`);
  const before = fixture.snapshot(venv);
  await fixture.copy();
  const expected = ({ target, outside }) => ownOutput(target, join(outside, "0-app"));
  assert.equal(fixture.inWorkspace("where-app"), expected(fixture.place));

  await freeCopies(fixture.place);
  assert.ok(!existsSync(join(fixture.place.outside, "0-app")));
  await fixture.start().ready();
  assert.equal(fixture.inWorkspace(`${PIP_INSTALL} -e .; where-app`), expected(fixture.place));

  const place = fixture.placeAt("runs/1/branch", fixture.target);
  await fixture.copy({ place, parentRecords: fixture.place.records });
  assert.equal(fixture.inWorkspace("where-app", place), expected(place));
  assert.equal(fixture.snapshot(venv), before);
});

test("an outside venv that has nothing to do with the project is not copied", PYTHON, async (t) => {
  const fixture = new CopyFixture(t, { "index.js": "x" });
  const venv = join(fixture.env.HOME, "tools");
  activate(fixture, venv);
  fixture.inCheckout(`${VENV} ${venv}`);
  await fixture.copy();
  assert.equal(fixture.inWorkspace("echo $VIRTUAL_ENV"), venv);
  assert.ok(!existsSync(fixture.place.outside));
});

for (const layout of ["src", "flat"]) {
  test(`an editable install in the user site imports the workspace: ${layout} layout`, PYTHON, async (t) => {
    const fixture = new CopyFixture(t, project(layout));
    fixture.inCheckout("python3 -m pip install -q --no-build-isolation --user --break-system-packages -e .");
    await fixture.copy();
    assert.equal(fixture.inWorkspace(`cd /; python3 ${IMPORT}`), ownOutput(fixture.target, "/usr", layout));
  });
}

test("uv run uses the workspace's environment", UV, async (t) => {
  const fixture = new CopyFixture(t, project("src"));
  fixture.inCheckout(`${UV_VENV}; ${UV_INSTALL} -e .`);
  await fixture.copy();
  assert.equal(fixture.inWorkspace("uv run -q where-app"), ownOutput(fixture.target, join(fixture.target, ".venv")));
});

test("a venv that an earlier release copied is relocated, which is no change", PYTHON, async (t) => {
  const fixture = new CopyFixture(t, project("src"));
  fixture.inCheckout(`${VENV} venv; venv/bin/${PIP_INSTALL} -e .`);
  fixture.checkOut();
  fixture.inCheckout(`cp -a venv ${fixture.target}; cp src/app/_version.py ${fixture.target}/src/app`);
  adoptCopies(fixture.place, ["venv"], new Date());
  await fixture.start().ready();
  assert.equal(fixture.inWorkspace("venv/bin/where-app"), ownOutput(fixture.target, join(fixture.target, "venv")));
  assert.deepEqual(await fixture.changes(), {});
});
