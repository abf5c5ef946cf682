// Keeps the run's view of the user's branches, remotes and settings up to date, without undoing what the run changed.
import { isRepository, withParents } from "../files.ts";
import { setGuardedHistory } from "../push-guard/install.ts";
import { gitlinksIn } from "../trees.ts";
import { formatConfig, parseConfig } from "./config.ts";
import { setRunIndex } from "./create.ts";
import { createRunRepository, linkUserObjects, runConfigOf, writePrivateSettings } from "./git-directories.ts";
import { linkLfsFiles } from "./lfs.ts";
import { redirectLinks } from "./links.ts";
import { readRunRepository, runGitDirectory } from "./run-repository.ts";
import { writeRefs } from "./run-repository-edits.ts";
import { readUserRepository, userCommitsOf } from "./user-repository.ts";
import type { Workspace } from "./workspace.ts";

const isEqual = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

function changedKeys(given: Record<string, unknown>, now: Record<string, unknown>): string[] {
  return Object.keys({ ...given, ...now }).filter((key) => !isEqual(given[key], now[key]));
}

/** Call only while none of the run's commands is running. */
export async function refreshWorkspace(workspace: Workspace): Promise<void> {
  await refreshRepository(workspace);
  if (!workspace.files.has(".gitmodules")) return;
  for (const { path } of await gitlinksIn(workspace.history, workspace.lastCheckpoint())) {
    const inner = workspace.submodule(path);
    if (inner.hasState && inner.files.has(".git") && isRepository(inner.checkout.directory))
      await refreshWorkspace(inner);
  }
}

async function refreshRepository(workspace: Workspace): Promise<void> {
  const state = workspace.readState();
  const user = await readUserRepository(workspace.checkout, workspace.branch);
  const config = runConfigOf(workspace, user);
  const [refs, settings] = [changedKeys(state.refs, user.refs), changedKeys(state.config, config)];
  if (refs.length > 0) linkUserObjects(workspace, user);
  writePrivateSettings(workspace, user);
  redirectLinks(workspace, state.links);

  const gitDirectory = await runGitDirectory(workspace);
  if (!workspace.files.has(".git")) {
    const [branch, commit] = [`refs/heads/${workspace.branch}`, workspace.lastCheckpoint()];
    await createRunRepository(workspace, user, { head: `ref: ${branch}`, refs: new Map([[branch, commit]]) });
    await setRunIndex(workspace, commit);
  }
  linkLfsFiles(workspace);
  if (refs.length + settings.length === 0) return;
  // Record these first, so that a user's commit in the run's repository is never mistaken for the run's work.
  const known = new Set(state.userCommits);
  const fresh = [...new Set(userCommitsOf(user))].filter((commit) => !known.has(commit));
  const checkpoint = workspace.lastCheckpoint();
  const seenAfter = { ...state.seenAfter, ...Object.fromEntries(fresh.map((commit) => [commit, checkpoint])) };
  workspace.updateState({ userCommits: [...known, ...fresh], seenAfter });
  if (workspace.prefix === "") setGuardedHistory(workspace);

  const run =
    gitDirectory && refs.length > 0 && !gitDirectory.has("reftable") ? await readRunRepository(workspace) : undefined;
  if (gitDirectory && run) {
    const isUntouched = (name: string): boolean =>
      state.refs[name]?.startsWith("ref: ") || run.refs.get(name) === state.refs[name];
    // Git cannot have both `a` and `a/b`.
    const own = [...run.refs.keys()].filter((name) => !(name in state.refs));
    const isInTheWay = (name: string): boolean =>
      own.some((other) => withParents(other).includes(name) || withParents(name).includes(other));
    const updated = refs.filter((name) => name !== run.branch && isUntouched(name) && !isInTheWay(name));
    writeRefs(gitDirectory, new Map(updated.map((name) => [name, user.refs[name]])));
  }
  const text = settings.length > 0 ? gitDirectory?.read("config") : undefined;
  const current = text && (await parseConfig(workspace.history, text).catch(() => undefined));
  if (gitDirectory && current) {
    for (const key of settings.filter((key) => isEqual(current[key], state.config[key])))
      current[key] = config[key] ?? [];
    gitDirectory.write("config", formatConfig(current));
  }
  // The branch that is checked out catches up once the run has left it.
  const behind = run?.branch && state.refs[run.branch] ? { [run.branch]: state.refs[run.branch] ?? "" } : {};
  workspace.updateState({ refs: { ...user.refs, ...behind }, config });
}
