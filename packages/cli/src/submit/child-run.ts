// A run that another run's agent starts. Its workflow gives it a graph, and every setting is its parent's.
import { isAbsolute, relative, resolve } from "node:path";
import { childBaseOf, workspaceOf } from "@fabro/git";
import type { OwnRun } from "@fabro/integrations";
import type { Caps, Environment, RunSpec, RunSummary } from "@fabro/protocol";
import { FabroError, MAX_CHILD_DEPTH, Redactor, withSettings } from "@fabro/protocol";
import { Permissions } from "@fabro/protocol/spec";
import { envFilesBelow, isInside, locateHome, realPathOf, secretsInFiles } from "@fabro/system";
import { denyRulesIn, type LoadedWorkflow, readClaudeSettings } from "@fabro/workflow";
import { findWorkflow } from "@fabro/workflow/find";
import type { SpecOptions } from "./spec-options.ts";
import { type Submission, specFor } from "./submission.ts";

export interface Parent extends OwnRun {
  summary: RunSummary;
  spec: RunSpec;
  caps: Caps;
}

const refusal = (message: string): FabroError => new FabroError("unsupported", message);

/** A workflow that the agent wrote could read the user's files, or hand their keys to a program. */
function checkIsUsers(workflow: string, root: string): void {
  const home = locateHome(process.env).root;
  const path = realPathOf(resolve(findWorkflow(workflow, home)));
  const [inCheckout, inHome, inLibrary] = [root, home, `${home}/workflows`].map((place) =>
    isInside(path, realPathOf(place)),
  );
  const isWorkflow = /(?:\.(?:fabro|dot|gv)|\/workflow\.toml)$/.test(path);
  if (!isWorkflow || (!inLibrary && (inHome || !inCheckout)))
    throw refusal(
      "A workflow is read from the user's checkout, so give its name or its path there. For anything else, give a task.",
    );
}

function withSettingsOf(
  { spec, caps, permissions }: Parent,
  options: SpecOptions,
  loaded: LoadedWorkflow,
): LoadedWorkflow {
  // Diagnostics quote the user's files, which the agent may not be allowed to read.
  if (!loaded.valid)
    throw refusal("That workflow, or a settings file, is not valid. The user can see why with: fabro validate");
  const { settings: own } = loaded;
  const inherited = spec.settings;
  const levels = [inherited.permissions, permissions, own.permissions];
  const dry_run = options.dryRun || own.dry_run;
  const settings: RunSpec["settings"] = {
    ...inherited,
    ...caps,
    ...(options.model !== undefined && { model: options.model, provider: undefined }),
    inputs: own.inputs,
    permissions: Permissions.options.find((level) => levels.includes(level)),
    fabro_tools: (spec.parent?.depth ?? 0) + 1 < MAX_CHILD_DEPTH,
    dry_run,
    launcher: dry_run ? undefined : inherited.launcher,
    pull_request: undefined,
    bound_notices: undefined,
    resolved_models: undefined,
  };
  const requests = loaded.requests.filter(({ powers }) => powers.includes("read_outside"));
  return { ...loaded, settings, requests, diagnostics: [], inPlace: false, workingDirectory: undefined };
}

/** Call in the directory that the parent was submitted from, and with its environment. */
export async function specForChild(
  runId: string,
  workflow: string | undefined,
  options: SpecOptions,
  parent: Parent,
): Promise<Submission> {
  const { spec, summary, working_tree } = parent;
  const { git, settings, repository_root: root = "" } = spec;
  const env = process.env as Environment;
  const top = workspaceOf(summary, env);
  if (!top || !git)
    throw refusal("Only a run with a workspace of its own can start runs, and this one works in place.");
  if (options.autoApprove && !settings.auto_approve)
    throw refusal("auto_approve needs a person's consent, which this run does not have.");
  if (workflow !== undefined) checkIsUsers(workflow, root);
  const hasDenyRules = [...(settings.deny_rules ?? []), ...denyRulesIn(readClaudeSettings(".", env))].length > 0;
  const isGuarded =
    hasDenyRules ||
    [settings.permissions ?? "full", parent.permissions].some((level) => level !== "full") ||
    settings.hooks?.some(({ event }) => event === "pre_tool_use");
  if (options.verify !== undefined && isGuarded)
    throw refusal(
      "This run's commands are checked, and verify would not be. Ask for that command in the task instead.",
    );

  const workspace = working_tree ? top.isolatedBranch(working_tree) : top;
  const redactor = new Redactor(withSettings(env, settings));
  redactor.add(secretsInFiles([root, workspace.directory].flatMap(envFilesBelow)));
  const base = await childBaseOf(workspace, runId, { git, settings }, redactor.guardedValues);
  let { goal } = options;
  if (options.goalFile !== undefined) {
    if (hasDenyRules) throw refusal("This run has deny rules, so give the goal itself.");
    // From the commit, which has no ignored file and follows no link.
    const path = isAbsolute(options.goalFile)
      ? relative(workspace.directory, options.goalFile)
      : relative(root, resolve(options.goalFile));
    goal = await top.history.text(["cat-file", "blob", `${base.base_sha}:${path}`]).catch(() => {
      throw refusal(`${options.goalFile} is not a file of your workspace, or git ignores it. Give the goal itself.`);
    });
  }
  const inherit = (loaded: LoadedWorkflow): LoadedWorkflow => withSettingsOf(parent, options, loaded);
  const submission = await specFor(
    runId,
    workflow,
    { ...options, goal, goalFile: undefined, base, inherit },
    "library",
  );
  return {
    ...submission,
    spec: { ...submission.spec, parent: { run_id: parent.run_id, depth: (spec.parent?.depth ?? 0) + 1 } },
  };
}
