// Not part of `npm test`, because it installs from the registry. Run it with `npm run test:packaging`.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ONE_AGENT, ROOT, scenario } from "./support/world.ts";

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
  "a tarball installs and runs a workflow",
  async (world) => {
    const prefix = join(world.root, "prefix");
    run(freshClone(world), "npm", "pack", "--pack-destination", world.root);
    const tarball = readdirSync(world.root).find((name) => name.endsWith(".tgz"));
    run(world.root, "npm", "install", "--global", "--prefix", prefix, `./${tarball}`);
    await assertRunsAWorkflow(world, prefix);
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
