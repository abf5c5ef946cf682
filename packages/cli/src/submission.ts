import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Client } from "@fabro/client/client";
import type { NotificationTarget } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { envFilesAbove, envFilesBelow, secretsInFiles } from "@fabro/protocol/node/env-files";
import { locateHome } from "@fabro/protocol/node/home";
import { type Environment, Redactor, withSettings } from "@fabro/protocol/secrets";
import type { RunSpec } from "@fabro/protocol/spec";
import { plural } from "@fabro/protocol/text";
import { isOlderVersion, VERSION } from "@fabro/protocol/version";
import { Diagnostics } from "@fabro/workflow/diagnostics";
import { typedInput } from "@fabro/workflow/inputs";
import { type LoadedWorkflow, loadTask, loadWorkflow } from "@fabro/workflow/load";
import { environmentWith } from "@fabro/workflow/settings/providers";
import { readSource } from "@fabro/workflow/source";
import { UNDEFINED_RULE } from "@fabro/workflow/templates/report";
import { withDefaultAgent } from "./agent-checks.ts";
import { isOwn, repositoryFor } from "./connect.ts";
import { stopSupervisor } from "./daemon.ts";
import { checkModels } from "./model-checks.ts";
import { printProgress } from "./output.ts";
import { launcherFor, sandboxProblem } from "./placement.ts";
import type { SpecOptions } from "./spec-options.ts";
import { requireTrust } from "./trust/check.ts";
import { printDiagnostics } from "./views/diagnostics.ts";

/** A fabro inside the run is on the supervisor's own machine, and has no token. */
function withoutServer({ FABRO_SERVER: _server, ...env }: Environment): Environment {
  return env;
}

/** With the providers of the user's settings. Throws if those cannot be read. */
export function callerEnvironment(): Environment {
  const diagnostics = new Diagnostics();
  const { settings } = locateHome(process.env);
  const env = environmentWith(settings, process.env as Environment, diagnostics);
  if (diagnostics.errorCount > 0)
    throw new FabroError("invalid_workflow", `${settings} is not valid: ${printDiagnostics(diagnostics.list())}.`);
  return withoutServer(env);
}

/** The workflow with the flags laid over its settings. */
export function load(workflow: string | undefined, options: SpecOptions): LoadedWorkflow {
  const inputs = Object.fromEntries(
    Object.entries(options.input ?? {}).map(([name, text]) => [name, typedInput(text)]),
  );
  const goal = options.goalFile === undefined ? options.goal : readSource(options.goalFile).text.trim();
  const given = { home: locateHome(process.env), env: process.env as Environment, inputs, goal };
  const loaded =
    options.task === undefined ? loadWorkflow(workflow, given) : loadTask({ ...given, goal: options.task });
  const { settings } = loaded;
  // A model named on the command line is not the one that the settings' provider was for.
  const provider = options.provider ?? (options.model === undefined ? settings.provider : undefined);
  const sandbox = options.sandbox ?? loaded.sandbox;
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
  const flags = {
    bound_notices: notices.length > 0 ? notices.map(({ message }) => message) : undefined,
    sandbox: sandbox === "bubblewrap" ? loaded.bounds : undefined,
    launcher: launcherFor(loaded, options.on),
    model: options.model ?? settings.model,
    provider,
    permissions: options.permissions ?? settings.permissions,
    backend: options.backend ?? settings.backend,
    max_cost_usd: (options.maxCost ?? settings.max_cost_usd) || undefined,
    max_total_tokens: options.maxTotalTokens ?? settings.max_total_tokens,
    dry_run: options.dryRun ?? settings.dry_run,
    auto_approve: options.autoApprove ?? settings.auto_approve,
  };
  return {
    ...loaded,
    settings: { ...settings, ...flags },
    sandbox,
    labels: { ...loaded.labels, ...options.label },
  };
}

/** Why a valid workflow cannot run here, by topic. */
export async function obstaclesTo(
  loaded: LoadedWorkflow,
  options: SpecOptions,
): Promise<{ inputs?: string; sandbox?: string }> {
  const undefinedNames = loaded.diagnostics
    .filter(({ rule }) => rule === UNDEFINED_RULE)
    .map(({ message }) => /uses (.*), which/.exec(message)?.[1]);
  return {
    inputs:
      undefinedNames.length > 0
        ? `Not defined: ${[...new Set(undefinedNames)].join(", ")}. Pass each input as -I NAME=VALUE.`
        : undefined,
    sandbox: await sandboxProblem(loaded, options),
  };
}

/**
 * Loads and checks all that can be checked before a run exists, and takes the snapshot that it starts from.
 * With `mayAsk`, a terminal is asked for any trust that is missing.
 */
export async function specFor(
  runId: string,
  workflow: string | undefined,
  options: SpecOptions,
  mayAsk = false,
): Promise<{ spec: RunSpec; notifications: NotificationTarget[]; secrets: Environment; env: Environment }> {
  if (options.name === "last")
    throw new FabroError("usage", "A run cannot be named `last`, which means the newest run.");
  const read = load(workflow, options);
  const counts = printDiagnostics(read.diagnostics);
  if (!read.valid) throw new FabroError("invalid_workflow", `${workflow ?? read.slug} is not valid: ${counts}.`);
  // The search for an agent program runs what it finds on the settings' PATH, so consent comes first.
  await requireTrust(read, workflow, options, mayAsk);
  const loaded = await withDefaultAgent(read);
  // The program that was found may obey files of the repository's.
  if (loaded !== read) await requireTrust(loaded, workflow, options, mayAsk);
  const { graph, settings } = loaded;
  const obstacles = await obstaclesTo(loaded, options);
  if (obstacles.inputs) throw new FabroError("invalid_workflow", obstacles.inputs);
  if (obstacles.sandbox) throw new FabroError("unsupported", obstacles.sandbox);
  const { problem, warnings } = await checkModels(loaded);
  if (problem) throw new FabroError("model_not_configured", problem);
  if (loaded.notice) printProgress(loaded.notice);
  for (const warning of warnings) printProgress(`warning: ${warning}`, "yellow");

  const given = resolve(loaded.workingDirectory ?? ".");
  if (!existsSync(given))
    throw new FabroError("invalid_workflow", `run.working_dir is ${given}, which does not exist.`);
  const repository_root = await repositoryFor(given);
  const in_place =
    options.inPlace === true || loaded.inPlace || repository_root === undefined || settings.dry_run === true;
  if (options.from !== undefined && in_place && !settings.dry_run) {
    throw new FabroError("usage", "--from needs a git repository, and a run that is not in place.");
  }
  let git: RunSpec["git"];
  if (repository_root !== undefined && !settings.dry_run) {
    const [{ Repo }, { baseOf }] = await Promise.all([import("@fabro/git/repo"), import("@fabro/git/checkout")]);
    const redactor = new Redactor(withSettings(loaded.env, settings));
    redactor.add(secretsInFiles([...envFilesAbove(given, repository_root), ...envFilesBelow(repository_root)]));
    // In place, the snapshot serves only `fabro diff`, so a repository that git cannot read is no obstacle.
    git = await baseOf(new Repo(repository_root, process.env), runId, {
      from: options.from,
      start: given,
      author: settings.git_author,
      secrets: in_place ? [] : redactor.distinctValues,
    }).catch((error: unknown) => (in_place ? undefined : Promise.reject(error)));
  }
  const origin = { workflow_slug: loaded.slug, workflow_source: loaded.text, source_directory: given, repository_root };
  const spec = {
    name: options.name,
    goal: graph.attrs.goal ?? "",
    graph,
    settings,
    labels: loaded.labels,
    ...origin,
    in_place,
    git,
  };
  return {
    spec,
    env: withoutServer(loaded.env),
    secrets: loaded.secrets,
    notifications: settings.dry_run ? [] : loaded.notifications,
  };
}

/** An older supervisor might misread a new run, so an idle one is replaced, and a busy one is left to the user. */
export async function requireCurrentSupervisor(client: Client): Promise<void> {
  const { version, active_runs, install } = await client.health();
  const isIdleAndStale = (install?.changed || install?.fault) && active_runs === 0 && isOwn(client);
  if (!isOlderVersion(version, VERSION) && !isIdleAndStale) return;
  if (active_runs > 0 || !isOwn(client)) {
    const cause = `The supervisor is fabro ${version}, older than this ${VERSION}, and is ${isOwn(client) ? `busy with ${plural(active_runs, "run")}` : "not this home's"}.`;
    throw new FabroError("supervisor_outdated", `${cause} They carry on after: fabro server restart`);
  }
  await stopSupervisor(locateHome(process.env), { timeoutMs: 10_000, forGood: false });
}
