// What a mirror does with a save that no honest worker would send.
import assert from "node:assert/strict";
import { join } from "node:path";
import { openMirror, saveToMirror } from "@fabro/git";
import { SaveRequest } from "@fabro/protocol/events";
import { asUser, filesBelow } from "../support/repository.ts";
import { scenario } from "../support/world.ts";

scenario("no path, ref or history from the other machine reaches outside the workspace", async (world) => {
  world.commit({ a: "a\n" });
  const base = world.git("rev-parse", "HEAD");
  const root = join(world.root, "worktrees", "0".repeat(26));
  const run = {
    directory: join(root, "project"),
    repositoryRoot: world.project,
    start: world.project,
    git: { base_sha: base },
    copy: [],
    env: world.env,
  };
  await openMirror(
    run,
    { kind: "open", cached: [] },
    { isMade: false, journal: world.write(join(world.root, "journal"), "") },
  );
  const inStore = (line) =>
    asUser(world, line, { env: { GIT_OBJECT_DIRECTORY: join(root, ".fabro-git/store/objects") } });
  const blob = await inStore("echo evil | git hash-object -w --stdin");
  const treeOf = async ([name, ...rest]) =>
    inStore(
      `printf '${rest.length > 0 ? `040000 tree ${await treeOf(rest)}` : `100644 blob ${blob}`}\\t${name}\\n' | git mktree`,
    );
  const commitOf = async (path, more = {}) => {
    const message = JSON.stringify({ permissions: [], unsaved: [], directories: [], repositories: [], ...more });
    return inStore(`git commit-tree ${await treeOf(path.split("/"))} -m '${message}'`);
  };
  const history = {
    base,
    checkpoints: [base],
    workBases: {},
    userCommits: [],
    runCommits: [],
    refs: {},
    addedByRun: [],
    nowIgnored: [],
  };
  const requestFor = (snapshot, changes = {}, tree = {}) => ({
    kind: "save",
    hasPack: false,
    branches: [],
    captures: {},
    published: {},
    tree: { name: "", snapshot, links: [], histories: { "": { ...history, ...changes } }, ...tree },
  });
  const outside = () => filesBelow(world.root, (path) => /^worktrees\/\w+\/\.fabro-git$/.test(path));
  const before = outside();
  const good = await commitOf("fine");

  for (const request of [
    requestFor(await commitOf("../escape")),
    requestFor(await commitOf(".git/hooks/post-checkout")),
    requestFor(await commitOf("sub/.GIT/config")),
    requestFor(await commitOf("fine", { permissions: [["../../../my project/a", 511]] })),
    requestFor(await commitOf("fine", { directories: [["/tmp/made", 511]] })),
    requestFor(await commitOf("fine", { repositories: [["", { files: [["refs/../config", blob]] }]] })),
    requestFor(await commitOf("fine", { repositories: [["", { files: [], indexTree: "--index-output=x" }]] })),
    requestFor(good, { checkpoints: [await commitOf(".git/config")] }),
    requestFor(good, { base: good }),
  ])
    await assert.rejects(saveToMirror(run, request, ""), /The other machine (?:sent|named)|invalid path/);
  assert.deepEqual(outside(), before);

  for (const request of [
    requestFor("--help"),
    requestFor(good, {}, { name: "../../x" }),
    requestFor(good, {}, { histories: { "../": history } }),
    requestFor(good, { refs: { "refs/../HEAD": base } }),
    { ...requestFor(good), published: { "../../heads/main": good } },
    { ...requestFor(good), captures: { "../x": {} } },
  ])
    assert.equal(SaveRequest.safeParse(request).success, false, JSON.stringify(request));
  assert.deepEqual(await saveToMirror(run, SaveRequest.parse(requestFor(good)), ""), []);
  assert.equal(world.read(join(run.directory, "fine")), "evil\n");
});
