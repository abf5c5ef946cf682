// Not part of `npm test`, because it installs from the registry. Run it with `npm run test:packaging`.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ONE_AGENT, ROOT, scenario } from "../support/world.ts";

// The user's own npm settings say where the registry is, but what `npm run` adds would point npm back at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache|userconfig))/.test(name)),
);
const run = (cwd, file, ...args) => execFileSync(file, args, { cwd, env, encoding: "utf8", stdio: "pipe" });

/** A repository with the files of this checkout, and nothing installed or built. */
function freshClone(world) {
  const clone = join(world.root, "clone");
  const files = run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0");
  for (const file of files.filter((path) => path && existsSync(join(ROOT, path))))
    cpSync(join(ROOT, file), join(clone, file));
  run(clone, "git", "init", "-q");
  run(clone, "git", "add", ".");
  run(clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "test");
  return clone;
}

async function assertRunsAWorkflow(world, prefix) {
  world.write("needle.txt", "needle");
  world.model.respond = (request) =>
    request.rounds === 0
      ? request.tool("grep", { pattern: "needl[e]" }).finish()
      : request.say(request.toolResults[0].content);
  const { code, stdout, stderr } = await world.exec(join(prefix, "bin", "fabro"), [
    "run",
    world.write("flow.fabro", ONE_AGENT),
  ]).done;
  assert.deepEqual([code, stdout], [0, "needle.txt:1:needle\n"], stderr);
}

const SLOW = { timeout: 300_000 };

scenario(
  "a tarball installs, runs a workflow and the scripts of the docs, and has its types and its web app",
  async (world) => {
    const prefix = join(world.root, "prefix");
    run(freshClone(world), "npm", "pack", "--pack-destination", world.root);
    const tarball = readdirSync(world.root).find((name) => name.endsWith(".tgz"));
    run(world.root, "npm", "install", "--global", "--prefix", prefix, `./${tarball}`);
    await assertRunsAWorkflow(world, prefix);
    const notices = readFileSync(join(prefix, "lib/node_modules/fabro/dist/THIRD-PARTY-NOTICES.txt"), "utf8");
    for (const name of ["Graphviz", "react", "hono", "minijinja-js"])
      assert.match(notices, new RegExp(`^${name} \\d.*\\nLicense: `, "m"));

    // The script of the docs and its twin, as they are printed, in a project that depends on the tarball.
    const docs = readFileSync(join(ROOT, "docs", "api.md"), "utf8");
    const [script, twin] = ["js", "sh"].map((language) => docs.split(`\`\`\`${language}\n`)[1].split("```")[0]);
    world.write("package.json", '{"type": "module"}');
    run(world.project, "npm", "install", `../${tarball}`);
    world.write(".fabro/workflows/implement/workflow.fabro", ONE_AGENT);
    await world.ok(["server", "stop"]);
    world.model.respond = (request) => (request.steers.length > 0 ? request.say("Done.") : request.shell("sleep 0.05"));
    const { stdout, stderr } = await world.exec(process.execPath, [world.write("script.js", script)]).done;
    assert.equal(stdout, "delivered: keep the old flag working\nrun.completed\n", stderr);
    const curled = await world.exec("bash", ["-ec", twin], { env: { PATH: `${prefix}/bin:${world.env.PATH}` } }).done;
    assert.match(
      curled.stdout,
      /"agent.steering.injected".*keep the old flag working.*\n.*"run.completed"/,
      curled.stderr,
    );

    const mistakes = `import { Client, fetchTransport } from "fabro/client";
      // @ts-expect-error
      await new Client({ transport: fetchTransport("") }).steer("", { txt: "" });
      // @ts-expect-error
      (await fabro.summary("")).status.kind === "sleeping";`;
    const tsc = [join(ROOT, "node_modules/typescript/bin/tsc"), "--strict", "--noEmit", "--module", "nodenext"];
    run(world.project, process.execPath, ...tsc, world.write("typed.ts", script + mistakes));
    const { url, token } = await world.web();
    const headers = { authorization: `Bearer ${token}` };
    const [asset] = /\/assets\/app[^"]+/.exec(await (await fetch(url, { headers })).text());
    assert.equal((await fetch(url + asset, { headers })).status, 200);
  },
  SLOW,
);

scenario(
  "a git URL installs and runs a workflow, or says which flag it needs",
  async (world) => {
    const prefix = join(world.root, "prefix");
    const install = ["install", "--global", "--prefix", prefix, `git+file://${freshClone(world)}`];
    const plain = spawnSync("npm", install, { cwd: world.root, env, encoding: "utf8" });
    assert.match(plain.stderr, /--install-links/);
    run(world.root, "rm", "-rf", prefix);
    run(world.root, "npm", ...install, "--install-links");
    await assertRunsAWorkflow(world, prefix);
  },
  SLOW,
);
