// The workspaces that a release stored open, whole, in every later one. Never change the archive or loosen this test.
import assert from "node:assert/strict";
import { asUser, refusal } from "../support/repository.ts";
import { LINKED_WORKTREES, restoreWorkspaces } from "../support/stored-homes.ts";
import { scenario } from "../support/world.ts";

function stored(name, what, body) {
  scenario(`a linked worktree: ${what}`, async (world) => {
    restoreWorkspaces(world, LINKED_WORKTREES);
    const { run_id } = (await world.json(["ps", "--all"])).find((run) => run.name === name);
    const applied = async () => (await world.json(["apply", name])).files;
    await body(world, { run: await world.handle(run_id), applied });
    assert.match(await asUser(world, "git fsck; git stash list; cat thesis.md .env"), /^stash@\{0\}.*\nthesis\nA=1$/m);
    assert.doesNotMatch(world.git("worktree", "list") + world.git("branch"), new RegExp(`worktrees/${run_id}`));
  });
}

stored("finished", "its commits, submodule edits and edited .env are all there", async (world, { run, applied }) => {
  assert.match(await world.ok(["diff", "finished"]), /\+run\n.*\+made\n.*b\/lib\/file/s);
  assert.deepEqual(await applied(), ["a", "made", "lib/file"]);
  assert.match(world.read("a"), /^mine\n.*\nrun\n$/s);
  assert.match(await refusal(world, ["rm", "finished"]), /edited ignored files.*: \.env\./);
  await asUser(world, 'cp .env "$(fabro path finished)"; fabro rm finished');
  assert.equal(world.git("log", "-1", "--format=%s", `refs/fabro/kept/${run.id}/run~1`), "Own commit");
});

stored("finished", "a fork starts from its checkpoint", async (world) => {
  const { new_run_id } = await world.json(["fork", "finished", "s1"]);
  await world.ok(["resume", new_run_id]);
  assert.deepEqual((await world.json(["apply", new_run_id])).files, ["a", "made"]);
  await world.ok(["rm", "finished", "--force"]);
});

stored("applied", "what was applied and then edited stays applied", async (world, { applied }) => {
  assert.deepEqual([await applied(), world.read("applied")], [[], "edited\n"]);
  await world.ok(["rm", "applied"]);
});

stored("moved", "one that switched branches deletes no file of the user's", async (world, { applied }) => {
  assert.deepEqual(await applied(), ["fix"]);
  await world.ok(["rm", "moved"]);
});

stored(
  "failed",
  "one in the middle of a merge resumes, in a repository of its own",
  async (world, { run, applied }) => {
    world.release("go");
    await world.ok(["resume", "failed", "--detach"]);
    await (await run.watch()).succeeded();
    assert.equal(run.outputs().at(-1), "m\nlib\n");
    assert.equal(world.git("log", "-1", "--format=%s", `fabro/run/${run.id}^{/Merged}^2`), "Side");
    // A linked worktree shared its branches, so the run itself may have made the one that it merged.
    assert.deepEqual(await applied(), ["one", "side"]);
  },
);

stored("parked", "one that waits for an answer goes on", async (world, { run, applied }) => {
  await world.ok(["answer", "parked", "Yes"]);
  await run.succeeded();
  assert.deepEqual(await applied(), ["after", "before"]);
});

stored(
  "killed",
  "one that was killed in an isolated branch keeps that branch's files",
  async (world, { run, applied }) => {
    world.release("go");
    // Work that has lain for a day comes back paused.
    if ((await run.summary()).status.kind === "paused") await world.ok(["unpause", "killed"]);
    await run.succeeded();
    assert.deepEqual(await applied(), ["early", "late"]);
  },
);
