import { existsSync } from "node:fs";
import { dirname, extname, join, resolve } from "node:path";
import { Catalog } from "@fabro/models";
import type { Environment, Graph, LauncherSettings, NotificationTarget, RunSettings } from "@fabro/protocol";
import { messageOf } from "@fabro/protocol";
import { type Diagnostic, Diagnostics } from "./diagnostics.ts";
import { findWorkflow, onlyWorkflow, projectFileAbove, shown } from "./find.ts";
import { readRootGraph, slugOf } from "./read-graph.ts";
import { Reading } from "./reading.ts";
import { type BoundNotice, stricterBounds } from "./settings/bounds.ts";
import { isContainerEngine } from "./settings/container.ts";
import { type DaytonaChoice, daytonaIn } from "./settings/daytona.ts";
import { hooksIn } from "./settings/hooks.ts";
import { launchersIn } from "./settings/launchers.ts";
import { graphPathIn, type Layer, readLayer } from "./settings/layer.ts";
import { mcpServersIn } from "./settings/mcp-servers.ts";
import { notificationsIn } from "./settings/notifications.ts";
import { refuseProvidersIn, withProviders } from "./settings/providers.ts";
import { Settings } from "./settings/resolve.ts";
import { SecretReferences } from "./settings/secret-references.ts";
import { slackIn } from "./settings/slack.ts";
import { pathFrom, readSource, Source } from "./source.ts";
import { type TaskCheck, taskGraph, withCommand } from "./task-graph.ts";
import { devcontainerRequests } from "./trust/devcontainer.ts";
import { isUsersFile } from "./trust/ownership.ts";
import { type FileRead, readsOutside, requestsIn, type TrustRequest } from "./trust/requests.ts";

export interface LoadOptions {
  home: { root: string; settings: string };
  env: Environment;
  /** These override the settings. The goal is literal text, never a template. */
  inputs?: Record<string, unknown>;
  goal?: string;
  sandbox?: string;
  hasLauncher?: boolean;
}

/** Can be run only if `valid` is true. */
export interface LoadedWorkflow {
  graph: Graph;
  slug: string;
  text: string;
  settings: RunSettings;
  labels: Record<string, string>;
  /** From the settings and the caller. */
  inputs: Record<string, unknown>;
  notifications: NotificationTarget[];
  /** The values of the secret references in `settings`, and other values that must be redacted. */
  secrets: Environment;
  /** The caller's environment, plus the providers in the user's settings. */
  env: Environment;
  sandbox: string;
  bounds: NonNullable<RunSettings["sandbox"]>;
  /** The keys that ask for a limit or a rule which that sandbox cannot provide. */
  unsupportedKeys: string[];
  usesDevcontainer: boolean;
  /** Set if `sandbox` is "daytona". */
  daytona?: DaytonaChoice;
  boundNotices: BoundNotice[];
  /** What the repository's files ask for. `settings` already includes all of it, so check for consent before use. */
  requests: TrustRequest[];
  reads: FileRead[];
  launchers: LauncherSettings[];
  inPlace: boolean;
  workingDirectory: string | undefined;
  valid: boolean;
  diagnostics: Diagnostic[];
  /** Names that its templates use but nothing defines. A run is refused unless this is empty. */
  undefinedNames: string[];
}

/** The workflow's own settings: the TOML file given, or a `workflow.toml` beside the graph that names this graph. */
function ownLayer(path: string, diagnostics: Diagnostics): Layer | undefined {
  if (extname(path) === ".toml") return readLayer(readSource(path), diagnostics);
  const beside = join(dirname(path), "workflow.toml");
  if (!existsSync(beside)) return undefined;
  const source = readSource(beside);
  const isOurs = resolve(graphPathIn(readLayer(source, new Diagnostics()))) === resolve(path);
  return isOurs ? readLayer(source, diagnostics) : undefined;
}

function graphSource(path: string, own: Layer | undefined, diagnostics: Diagnostics): Source | undefined {
  if (!own || extname(path) !== ".toml") return readSource(path, own?.source);
  if (own.entries.size === 0 && diagnostics.errorCount > 0) return undefined;
  try {
    return readSource(graphPathIn(own), own.source);
  } catch (error) {
    const at = own.entries.get("workflow.graph")?.at ?? { source: own.source, offset: 0 };
    diagnostics.error(
      "unresolved_file_ref",
      at,
      messageOf(error),
      'Name the graph under [workflow], as graph = "file.fabro".',
    );
    return undefined;
  }
}

/** Loads a workflow by path or name, with all its settings files. Throws only if it cannot be found or read. */
export function loadWorkflow(argument: string | undefined, options: LoadOptions): LoadedWorkflow {
  const diagnostics = new Diagnostics();
  const path = findWorkflow(argument ?? onlyWorkflow(options.home.root), options.home.root);
  const own = ownLayer(path, diagnostics);
  return load({ path, own, source: graphSource(path, own, diagnostics) }, options, diagnostics);
}

/** A workflow of one agent, whose prompt is the goal, under the settings of the current directory. */
export function loadTask({ check, ...options }: LoadOptions & { goal: string; check?: TaskCheck }): LoadedWorkflow {
  const path = "exec.fabro";
  // The command is the user's shell line, and no template, so it goes in after the graph is read.
  const source = new Source(path, taskGraph(check && { ...check, command: "true" }));
  const loaded = load({ path, source }, options, new Diagnostics());
  return check ? { ...loaded, graph: withCommand(loaded.graph, check.command), text: taskGraph(check) } : loaded;
}

/** Leaves out paths that the user passed as inputs, since those need no consent. */
function readsOf(file: Source, inputs: Record<string, unknown> = {}): FileRead[] {
  const given = Object.values(inputs).map((input) => pathFrom(file, String(input)));
  return [...file.filesRead].filter((path) => !given.includes(path)).map((path) => ({ file: file.path, path }));
}

function load(
  { path, own, source }: { path: string; own?: Layer; source?: Source },
  options: LoadOptions,
  diagnostics: Diagnostics,
): LoadedWorkflow {
  const [user, project] = [options.home.settings, projectFileAbove(dirname(path))].map((file) =>
    file && existsSync(file) ? readLayer(readSource(shown(file)), diagnostics) : undefined,
  );
  const layers = [user, project, own].filter((layer) => layer !== undefined);
  const isUsers = (file: Source): boolean => file === user?.source || isUsersFile(file.path, options.home.root);
  const usersLayers = layers.filter((layer) => isUsers(layer.source));
  refuseProvidersIn(
    layers.filter((layer) => layer !== user),
    diagnostics,
  );
  const env = withProviders(options.env, user, diagnostics);
  const settings = new Settings(layers, diagnostics);
  const users = new Settings(usersLayers, diagnostics);
  const bounds = stricterBounds(users, settings, env);

  const configured = settings.get<Record<string, unknown>>("run.inputs") ?? {};
  // Through JSON, so that a TOML date is text here as it is in the journal.
  const inputs = JSON.parse(JSON.stringify({ ...configured, ...options.inputs }));
  const dollarNames = layers.some(({ hasOldVars }) => hasOldVars) ? Object.keys(configured) : [];
  const fillOptions = { inputs, dollarNames, goal: options.goal ?? settings.goal(inputs, env, dollarNames) };
  const slug = slugOf(path);
  const graph = source
    ? readRootGraph(source, fillOptions, new Reading(diagnostics, new Catalog(env)))
    : { name: slug, attrs: {}, nodes: [], edges: [] };
  const references = new SecretReferences();
  const sandbox = options.sandbox ?? bounds.provider;
  const container = isContainerEngine(sandbox) && {
    engine: sandbox,
    ...settings.container().basics(diagnostics),
    ...bounds.container,
  };
  const daytona = sandbox === "daytona" ? daytonaIn(users, settings, diagnostics) : undefined;
  const forRun = settings.forRun({ inputs, goal: graph.attrs.goal ?? "" }, container !== false);
  const runSettings = {
    ...forRun,
    ...bounds.settings,
    env: references.variables(forRun.env),
    hooks: hooksIn(layers, usersLayers, references, diagnostics),
    mcp_servers: mcpServersIn(layers, references, diagnostics),
  };
  const { targets, slackChannel } = notificationsIn(
    layers,
    { env: options.env, slack: slackIn(user) },
    references,
    diagnostics,
  );

  const context = {
    users,
    merged: settings,
    env: { ...env, ...references.secrets },
    isSentAway: options.hasLauncher === true || daytona !== undefined,
  };
  // A graph shares `filesRead` with the TOML file that names it, so one of the two is enough.
  const reads = [project?.source, own?.source ?? source].flatMap((file) =>
    file && !isUsers(file) ? readsOf(file, options.inputs) : [],
  );
  const usesDevcontainer = settings.container().get("devcontainer") === true;
  const requests = [
    ...(usesDevcontainer ? devcontainerRequests(settings.get("run.working_dir") ?? ".") : []),
    ...layers.flatMap((layer) => (isUsers(layer.source) ? [] : requestsIn(layer, context))),
    ...readsOutside(reads),
  ];
  return {
    graph,
    slug,
    text: source?.text ?? "",
    settings: { ...runSettings, slack_channel: slackChannel },
    env,
    secrets: references.secrets,
    labels: settings.get<Record<string, string>>("run.metadata") ?? {},
    inputs,
    notifications: targets,
    sandbox,
    bounds: container
      ? { readable: [], writable: [], network: container.network_mode !== "none", container }
      : bounds.bubblewrap,
    unsupportedKeys: [...new Set([users, settings].flatMap((each) => each.container().unsupportedBy(sandbox)))],
    usesDevcontainer,
    daytona,
    boundNotices: bounds.notices,
    requests,
    reads,
    launchers: launchersIn(user),
    inPlace: settings.get("run.sandbox.local.worktree_mode") === "never",
    workingDirectory: settings.get("run.working_dir"),
    valid: diagnostics.errorCount === 0,
    diagnostics: diagnostics.list(),
    undefinedNames: [...diagnostics.undefinedNames],
  };
}
