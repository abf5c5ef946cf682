import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Client } from "@fabro/client";
import type { Environment, NewImage, NotificationTarget, RunSpec } from "@fabro/protocol";
import {
  excerpt,
  FabroError,
  hasOwnDisk,
  isOlderVersion,
  plural,
  Redactor,
  slackEnvironmentIn,
  VERSION,
  withSettings,
} from "@fabro/protocol";
import { envFilesAbove, envFilesBelow, locateHome, secretsInFiles } from "@fabro/system";
import {
  Diagnostics,
  environmentWith,
  formatDiagnostic,
  type LoadedWorkflow,
  loadTask,
  loadWorkflow,
  readSource,
  typedInput,
} from "@fabro/workflow";
import { withDefaultAgent } from "../checks/agent-checks.ts";
import { checkModels, imageProblem, resolvedModels, textOnlyNodes } from "../checks/model-checks.ts";
import { isOwn, namedServer, repositoryFor } from "../connection/connect.ts";
import { stopSupervisor } from "../connection/daemon.ts";
import { checkImageCount, readImageFiles } from "../input/images.ts";
import { printProgress } from "../output.ts";
import { printDiagnostics } from "../views/diagnostics.ts";
import { withAgentSetup } from "./agent-setup.ts";
import { withImage } from "./container-image.ts";
import { launcherFor, sandboxProblem } from "./placement.ts";
import type { SpecOptions } from "./spec-options.ts";
import { type AskTrust, requireTrust, terminalPrompt } from "./trust/check.ts";

const DEFAULT_MAX_FIXES = 3;

/** Drops how this command reaches the supervisor. A `fabro` command inside the run is on its machine, and has no token. */
function withoutServer({ FABRO_SERVER: _server, FABRO_SUPERVISOR_CHILD: _child, ...env }: Environment): Environment {
  return env;
}

/** This process's environment, plus the providers in the user's settings. Throws if the settings are invalid. */
export function callerEnvironment(): Environment {
  const diagnostics = new Diagnostics();
  const { settings } = locateHome(process.env);
  const env = environmentWith(settings, process.env as Environment, diagnostics);
  if (diagnostics.errorCount > 0)
    throw new FabroError("invalid_workflow", `${settings} is not valid: ${printDiagnostics(diagnostics.list())}.`);
  return withoutServer(env);
}

const printed = new Set<string>();

/** Several attempts have the same warnings. */
const printOnce: typeof printProgress = (text, style) => {
  if (!printed.has(text)) printProgress(text, style);
  printed.add(text);
};

/** Loads the workflow, with the command-line flags overriding its settings. */
export function load(
  workflow: string | undefined,
  options: SpecOptions & { isAttemptOfProgram?: boolean },
): LoadedWorkflow {
  const inputs = Object.fromEntries(
    Object.entries(options.input ?? {}).map(([name, text]) => [name, typedInput(text)]),
  );
  const goal = options.goalFile === undefined ? options.goal : readSource(options.goalFile).text.trim();
  const given = {
    home: locateHome(process.env),
    env: process.env as Environment,
    inputs,
    goal,
    sandbox: options.sandbox,
    hasLauncher: options.on !== undefined,
  };
  const { verify: command, maxFixes = DEFAULT_MAX_FIXES } = options;
  const check = command === undefined ? undefined : { command, maxFixes };
  const loaded =
    options.task === undefined ? loadWorkflow(workflow, given) : loadTask({ ...given, goal: options.task, check });
  const { settings } = loaded;
  // The settings' provider belongs to the settings' model, so --model discards it.
  const provider = options.provider ?? (options.model === undefined ? settings.provider : undefined);
  const { sandbox, bounds } = loaded;
  if (bounds.container && options.preserveSandbox) bounds.container.preserve = true;
  const flagFor: Record<string, unknown> = {
    "run.agent.permissions": options.permissions,
    "run.limits.max_cost": options.maxCost,
    "run.limits.max_total_tokens": options.maxTotalTokens,
    "run.execution.mode": options.dryRun,
    "run.sandbox.provider": options.sandbox,
  };
  const notices = loaded.boundNotices.filter(
    ({ key }) => flagFor[key] === undefined && (sandbox === "bubblewrap" || !key.includes("bubblewrap")),
  );
  const launcher = launcherFor(loaded, options);
  const dry_run = options.dryRun ?? settings.dry_run;
  const flags = {
    bound_notices: notices.length > 0 ? notices.map(({ message }) => message) : undefined,
    sandbox: sandbox === "bubblewrap" || bounds.container ? bounds : undefined,
    // A dry run has no files to send, and must not start a sandbox that costs money.
    launcher: dry_run && hasOwnDisk({ launcher }) ? undefined : launcher,
    model: options.model ?? (options.isAttemptOfProgram ? undefined : settings.model),
    provider,
    permissions: options.permissions ?? settings.permissions,
    backend: options.backend ?? settings.backend,
    max_cost_usd: (options.maxCost ?? settings.max_cost_usd) || undefined,
    max_total_tokens: options.maxTotalTokens ?? settings.max_total_tokens,
    dry_run,
    auto_approve: options.autoApprove ?? settings.auto_approve,
  };
  return {
    ...loaded,
    settings: { ...settings, ...flags },
    labels: { ...loaded.labels, ...options.label },
  };
}

/** Why a valid workflow cannot run here, by topic. */
export async function checkCanRun(
  loaded: LoadedWorkflow,
  options: SpecOptions,
): Promise<{ inputs?: string; sandbox?: string }> {
  const { undefinedNames } = loaded;
  return {
    inputs:
      undefinedNames.length > 0
        ? `Not defined: ${undefinedNames.join(", ")}. Pass each input as -I NAME=VALUE.`
        : undefined,
    sandbox: await sandboxProblem(loaded, options),
  };
}

export interface Submission {
  spec: RunSpec;
  notifications: NotificationTarget[];
  secrets: Environment;
  env: Environment;
  images?: NewImage[];
}

/** A command prints its findings, and prompts for trust on a terminal. The library prints nothing. */
export type Caller = "command" | "library";

export interface SubmitOptions extends SpecOptions {
  /** Images that came from no file. */
  images?: NewImage[];
  isAttemptOfProgram?: boolean;
  base?: RunSpec["git"];
  /** Asks in place of the terminal. */
  askTrust?: AskTrust;
  /** For a child run: replaces the settings with those of its parent, whose sandbox and setup have been checked. */
  inherit?(loaded: LoadedWorkflow): LoadedWorkflow;
}

/** Loads and checks all that can be checked before a run exists, and takes the snapshot that it starts from. */
export async function specFor(
  runId: string,
  workflow: string | undefined,
  options: SubmitOptions,
  caller: Caller,
): Promise<Submission> {
  if (options.name === "last")
    throw new FabroError("usage", "A run cannot be named `last`, which means the newest run.");
  const { inherit } = options;
  const own = load(workflow, options);
  const read = inherit?.(own) ?? own;
  const ask = options.askTrust ?? (caller === "command" ? terminalPrompt() : undefined);
  const print = caller === "command" ? printOnce : (text: string): void => options.onWarning?.(text);
  const counts = printDiagnostics(read.diagnostics, print);
  if (!read.valid) {
    const errors = caller === "command" ? [] : read.diagnostics.filter(({ severity }) => severity === "error");
    const lines = [`${workflow ?? read.slug} is not valid: ${counts}.`, ...errors.map(formatDiagnostic)];
    throw new FabroError("invalid_workflow", lines.join("\n"));
  }
  // The search for an agent program runs what it finds on the settings' PATH, so consent comes first.
  await requireTrust(read, workflow, options, ask);
  const chosen = await withDefaultAgent(read);
  // The chosen program may read its own configuration from the repository, which needs trust too.
  if (chosen !== read) await requireTrust(chosen, workflow, options, ask);
  const { loaded, warnings: ofSetup } = inherit ? { loaded: chosen, warnings: [] } : withAgentSetup(chosen);
  const { graph, settings } = loaded;
  const problems = await checkCanRun(loaded, options);
  if (problems.inputs) throw new FabroError("invalid_workflow", problems.inputs);
  if (problems.sandbox && !inherit) throw new FabroError("unsupported", problems.sandbox);
  const { problem, warnings } = await checkModels(loaded);
  if (problem) throw new FabroError("model_not_configured", problem);
  const images = [...(await readImageFiles(options.image)), ...(options.images ?? [])];
  checkImageCount(images.length);
  const unseen = images.length > 0 && imageProblem(loaded);
  if (unseen) throw new FabroError("images_not_supported", unseen);
  if (chosen.notice) print(chosen.notice);
  for (const warning of [...warnings, ...ofSetup]) print(`warning: ${warning}`, "yellow");
  const { settings: withContainer } = inherit
    ? loaded
    : await withImage(loaded, {
        onProgress: (line) => caller === "command" && printProgress(line, "dim"),
        onWarning: (warning) => print(`warning: ${warning}`, "yellow"),
      });
  const slack_channel = settings.dry_run ? undefined : settings.slack_channel;
  if (
    slack_channel &&
    !slackEnvironmentIn(loaded.env) &&
    !namedServer() &&
    !existsSync(locateHome(process.env).slack.env)
  )
    print("warning: fabro has no Slack tokens, so this run gets no thread until you run: fabro slack init", "yellow");

  const given = resolve(loaded.workingDirectory ?? ".");
  if (!existsSync(given))
    throw new FabroError("invalid_workflow", `run.working_dir is ${given}, which does not exist.`);
  const repository_root = await repositoryFor(given);
  const in_place =
    options.inPlace === true || loaded.inPlace || repository_root === undefined || settings.dry_run === true;
  if (options.from !== undefined && in_place && !settings.dry_run) {
    throw new FabroError("usage", "--from needs a git repository, and a run that is not in place.");
  }
  let git = options.base;
  if (!git && repository_root !== undefined && !settings.dry_run) {
    const { Repo, baseOf } = await import("@fabro/git");
    const redactor = new Redactor(withSettings(loaded.env, settings));
    redactor.add(secretsInFiles([...envFilesAbove(given, repository_root), ...envFilesBelow(repository_root)]));
    const checkout = new Repo(repository_root, process.env);
    // A private key must not leave this machine, whatever its name.
    const untracked = hasOwnDisk(settings)
      ? await checkout.list(["ls-files", "-z", "--others", "--exclude-standard"])
      : [];
    redactor.add(secretsInFiles(untracked.map((path) => resolve(repository_root, path))));
    // In place, the snapshot serves only `fabro diff`, so a repository that git cannot read is no obstacle.
    git = await baseOf(checkout, runId, {
      from: options.from,
      start: given,
      author: settings.git_author,
      secrets: in_place ? [] : redactor.guardedValues,
    }).catch((error: unknown) => (in_place ? undefined : Promise.reject(error)));
  }
  if (git?.tree_with_secrets && repository_root !== undefined && hasOwnDisk(settings)) {
    const { Repo } = await import("@fabro/git");
    const paths = await new Repo(repository_root, process.env).changedPaths(git.base_sha, git.tree_with_secrets);
    print(
      `warning: Your uncommitted changes to these files hold a secret, so they stay here: ${excerpt(paths.join(", "), 200)}`,
      "yellow",
    );
    git = { ...git, tree_with_secrets: undefined };
  }
  if (hasOwnDisk(settings) && settings.hooks?.some(({ action }) => action.type === "script" && action.on_host))
    print(`warning: Hooks with sandbox = false run on ${settings.launcher?.name} too, not on this machine.`, "yellow");
  if (settings.launcher?.daytona) print("Your files and your model's key go to a Daytona sandbox.");
  const origin = { workflow_slug: loaded.slug, workflow_source: loaded.text, source_directory: given, repository_root };
  const spec = {
    name: options.name,
    goal: graph.attrs.goal ?? "",
    graph,
    text_only: textOnlyNodes(loaded),
    settings: { ...withContainer, ...resolvedModels(loaded), slack_channel },
    labels: loaded.labels,
    ...origin,
    in_place,
    git,
  };
  return {
    spec,
    images: images.length > 0 ? images : undefined,
    env: withoutServer(loaded.env),
    secrets: loaded.secrets,
    notifications: settings.dry_run ? [] : loaded.notifications,
  };
}

/** An older supervisor might misread a new run. Stops it if it is idle, and throws if it is busy. */
export async function requireCurrentSupervisor(client: Client): Promise<void> {
  const { version, active_runs, install } = await client.health();
  const isIdleAndStale = (install?.changed || install?.fault) && active_runs === 0 && isOwn(client);
  if (!isOlderVersion(version, VERSION) && !isIdleAndStale) return;
  if (active_runs > 0 || !isOwn(client)) {
    const cause = `The supervisor is fabro ${version}, older than this ${VERSION}, and is ${isOwn(client) ? `busy with ${plural(active_runs, "run")}` : "not this home's"}.`;
    throw new FabroError("supervisor_outdated", `${cause} Restart it; its runs will carry on: fabro server restart`);
  }
  await stopSupervisor(locateHome(process.env), { timeoutMs: 10_000, forGood: false });
}
