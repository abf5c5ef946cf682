// A run's files on a machine that shares no disk with the supervisor. Below fabro's directory there:
//   repositories/<key>/   the committed history that any run has brought, so that the next is sent only what is new
//   checkouts/<id>/       a stand-in for the user's checkout, from which the workspace is made as it is anywhere
//   worktrees/<id>/       the workspace
import { existsSync, mkdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Opened, SaveRequest, SentRepository } from "@fabro/protocol";
import { namesIn, removeTree } from "@fabro/system";
import { readIfExists, statOf, withScratch, writeAtomic } from "../files.ts";
import { runRef } from "../refs.ts";
import type { Repo } from "../repo.ts";
import { withStagedFiles, writeFiles } from "../steps/restore-files.ts";
import { changesBetween } from "../trees.ts";
import { ConfinedDirectory } from "../workspace/confined.ts";
import { removeIsolatedBranch } from "../workspace/create.ts";
import { addCaptures, readCaptures } from "../workspace/isolated-branches.ts";
import { linkObjects } from "../workspace/objects.ts";
import { writeRefs } from "../workspace/run-repository-edits.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { ensureWorkingTree } from "./mirror.ts";
import { addPack, existingAmong, type Objects, withNamedObjects, writePack } from "./packs.ts";
import { describeTree, objectsOfTree, receiveTree, workingTreeNamed } from "./tree-state.ts";

const MAX_UNUSED_MS = 30 * 24 * 3_600_000;

const tokenFile = (home: string, id: string): string => join(home, "checkouts", id, ".token");

export class MachineFiles {
  readonly #workspace: Workspace;
  readonly #home: string;
  readonly #id: string;
  readonly #cache: string;
  /** Objects that the supervisor has: by working tree those that were sent last, and under `null` those that it sent. */
  readonly #known = new Map<string | null, Objects>();

  /** `key` stands for the user's repository. */
  constructor(workspace: Workspace, key: string) {
    this.#workspace = workspace;
    this.#home = dirname(dirname(workspace.root));
    this.#id = basename(workspace.root);
    this.#cache = join(this.#home, "repositories", key);
  }

  /** False once someone has deleted the run's directories. */
  get areThere(): boolean {
    return existsSync(tokenFile(this.#home, this.#id)) && existsSync(this.#workspace.root);
  }

  /** What this machine has from earlier workers. */
  inventory(): { token?: string; cached: string[] } {
    const isWhole = this.#workspace.hasState && existsSync(this.#workspace.directory);
    for (const name of ["tips", "objects/pack"]) mkdirSync(join(this.#cache, name), { recursive: true, mode: 0o700 });
    utimesSync(this.#cache, new Date(), new Date());
    const token = isWhole ? readIfExists(tokenFile(this.#home, this.#id))?.toString() : undefined;
    return { token, cached: namesIn(join(this.#cache, "tips")) };
  }

  /** Brings the files up to what the supervisor sent. Returns warnings for the user. */
  async open(
    opened: Opened,
    pathOf: (pack: Opened["packs"][number]) => string,
    request: Parameters<typeof ensureWorkingTree>[2],
  ): Promise<string[]> {
    const workspace = this.#workspace;
    const { isCurrent, trees } = opened;
    if (isCurrent) {
      if (opened.packs.length > 0) await addPack(workspace.history, pathOf("objects"));
    } else {
      // Without a token, the files that are here were never finished.
      if (this.inventory().token === undefined) await removeTree(workspace.root);
      rmSync(tokenFile(this.#home, this.#id), { force: true });
      await this.#makeStandIn(opened, pathOf);
      for (const branch of workspace.isolatedBranches()) await removeIsolatedBranch(branch);
      addCaptures(workspace, opened.captures);
    }
    const warnings: string[] = [];
    for (const tree of trees) {
      const own = workingTreeNamed(workspace, tree.name);
      if (!isCurrent) await ensureWorkingTree(workspace, tree, request);
      if (own.hasState)
        warnings.push(...(await receiveTree(own, tree, isCurrent ? { since: tree.since, filesOnly: true } : {})));
    }
    writeAtomic(tokenFile(this.#home, this.#id), opened.token);
    const given = opened.repositories.flatMap(({ head, files, refs }) => [head, files, ...Object.values(refs)]);
    const ofTrees = trees.flatMap((tree) => [tree.since, ...objectsOfTree(tree)]);
    const repo = workspace.hasState ? workspace.history : workspace.checkout;
    const refs = trees.flatMap(({ histories }) => Object.values(histories).flatMap(({ userCommits }) => userCommits));
    this.#known.set(null, await existingAmong(repo, [...given, ...ofTrees, ...refs]));
    return warnings;
  }

  /** Writes to `pack` what the supervisor lacks of a working tree, and of `commits`. Call `onSaved` once it has that. */
  async pack(
    { name, snapshot, commits }: { name: string; snapshot: string; commits: readonly string[] },
    pack: string,
  ): Promise<{ request: SaveRequest; onSaved(): void }> {
    const workspace = this.#workspace;
    const { history: repo } = workspace;
    const tree = await describeTree(workingTreeNamed(workspace, name), name, snapshot);
    const captures = readCaptures(workspace);
    const format = "--format=%(refname:lstrip=4) %(objectname)";
    const refs =
      Object.keys(captures).length > 0
        ? await workspace.checkout.lines(["for-each-ref", format, runRef("parallel", workspace.branch)])
        : [];
    const published: Record<string, string> = Object.fromEntries(refs.map((line) => line.split(" ")));
    const wanted = await withNamedObjects(repo, [
      ...objectsOfTree(tree),
      ...commits,
      ...Object.values(published),
      ...Object.entries(captures).flatMap(([commit, inner]) => [commit, ...Object.values(inner)]),
    ]);
    mkdirSync(dirname(pack), { recursive: true, mode: 0o700 });
    const hasPack = await writePack(
      repo,
      pack,
      wanted,
      new Map([...this.#known.values()].flatMap((each) => [...each])),
    );
    const branches = workspace.isolatedBranches().map(({ directory }) => basename(directory));
    return {
      request: { kind: "save", hasPack, tree, branches, captures, published },
      onSaved: () => void this.#known.set(name, wanted),
    };
  }

  /** Also deletes caches that no run has used for a month. */
  async clean(): Promise<void> {
    const [home, id] = [this.#home, this.#id];
    rmSync(tokenFile(home, id), { force: true });
    const unused = ["repositories", "workers"]
      .flatMap((kind) => namesIn(join(home, kind)).map((name) => join(home, kind, name)))
      .filter((path) => (statOf(path)?.mtimeMs ?? 0) < Date.now() - MAX_UNUSED_MS);
    for (const path of [join(home, "worktrees", id), join(home, "checkouts", id), ...unused]) await removeTree(path);
  }

  async #makeStandIn(opened: Opened, pathOf: (pack: Opened["packs"][number]) => string): Promise<void> {
    const { checkout, store } = this.#workspace;
    const [cached, objects] = [join(this.#cache, "objects"), join(checkout.directory, ".git/objects")];
    await removeTree(checkout.directory);
    for (const repository of opened.repositories) {
      const repo = checkout.at(join(checkout.directory, repository.prefix));
      writeGitDirectory(join(repo.directory, ".git"), repository);
      if (repository.prefix === "") {
        if (opened.packs.includes("history"))
          await addPack(repo.using({ GIT_OBJECT_DIRECTORY: cached }), pathOf("history"));
        for (const tip of opened.tips) writeFileSync(join(this.#cache, "tips", tip), "");
        linkObjects(cached, objects);
        if (opened.packs.includes("objects")) await addPack(repo, pathOf("objects"));
      } else linkObjects(objects, join(repo.directory, ".git/objects"));
      await repo.text(["read-tree", "--reset", "-u", repository.files]);
    }
    if (opened.ignored) await writeIgnored(checkout, opened.ignored);
    mkdirSync(join(store, "pack"), { recursive: true, mode: 0o700 });
    linkObjects(objects, store);
  }
}

function writeGitDirectory(path: string, { head, refs, gitFiles }: SentRepository): void {
  for (const name of ["refs", "objects/pack", "info"]) mkdirSync(join(path, name), { recursive: true, mode: 0o700 });
  for (const [name, text] of Object.entries({ ...gitFiles, HEAD: `${head}\n` })) writeFileSync(join(path, name), text);
  writeRefs(new ConfinedDirectory(path), new Map(Object.entries(refs)));
}

/** In an empty working tree, so that no attribute or setting converts them. */
async function writeIgnored(checkout: Repo, tree: string): Promise<void> {
  const changes = await changesBetween(checkout, await checkout.emptyTree(), tree);
  const gitDirectory = join(checkout.directory, ".git");
  await withScratch(gitDirectory, (empty) => {
    const raw = checkout.at(empty, {
      GIT_DIR: gitDirectory,
      GIT_WORK_TREE: empty,
      GIT_CONFIG_PARAMETERS: "'core.autocrlf=false'",
    });
    const edits = new Map(changes.map(({ path, after }) => [path, after]));
    return withStagedFiles(raw, gitDirectory, edits, (staged) =>
      writeFiles(new ConfinedDirectory(checkout.directory), staged, () => false),
    );
  });
}
