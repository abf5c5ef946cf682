import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import {
  createRunBranch,
  createWorkspace,
  gitlinksIn,
  isIgnoredDirectory,
  readRunBranch,
  refreshWorkspace,
  removeLinkedRecords,
  reopenWorkspace,
  restoreInherited,
  restorePrivateDirectory,
  restoreUncommitted,
  uncommittedFilesIn,
  Workspace,
} from "@fabro/git";
import type { Environment, RunSpec } from "@fabro/protocol";
import { excerpt, messageOf, notice, shortId, workingDirectoryOf } from "@fabro/protocol";
import { processEnvironment } from "@fabro/sandbox";
import { isInside, PROCESS_MARKER } from "@fabro/system";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";

type Git = NonNullable<RunSpec["git"]>;

const MAX_UNCOMMITTED_NAMED = 200;

/** Instructions and skills, which people often keep out of git. */
const AGENT_FILES = [
  ...["AGENTS.md", "GEMINI.md", "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"],
  ...[".claude/rules", ".claude/skills", ".claude/commands", ".agents/skills"].flatMap((path) => [
    path,
    `**/${path}`,
    `**/${path}/**/*`,
  ]),
];
/** These may hold keys, so they are copied only for the program that reads them. */
const CLAUDE_SETTINGS = [
  ".claude/settings.json",
  ".claude/settings.local.json",
  ".claude/agents",
  ".claude/hooks",
  ".mcp.json",
].flatMap((path) => [path, `**/${path}`]);

/** The runs whose first stage comes straight after their workspace was made. */
const needsNoRefresh = new WeakSet<RunSpec>();

/** Our own git and cp commands carry the run's marker, so that a relaunch finds any that outlived their worker. */
export function helperEnvironment({ runId, env }: Pick<RunContext, "runId" | "env">): Environment {
  return { ...processEnvironment(runId, env, {}).env, [PROCESS_MARKER]: `${runId}/git/` };
}

/** The run's workspace, or the working tree of an isolated branch at `directory`. A run in place has none. */
export function workspaceOf(
  run: Pick<RunContext, "runId" | "env" | "spec">,
  directory?: string,
): Workspace | undefined {
  const { workspace, repository_root: root } = run.spec;
  if (!workspace || root === undefined) return undefined;
  return Workspace.at(workspace.directory, root, helperEnvironment(run)).sibling(directory ?? workspace.directory);
}

/** The options that `createWorkspace` needs from the run. */
export function workspaceOptionsOf({ runId, env, spec }: RunContext): {
  start: string;
  copy: readonly string[] | undefined;
  alsoCopy: string[];
  env: Environment;
  fromSettings: string[];
} {
  return {
    start: spec.source_directory,
    copy: spec.settings.workspace_copy,
    alsoCopy: [...AGENT_FILES, ...(spec.settings.uses_claude_code ? CLAUDE_SETTINGS : [])],
    env: processEnvironment(runId, env, spec.settings).env,
    fromSettings: Object.keys(spec.settings.env ?? {}),
  };
}

/** What else to do for a new workspace: while git writes its files, and before it is reported as ready. */
interface WhileMaking {
  duringCheckout(): void;
  onMade(): Promise<void>;
}

/** Creates the run's workspace, or reopens and repairs it after a relaunch. */
export async function openWorkspace(run: RunContext, whileMaking: WhileMaking): Promise<void> {
  const { git } = run.spec;
  const workspace = workspaceOf(run);
  if (!workspace || !git) return;
  try {
    if (!run.state.hasWorkspace || !existsSync(workspace.directory))
      return await makeWorkspace(run, workspace, git, whileMaking);
    await reopenWorkspace(workspace, git);
  } catch (error) {
    throw new RunFailure(`The workspace could not be made: ${messageOf(error)}`, "bootstrap_failed");
  }
}

async function makeWorkspace(
  run: RunContext,
  workspace: Workspace,
  git: Git,
  { duringCheckout, onMade }: WhileMaking,
): Promise<void> {
  const { spec, state, reporter } = run;
  const { checkout, branch, root } = workspace;
  const wasLost = state.hasWorkspace;
  if (wasLost)
    reporter.emit(
      notice("warn", "workspace_recreated", "The workspace is missing. Recreating it from the last checkpoint."),
    );
  await reporter.synced();
  if (wasLost || existsSync(root)) await removeLinkedRecords(workspace, workspace.directory);
  mkdirSync(root, { recursive: true, mode: 0o700 });
  if (spec.settings.sandbox) writeFileSync(workspace.sandboxMarker, "");

  const first = state.headSha ?? git.base_sha;
  const hasHistory =
    wasLost && (workspace.hasState || (await readRunBranch(checkout, branch)).checkpoint !== undefined);
  if (wasLost && !hasHistory) await createRunBranch(checkout, branch, first);
  if (wasLost) await restorePrivateDirectory(workspace, git);
  const commit = wasLost ? workspace.lastCheckpoint() : first;
  let uncommitted: string[] = [];
  const { leftBehind, hidesUntracked } = await createWorkspace(workspace, {
    ...workspaceOptionsOf(run),
    base: git.base_sha,
    commit,
    workBase: commit === git.start_sha ? git.start_base_sha : undefined,
    treeWithSecrets: git.tree_with_secrets,
    clean: git.clean,
    onCopiesPlanned: () => run.copies.copierFor(workspace, helperEnvironment(run)).stageEarly(),
    async duringCheckout() {
      if (wasLost) return;
      const branching = Promise.all([
        uncommittedFilesIn(checkout, git.base_sha),
        createRunBranch(checkout, branch, first),
      ]);
      duringCheckout();
      [uncommitted] = await branching;
    },
  });
  const isFromStep = !wasLost && (await restoreInheritedSteps(run, workspace, ""));
  const { steps, secretFiles: withheld } = run.runState;
  // The snapshot is gone if someone has deleted the source run's directory.
  const inherited =
    !wasLost &&
    !isFromStep &&
    steps.lastSnapshot &&
    (await workspace.history.resolve(`${steps.lastSnapshot}^{commit}`));
  if (inherited) await restoreUncommitted(workspace, inherited, withheld);
  else if (!isFromStep && withheld.length > 0) warnOfMissingFiles(run, withheld);
  mkdirSync(workingDirectoryOf(spec), { recursive: true });

  await warnOfIgnoredStart(run, workspace, relative(checkout.directory, spec.source_directory));
  if (wasLost || (git.start_sha && !isFromStep && !inherited)) await warnOfSubmodules(run, workspace);
  warnOfOutwardLinks(run, workspace);
  if (uncommitted.length > 0) {
    const message = `The run starts from a commit of your uncommitted files. A merge of the run's branch therefore includes: ${excerpt(uncommitted.join(", "), 200)}`;
    reporter.emit(notice("info", "uncommitted_included", message));
  }
  const secretFiles = (workspace.readState().secretFiles ?? []).map(([path]) => path);
  if (secretFiles.length > 0 && !wasLost) {
    const message = `These uncommitted files hold a secret, so they were copied to the workspace but are left out of commits: ${excerpt(secretFiles.join(", "), 200)}`;
    reporter.emit(notice("info", "secret_not_in_base", message));
  }
  await onMade();
  if (!spec.settings.prepare?.length) needsNoRefresh.add(spec);
  reporter.emit({
    event: "workspace.ready",
    properties: { uncommitted: uncommitted.length > 0 ? uncommitted.slice(0, MAX_UNCOMMITTED_NAMED) : undefined },
  });
  if (hidesUntracked && !wasLost && !git.clean) {
    const message =
      "Your untracked files are not in the workspace, since status.showUntrackedFiles is no. Use git add on any that the run needs.";
    reporter.emit(notice("info", "untracked_not_copied", message));
  }
  // What the agent needs of these is copied, or is read from the checkout.
  const missing = leftBehind.filter(
    (path) => !/(?:^|\/)(?:\.claude(?:\/settings.*)?|\.agents|\.mcp\.json)$/.test(path),
  );
  if (missing.length === 0) return;
  const message = `These git-ignored paths were not copied: ${excerpt(missing.join(", "), 400)}. List any that the run needs under [run.workspace] copy.`;
  reporter.emit(notice("info", "ignored_not_copied", message));
}

/** For a fork from a step: brings a new working tree to its newest inherited snapshot, if it has one. */
export async function restoreInheritedSteps(run: RunContext, workspace: Workspace, name: string): Promise<boolean> {
  const snapshot = run.runState.steps.snapshots.get(name)?.newest;
  if (snapshot === undefined) return false;
  warnOfMissingFiles(run, await restoreInherited(workspace, snapshot));
  return true;
}

function warnOfMissingFiles({ reporter }: RunContext, paths: readonly string[]): void {
  const message = `No snapshot holds these files, so they are not as they were: ${excerpt(paths.join(", "), 400)}`;
  if (paths.length > 0) reporter.emit(notice("warn", "files_not_restored", message));
}

/** Updates the workspace's copy of the user's branches and git settings. A failure only warns. */
export async function refreshBeforeStage(run: RunContext): Promise<void> {
  const workspace = workspaceOf(run);
  if (!workspace || !run.state.hasWorkspace || needsNoRefresh.delete(run.spec)) return;
  await refreshWorkspace(workspace).catch((error: unknown) =>
    run.reporter.emit(
      notice(
        "warn",
        "refresh_failed",
        `The run's copy of your branches and git settings may be out of date: ${messageOf(error)}`,
      ),
    ),
  );
}

async function warnOfIgnoredStart({ reporter }: RunContext, { git }: Workspace, start: string): Promise<void> {
  if (start === "" || !(await isIgnoredDirectory(git, start))) return;
  const message = `Git ignores ${start}, so what the run writes there is neither committed nor applied. To work on its files, run with --in-place.`;
  reporter.emit(notice("warn", "start_directory_ignored", message));
}

function warnOfOutwardLinks({ spec, reporter }: RunContext, workspace: Workspace): void {
  const outward = Object.entries(workspace.readState().links).filter(
    ([, { actual }]) => !isInside(actual, workspace.top),
  );
  if (outward.length === 0) return;
  const links = excerpt(outward.map(([path, { actual }]) => `${path} -> ${actual}`).join(", "), 400);
  const effect = spec.settings.sandbox
    ? spec.settings.sandbox.container
      ? "The container does not have those places."
      : "The sandbox shows those places only if [run.sandbox.bubblewrap] lists them."
    : "What the run writes through them changes your own files at once, and is not in its diff.";
  reporter.emit(notice("warn", "links_leave_workspace", `These links lead out of the repository: ${links}. ${effect}`));
}

/** For a workspace that is made from a checkpoint. */
async function warnOfSubmodules({ spec, reporter }: RunContext, workspace: Workspace): Promise<void> {
  const paths = (await gitlinksIn(workspace.history, workspace.lastCheckpoint())).map(({ path }) => path);
  if (paths.length === 0) return;
  const source = spec.fork_source_ref?.source_run_id;
  const cause = `Checkpoints do not save edits inside submodules, so these submodules start unedited: ${excerpt(paths.join(", "), 400)}.`;
  const step = source ? ` See the source run's edits with: fabro diff ${shortId(source)}` : "";
  reporter.emit(notice("warn", "submodules_not_restored", cause + step));
}
