// Chooses what a machine with a disk of its own gets of the user's repository, and packs it.
import { createHash } from "node:crypto";
import { createReadStream, mkdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Opened, SentRepository } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import { committedPartOf } from "../base/work-base.ts";
import { ignoredInCheckout } from "../checkout.ts";
import { CACHE } from "../copies/paths.ts";
import { selectByPatterns } from "../copies/select.ts";
import { readIfExists } from "../files.ts";
import type { Repo } from "../repo.ts";
import { createRawGitDirectory } from "../steps/step-snapshot.ts";
import { updateIndex, withOwnIndex } from "../trees.ts";
import { configForRun, formatConfig, repositoryFormat } from "../workspace/config.ts";
import { linkUserObjects } from "../workspace/git-directories.ts";
import { infoFilesOf, readUserRepository } from "../workspace/user-repository.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { MirroredRun } from "./mirror.ts";
import { existingAmong, withNamedObjects, writePack } from "./packs.ts";
import { objectsOfTree, withSubmodules } from "./tree-state.ts";

const SENT_SETTING = /^(?:user\.(?:name|email)|core\.(?:autocrlf|eol|sparsecheckout\w*)|remote\..*\.(?:url|fetch))$/;
/** The fields of events that name a snapshot or a commit. */
const NAMED_IN_JOURNAL = /(?<="(?:snapshot|before|after|\w+_sha)":")[0-9a-f]{40,64}(?=")/g;

/** The tracked files that need one of the user's filters, such as Git LFS, which the other machine would lack. */
export async function filteredFilesIn(checkout: Repo): Promise<string[]> {
  const keys = await checkout.lines(["config", "--name-only", "--get-regexp", "^filter\\."], { allow: [1] });
  const names = new Set(keys.flatMap((key) => /^filter\.([\w-]+)\.\w+$/.exec(key)?.[1] ?? []));
  const pathspecs = [...names].map((name) => `:(attr:filter=${name})`);
  return pathspecs.length > 0
    ? checkout.list(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ...pathspecs])
    : [];
}

/** The user's other branches, tags and stashes stay here. */
async function describeRepository(
  workspace: Workspace,
  branch: string | undefined,
): Promise<SentRepository & { isPartial: boolean }> {
  const user = await readUserRepository(workspace.checkout, workspace.branch);
  // The user's branches may have moved since the mirror was made.
  linkUserObjects(workspace, user);
  const { base, checkpoints } = workspace.readState();
  const isTop = workspace.prefix === "";
  const isSent = (name: string): boolean =>
    isTop && [branch, "main", "master"].includes(/^refs\/(?:heads|remotes\/[^/]+)\/(.*)/.exec(name)?.[1] ?? "");
  const config = Object.entries(configForRun(user, { directory: workspace.directory, isSandboxed: true }));
  const { "info/global-exclude": ofUser, ...info } = infoFilesOf(user);
  const shallow = readIfExists(join(user.commonDirectory, "shallow"));
  return {
    prefix: workspace.prefix,
    head: isTop ? await committedPartOf(workspace.history, base) : (checkpoints[0] ?? base),
    files: base,
    refs: Object.fromEntries(
      Object.entries(user.refs).filter(([name, value]) => isSent(name) && !value.startsWith("ref: ")),
    ),
    gitFiles: {
      ...Object.fromEntries(Object.entries(info).map(([name, bytes]) => [name, `${bytes}`])),
      "info/exclude": `${ofUser}\n${info["info/exclude"]}`,
      config: formatConfig({
        ...repositoryFormat(user.objectFormat),
        ...Object.fromEntries(config.filter(([key]) => SENT_SETTING.test(key))),
      }),
      ...(shallow && { shallow: `${shallow}` }),
    },
    isPartial: Object.keys(user.config).some((key) => /^remote\..*\.promisor$|^extensions\.partialclone$/.test(key)),
  };
}

async function chooseIgnored(run: MirroredRun, workspace: Workspace): Promise<Pick<Opened, "ignored" | "leftBehind">> {
  const { checkout } = workspace;
  const all = await ignoredInCheckout(checkout, run.start);
  const named = run.copy.length > 0 ? selectByPatterns(checkout.directory, all, run.copy) : [];
  const leftBehind = all.filter((path) => !CACHE.test(path) && !named.some((other) => isInside(path, other)));
  if (named.length === 0) return { leftBehind };
  createRawGitDirectory(workspace);
  const raw = checkout.using({ GIT_DIR: join(workspace.gitDirectory, "steps"), GIT_WORK_TREE: checkout.directory });
  const ignored = await withOwnIndex(raw, undefined, async (staged) => {
    const files = await staged.list(["ls-files", "-z", "--others", "--", ...named.map((path) => `:(literal)${path}`)]);
    await updateIndex(
      staged,
      "--add",
      files.filter((path) => !path.endsWith("/")),
    );
    return staged.text(["write-tree"]);
  });
  return { ignored, leftBehind };
}

/** What an undo, a fork or a join may still need. */
async function objectsInJournal(path: string): Promise<Set<string>> {
  const found = new Set<string>();
  for await (const line of createInterface({ input: createReadStream(path) }))
    if (/"event":"(?:run\.created|(?:snapshot|undo|checkpoint|parallel)\.)/.test(line))
      for (const hash of line.match(NAMED_IN_JOURNAL) ?? []) found.add(hash);
  return found;
}

/** Writes `history`, which the machine keeps for later runs, and `objects`, which it deletes with this one. */
export async function packForMachine(
  run: MirroredRun,
  workspace: Workspace,
  request: Pick<Opened, "isCurrent" | "trees" | "captures"> & {
    cached: readonly string[];
    journal: string;
    to: string;
  },
): Promise<Pick<Opened, "packs" | "tips" | "repositories" | "ignored" | "leftBehind">> {
  const { trees, captures, to } = request;
  const { history: repo } = workspace;
  mkdirSync(to, { recursive: true, mode: 0o700 });
  if (request.isCurrent) {
    const [wanted, known] = [trees.map(({ snapshot }) => snapshot), trees.map(({ since }) => since)];
    const has = await writePack(
      repo,
      join(to, "objects"),
      await existingAmong(repo, wanted),
      await existingAmong(repo, known),
    );
    return { packs: has ? ["objects"] : [], tips: [], repositories: [], leftBehind: [] };
  }

  const all = await withSubmodules(workspace);
  const described = await Promise.all(all.map((each) => describeRepository(each, run.git.base_branch)));
  // A commit that was sent from a shallow clone does not stand for its whole history.
  const depth = createHash("sha256")
    .update(described.map(({ gitFiles }) => gitFiles.shallow).join())
    .digest("hex")
    .slice(0, 8);
  const cached = request.cached.flatMap((tip) =>
    new RegExp(`^[0-9a-f]{40,64}-${depth}$`).test(tip) ? tip.slice(0, -9) : [],
  );
  const tips = await existingAmong(
    repo,
    described.flatMap(({ head, refs }) => [head, ...Object.values(refs)]),
  );
  const hasHistory = await writePack(repo, join(to, "history"), tips, await existingAmong(repo, cached));

  const { ignored, leftBehind } = await chooseIgnored(run, workspace);
  const wanted = await withNamedObjects(repo, [
    ...described.map(({ files }) => files),
    ...(ignored ? [ignored] : []),
    ...(await objectsInJournal(request.journal)),
    ...trees.flatMap(objectsOfTree),
    ...Object.entries(captures).flatMap(([commit, inner]) => [commit, ...Object.values(inner)]),
  ]);
  // What a partial clone sent of its history has holes, so all of the files go along each time.
  const isPartial = described.some(({ isPartial }) => isPartial);
  const hasObjects = await writePack(repo, join(to, "objects"), wanted, isPartial ? new Map() : tips);
  return {
    packs: [...(hasHistory ? ["history" as const] : []), ...(hasObjects ? ["objects" as const] : [])],
    tips: [...tips.keys()].map((tip) => `${tip}-${depth}`),
    repositories: described.map(({ isPartial: _isPartial, ...repository }) => repository),
    ignored,
    leftBehind,
  };
}
