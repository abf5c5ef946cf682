import { Catalog, findOnPath, isLoggedIn, isSetUp, outputOf, payerOf } from "@fabro/models";
import type { AgentProgram, Environment, GraphNode } from "@fabro/protocol";
import {
  AGENT_PROGRAMS,
  GraphIndex,
  howToInstall,
  isGuarded,
  PROGRAM_NAMES,
  usesModel,
  whyUnguardable,
  withSettings,
} from "@fabro/protocol";
import type { LoadedWorkflow } from "@fabro/workflow";
import { agentOf, type StageAgent } from "@fabro/workflow/runtime";
import type { Check } from "../views/report.ts";

type NodeAgent = StageAgent & { node: GraphNode };

export function agentsOf({ graph, settings, env }: LoadedWorkflow): NodeAgent[] {
  const [index, catalog] = [new GraphIndex(graph), new Catalog(env)];
  return index
    .allNodes()
    .filter(usesModel)
    .map((node) => ({ node, ...agentOf(node, index, settings, catalog) }));
}

async function firstWhere(
  programs: readonly AgentProgram[],
  predicate: (program: AgentProgram) => Promise<boolean>,
): Promise<AgentProgram | undefined> {
  for (const program of programs) if (await predicate(program)) return program;
  return undefined;
}

/** Picks the program behind `backend=cli`. With no API key set, a logged-in program becomes the default backend. */
export async function withDefaultAgent(loaded: LoadedWorkflow): Promise<LoadedWorkflow & { notice?: string }> {
  const { settings } = loaded;
  if (settings.dry_run || !loaded.valid) return loaded;
  const env = withSettings(loaded.env, settings);
  const agents = agentsOf(loaded);
  const installed = (): AgentProgram[] => PROGRAM_NAMES.filter((name) => findOnPath(name, env));
  const catalog = new Catalog(env);
  const hasKey = [...catalog.providers.values()].some((provider) => isSetUp(provider, env));
  const lacksKey = (agent: NodeAgent): boolean =>
    !agent.program && !agent.node.attrs.backend && catalog.problemWith(agent) !== undefined;

  if (!hasKey && settings.backend === undefined && agents.some(lacksKey)) {
    const candidates = installed().filter((name) => name !== "gemini");
    const default_program = await firstWhere(candidates, (name) => isLoggedIn(name, env));
    if (default_program) {
      const notice = `No API key is set, so this run uses ${AGENT_PROGRAMS[default_program].title} and its login.`;
      return { ...loaded, settings: { ...settings, backend: "cli", default_program }, notice };
    }
  }
  if (!agents.some(({ program }) => program === "claude")) return loaded;
  const choices = installed();
  const canPay = async (name: AgentProgram): Promise<boolean> => (await payerOf(name, env, "key")).kind !== "none";
  const default_program = (choices.length > 1 && (await firstWhere(choices, canPay))) || choices[0];
  return { ...loaded, settings: { ...settings, default_program } };
}

async function problemWith(
  { node, program, provider, command }: NodeAgent,
  env: Environment,
  hasContainer: boolean,
): Promise<string | undefined> {
  if (program === undefined)
    return node.attrs.backend === "cli" && provider !== "scripted"
      ? `"${node.id}" has backend=cli, but no agent program serves ${provider}. Use backend=api, or acp.`
      : undefined;
  if (program !== "acp" && program !== "exec") {
    if (!hasContainer && !findOnPath(program, env))
      return `This run needs ${AGENT_PROGRAMS[program].title}, and ${program} is not on the PATH. Get it with: ${howToInstall(program)}`;
    // `payerOf` starts the program, which is slow, so it is called only when a gateway is set.
    return program === "claude" && env.ANTHROPIC_BASE_URL ? (await payerOf(program, env)).problem : undefined;
  }
  if (!command?.trim())
    return `"${node.id}" uses the backend ${program}, so it needs ${program}.command, or the setting run.agent.${program}.command.`;
  // Check only a plain name or an absolute path: an earlier stage may create a relative one.
  const [name] = /^(?:[\w.+-]+|\/[\w./+-]+)(?=\s|$)/.exec(command.trim()) ?? [];
  if (!name || hasContainer || (await outputOf("bash", ["--norc", "-c", 'command -v -- "$0"', name], env)))
    return undefined;
  return `${program}.command runs ${name}, which is not on the PATH. Install it, or give its full path.`;
}

/** Why the workflow's agent programs cannot be run here. */
export async function programProblems(loaded: LoadedWorkflow, agents: readonly NodeAgent[]): Promise<string[]> {
  const unguardable = agents.flatMap(({ node, program, command }) => {
    const why = command && isGuarded(node, loaded.settings) && whyUnguardable(program, command);
    return why ? `Stage "${node.id}": ${why}` : [];
  });
  // With a launcher the programs run on another machine, so this machine's PATH is not checked.
  if (loaded.settings.launcher || unguardable.length > 0) return unguardable.slice(0, 1);
  const env = withSettings(loaded.env, loaded.settings);
  const kinds = new Map(
    agents.map((agent) => [[agent.program, agent.provider, agent.command, agent.node.attrs.backend].join(), agent]),
  );
  const problems = await Promise.all(
    [...kinds.values()].map((agent) => problemWith(agent, env, Boolean(loaded.settings.sandbox?.container))),
  );
  return [...new Set(problems.filter((problem) => problem !== undefined))];
}

/** Agent programs are optional, so a missing one still passes. */
export function programChecks(env: Environment): Promise<Check[]> {
  const PAYERS = { login: "logged in", key: "not logged in, so the API key is billed", none: "with no login or key" };
  return Promise.all(
    PROGRAM_NAMES.map(async (program): Promise<Check> => {
      const name = AGENT_PROGRAMS[program].title;
      const path = findOnPath(program, env);
      if (!path) return { name, status: "pass", summary: `not installed. For backend=cli: ${howToInstall(program)}` };
      const [said, { kind }] = await Promise.all([outputOf(path, ["--version"], env), payerOf(program, env)]);
      const [version] = /\d+\.\d+\S*/.exec(said) ?? [];
      return version
        ? { name, status: "pass", summary: `${version} at ${path}, ${PAYERS[kind]}` }
        : { name, status: "warning", summary: `${path} does not run`, remediation: howToInstall(program) };
    }),
  );
}
