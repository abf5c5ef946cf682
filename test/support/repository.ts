// For tests of what a run does to the user's repository.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { heldUntil, workflow } from "./world.ts";

/** The statements of a graph that runs these scripts in turn, as the stages s1, s2 and so on. Any failure fails the run. */
export function stages(...scripts) {
  const names = scripts.map((_, at) => `s${at + 1}`);
  const nodes = scripts.map(
    (script, at) => `${names[at]} [script=${JSON.stringify(`set -e; ${script}`)}, on_failure=exit]`,
  );
  return [...nodes, ["start", ...names, "exit"].join(" -> ")].join("\n");
}

/** Runs scripts that must succeed. */
export async function runScripts(world, scripts, args = [], options = {}) {
  const run = await world.finish(stages(...[scripts].flat()), args, options);
  assert.equal(run.end.error, undefined, run.outputs().join("\n"));
  run.directory = (await run.summary()).workspace?.directory;
  return run;
}

/** Runs `before`, lets the user do `meanwhile`, and then runs `after` as the next stage. */
export async function runAround(world, before, meanwhile, after, args = [], options = {}) {
  const gate = `gate-${performance.now()}`;
  const source = workflow(stages(before, heldUntil(gate), after));
  const run = await world.startFile(world.write(join(world.root, "flow.fabro"), source), args, options);
  await run.stage("command.started", "s2@1");
  run.directory = (await run.summary()).workspace.directory;
  await meanwhile(run);
  world.release(gate);
  assert.equal((await run.ended()).properties.error, undefined, run.outputs().join("\n"));
  return run;
}

/** Runs a line as the user, who has an identity. It must succeed. */
export async function asUser(world, line, options = {}) {
  const env = Object.fromEntries(
    ["AUTHOR", "COMMITTER"].flatMap((role) => [
      [`GIT_${role}_NAME`, "Test"],
      [`GIT_${role}_EMAIL`, "test@example.invalid"],
    ]),
  );
  const { code, stdout, stderr } = await world.sh(`set -e; ${line}`, { ...options, env: { ...env, ...options.env } });
  assert.equal(code, 0, `${line}\n${stderr}`);
  return stdout.trimEnd();
}

/** The mode and bytes of each file below a directory, by path. */
export function filesBelow(root, isLeftOut = (path) => path === ".git") {
  const found = {};
  const visit = (directory) => {
    for (const name of readdirSync(directory)) {
      const [file, path] = [join(directory, name), relative(root, join(directory, name))];
      if (isLeftOut(path)) continue;
      const stats = lstatSync(file);
      if (stats.isDirectory()) visit(file);
      else {
        const bytes = stats.isSymbolicLink() ? readlinkSync(file) : readFileSync(file);
        found[path] = `${stats.mode.toString(8)} ${createHash("sha1").update(bytes).digest("hex")}`;
      }
    }
  };
  visit(root);
  return found;
}

/** Every file of the checkout and its repository, except for new objects and the refs that are fabro's. */
export function userState({ project }) {
  return filesBelow(project, (path) => /^\.git\/(?:objects|(?:logs\/)?refs\/(?:heads\/)?fabro)$/.test(path));
}

/** The stderr of a command that must fail. */
export async function refusal(world, args, options) {
  const { code, stderr } = await world.cli(args, options);
  assert.notEqual(code, 0, `fabro ${args.join(" ")} succeeded`);
  return stderr;
}

/** Applies a run, and gives each change with its path. */
export const applied = async (world, run) =>
  (await world.json(["apply", run.id])).changes.map(({ change, path }) => `${change} ${path}`);

export const inDiff = async (world, run) =>
  [...(await world.ok(["diff", run.id])).matchAll(/^diff --git \S+ b\/(.*)/gm)].map(([, path]) => path);

/** The PATH with its first git that knows reftable in front. */
const PATH_WITH_REFTABLE = process.env.PATH.split(":")
  .filter((directory) =>
    /ref-format/.test(spawnSync(join(directory, "git"), ["init", "-h"], { encoding: "utf8" }).stdout),
  )
  .map((directory) => `${directory}:${process.env.PATH}`)[0];

/** Options for a scenario. */
export const NEWER_GIT = {
  env: { PATH: PATH_WITH_REFTABLE },
  skip: !PATH_WITH_REFTABLE && "needs git 2.45 or later somewhere on the PATH",
};
