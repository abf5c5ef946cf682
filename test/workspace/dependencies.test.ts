// Whole runs in a repository with its dependencies installed: they use their own copies, and do not wait to start.
import assert from "node:assert/strict";
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "../support/agent.ts";
import { NEEDS_PYTHON } from "../support/copies.ts";
import { asUser, filesBelow, runScripts, stages } from "../support/repository.ts";
import { needs } from "../support/terminal.ts";
import { heldUntil, ONE_AGENT, scenario } from "../support/world.ts";

const PIP_INSTALL = "python -m pip install -q --no-index --no-build-isolation";

for (const [where, args] of Object.entries({ outside: [], inside: ["--sandbox", "bubblewrap"] }))
  scenario(
    `${where} a sandbox, an editable install imports the run's code, and pip changes only the run's environment`,
    async (world) => {
      world.commit({
        ".gitignore": ".venv\n*.egg-info\n__pycache__\n",
        "setup.py": 'from setuptools import setup\nsetup(name="app", packages=["app"], package_dir={"": "src"})\n',
        "src/app/__init__.py": "",
      });
      await asUser(
        world,
        `/usr/bin/python3 -m venv --system-site-packages --without-pip .venv; . .venv/bin/activate; ${PIP_INSTALL} -e .`,
      );
      const venv = join(world.project, ".venv");
      const env = { VIRTUAL_ENV: venv, PATH: `${venv}/bin:${world.env.PATH}` };
      const before = filesBelow(world.project);
      const run = await world.finish(
        stages(`${PIP_INSTALL} -e .; echo 'def (' > src/app/__init__.py`, "python -c 'import app'"),
        args,
        { env },
      );
      assert.match(run.outputs()[1], /SyntaxError/);
      assert.ok(run.end.error);
      assert.deepEqual(filesBelow(world.project), before);
      assert.deepEqual((await world.json(["apply", run.id])).files, ["src/app/__init__.py"]);
    },
    { skip: NEEDS_PYTHON.skip || needs("bwrap").skip },
  );

scenario(
  "links into the checkout lead into the workspace, and those that leave it work and are named",
  async (world) => {
    world.write("../shared/file", "shared\n");
    world.write("node_modules/keep", "");
    symlinkSync(join(world.project, "lib"), join(world.project, "node_modules/lib"));
    symlinkSync(join(world.project, "lib"), join(world.project, "absolute"));
    symlinkSync("../shared", join(world.project, "shared"));
    world.commit({ ".gitignore": "node_modules\n", "lib/file": "" });
    const before = filesBelow(world.project);
    const run = await runScripts(world, [
      "echo 1 >> node_modules/lib/file; echo 2 >> absolute/file",
      "cat lib/file shared/file; git status --short",
    ]);
    assert.deepEqual([run.outputs()[1], filesBelow(world.project)], ["1\n2\nshared\n", before]);
    assert.match(run.notices("links_leave_workspace")[0], new RegExp(`: shared -> ${world.root}/shared\\.`));
    assert.deepEqual((await world.json(["apply", run.id])).files, ["lib/file"]);
  },
);

scenario("a file tool that is given a path in the checkout is told the path in the workspace", async (world) => {
  world.commit({ a: "a\n" });
  const { run, call, finish } = await startAgent(world);
  const result = await call("write_file", { file_path: join(world.project, "new"), content: "x" });
  assert.match(result, /^ERROR /);
  assert.ok(result.includes(join((await run.summary()).workspace.directory, "new")), result);
  assert.equal(world.exists("new"), false);
  await finish();
});

/** A repository whose node_modules is copied only once the test releases "copy". */
function withHeldCopy(world) {
  world.commit({ ".gitignore": "node_modules\n", tracked: "tracked\n" });
  // A small tree is copied without cp.
  for (let at = 0; at < 300; at++) world.write(`node_modules/m${at}/index.js`, "module\n");
  chmodSync(world.write(join(world.root, "bin/cp"), `#!/bin/sh\n${heldUntil("copy")}\nexec /bin/cp "$@"\n`), 0o755);
  world.env.PATH = `${world.root}/bin:${world.env.PATH}`;
}

for (const [what, tool, input] of [
  ["a command", "shell", { command: "cat node_modules/m299/index.js" }],
  ["a file tool", "read_file", { file_path: "node_modules/m299/index.js" }],
])
  scenario(`the model is asked while the copies are being made, and ${what} waits for them`, async (world) => {
    withHeldCopy(world);
    const { run, call, finish } = await startAgent(world);
    assert.equal(await call("read_file", { file_path: "tracked" }), "1\ttracked\n");
    const result = call(tool, input);
    await run.event("agent.message", ({ properties }) => JSON.stringify(properties).includes("m299"));
    assert.equal(world.exists(join((await run.summary()).workspace.directory, "node_modules")), false);
    world.release("copy");
    assert.match(await result, /module/);
    await finish();
  });

scenario("a hook waits for the copies, also when a crash cut them short", async (world) => {
  withHeldCopy(world);
  world.settings(
    '[[run.hooks]]\nevent = "stage_complete"\nmatcher = "^work$"\nscript = "ls node_modules | wc -l > ~/seen"',
  );
  const { run } = await startAgent(world);
  await world.kill(await world.supervisorPid());
  await world.ok(["ps"]);
  (await world.model.next()).say("Done.");
  world.release("copy");
  await (await run.watch()).succeeded();
  assert.equal(world.read("../seen").trim(), "300");
});

for (const command of [
  ["archive", "last"],
  ["system", "prune", "--older-than", "0s", "--yes"],
])
  scenario(
    `${command.slice(0, 2).join(" ")} frees the unchanged copies of a run that is kept, and continue makes them again`,
    async (world) => {
      world.commit({ ".gitignore": "node_modules\n.env\n" });
      world.write("node_modules/m/index.js", "m".repeat(2 ** 21));
      world.write(".env", "A=1\n");
      const agent = await startAgent(world, ["--goal", "Make it faster"], ONE_AGENT);
      await agent.call("shell", { command: "echo B=2 >> .env; touch made" });
      await agent.finish();
      const { id } = agent.run;
      const { directory } = (await agent.run.summary()).workspace;
      assert.match(
        await world.ok(["system", "prune", "--older-than", "0s"]),
        /AGE +SIZE +GOAL\n.* [\d.]+m?s +2\.\d MiB +Make it faster\n/,
      );
      assert.ok(world.exists(join(directory, "node_modules")));

      await world.ok(command);
      assert.deepEqual(
        ["node_modules", ".env", "made"].map((path) => world.exists(join(directory, path))),
        [false, true, true],
      );
      const next = await world.handle((await world.ok(["continue", id, "Go on", "--detach"])).trim());
      (await world.model.next()).shell("cat .env; ls node_modules");
      const request = await world.model.next();
      assert.match(request.toolResults.at(-1).content, /A=1\nB=2\nm$/);
      request.say("Done.");
      await next.succeeded();
    },
  );
