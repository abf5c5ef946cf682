// For tests of steps and undo: an agent in a repository, whose model the test plays one step at a time.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "./processes.ts";
import { filesBelow } from "./repository.ts";
import { ONE_AGENT } from "./world.ts";

export const FILES = {
  ".gitignore": "dist/\n",
  "api.js": "one\ntwo\nthree\nfour\nfive\nsix\nseven\n",
  "lib/util.js": "util\n",
  "README.md": "read me\n",
};

/** A run's workspace, as a person who has changed to it sees it. */
export function workspaceAt(world, directory) {
  return {
    directory,
    files: () => filesBelow(directory, (path) => /(?:^|\/)\.git$/.test(path)),
    read: (path) => readFileSync(join(directory, path), "utf8"),
    exists: (path) => existsSync(join(directory, path)),
    write: (path, text) => writeFileSync(join(directory, path), text),
    sh: (line) => execFileSync("bash", ["-ec", line], { cwd: directory, env: world.env, encoding: "utf8" }).trimEnd(),
  };
}

/** Plays the model of a run that has started. `request` is the one that waits for a reply. */
export async function playing(world, run) {
  const agent = {
    run,
    request: await world.model.next(),
    ...workspaceAt(world, (await run.summary()).workspace.directory),
    async next() {
      agent.request = await world.model.next();
      return agent.request;
    },
    /** One step. Resolves with the tool's result. */
    async call(name, input) {
      agent.request.tool(name, input).finish();
      return (await agent.next()).toolResults.at(-1);
    },
    async shell(command) {
      const result = await agent.call("shell", { command });
      assert.ok(!result.is_error, result.content);
    },
    /** An undo that must succeed. */
    async undo(body = {}) {
      const { status, body: receipt } = await run.api("POST", "/undo", body);
      assert.deepEqual([status, receipt.status], [202, "completed"], JSON.stringify(receipt));
      return receipt;
    },
    async steps() {
      return (await run.api("GET", "/steps")).body.data;
    },
    /** Resolves once no step's changes are waiting for a snapshot. */
    snapshotted: () => eventually(() => !run.named("snapshot.taken").at(-1)?.properties.open_steps),
    async finish() {
      agent.request.say("Done.");
      await run.succeeded();
    },
  };
  return agent;
}

/** Commits `files` unless the project is a repository already, and starts an agent in it. */
export async function startAgent(world, { files = FILES, source = ONE_AGENT, args = [] } = {}) {
  if (!world.exists(".git")) world.commit(files);
  return playing(world, await world.startFile(world.write("../flow.fabro", source), args));
}

/** Everything that a request tells the model, as text. */
export const toldIn = (request) => JSON.stringify(request.history);
