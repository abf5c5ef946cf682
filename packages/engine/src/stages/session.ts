import { join } from "node:path";
import { untilAborted, withChildController } from "@fabro/agent/abort";
import type { ExternalSession } from "@fabro/agent/external/external-agent";
import { runAgent } from "@fabro/agent/loop";
import type { McpConnections } from "@fabro/agent/mcp/connect";
import { DRY_RUN, Models } from "@fabro/agent/models/models";
import { findSkills, projectPaths, readMemory } from "@fabro/agent/project";
import type { Session, StageSteers } from "@fabro/agent/session";
import { SubAgents } from "@fabro/agent/sub-agents";
import { codingSystemPrompt, toollessSystemPrompt } from "@fabro/agent/system-prompt";
import { codingTools } from "@fabro/agent/tools/coding-tools";
import { subAgentTools } from "@fabro/agent/tools/sub-agent-tools";
import type { Tool, Workplace } from "@fabro/agent/tools/tool";
import { useSkillTool } from "@fabro/agent/tools/use-skill";
import { agentEnvironment, isGuarded } from "@fabro/protocol/backends";
import { Catalog, type ModelChoice } from "@fabro/protocol/models";
import type { Reporter } from "@fabro/protocol/reporter";
import { agentOf } from "@fabro/workflow/stage-agent";
import { fillScriptFrom } from "@fabro/workflow/templates/script";
import { threadOf } from "../fidelity.ts";
import { corrections } from "../preamble.ts";
import type { StageContext } from "../run-context.ts";
import { sandboxAt } from "../sandbox.ts";
import { learnSecrets } from "../secrets.ts";
import { statusFileStamp } from "./output.ts";
import { permissionsOf } from "./permissions.ts";
import { placeOf } from "./processes.ts";
import { guardOf } from "./tool-guard.ts";

const AS_SUB_AGENT = "You are a sub-agent. Another agent gave you the task below, and reads only your last reply.";

/** Journals what the session is fixed to: its model, and what it is told of the project. */
export async function startSession(stage: StageContext, reporter: Reporter): Promise<void> {
  const { run, lane, node, progress } = stage;
  const { env, position } = run;
  const { cwd } = placeOf(stage);
  // A copy that failed is for the first command to report.
  await untilAborted(
    run.copies.ready(projectPaths(cwd)).catch(() => {}),
    stage.signal,
  );
  learnSecrets(run);
  const sandbox = sandboxAt(run, lane.directory);
  const thread_id = threadOf(stage);
  const thread = lane.threads.get(thread_id ?? "");
  const agent = agentOf(node, run.graph, run.spec.settings, new Catalog(env));
  const { program } = agent;
  const { provider, model } = position.isDryRun ? DRY_RUN : thread && thread.program === program ? thread : agent;
  // An external agent reads the project's instructions itself.
  const isFresh = !thread && !position.isDryRun && program === undefined;
  const memory = isFresh && node.attrs.project_memory !== false ? readMemory(cwd, model, sandbox) : undefined;
  const skills =
    isFresh && node.kind === "agent" ? findSkills(cwd, env.FABRO_HOME || join(env.HOME ?? "/", ".fabro"), sandbox) : [];
  const project = { memory, skills: skills.length > 0 ? skills : undefined };
  const properties = {
    provider,
    model,
    program,
    visit: progress.visit,
    thread_id,
    old_status_file: statusFileStamp(stage),
    ...project,
  };
  reporter.emit({ event: "agent.session.started", properties });
}

type Given = Pick<Session, "id" | "reporter" | "signal"> & {
  choice: ModelChoice;
  workplace: Workplace;
  steers: StageSteers;
};

function sessionOf(stage: StageContext, { choice, workplace, ...given }: Given): Session {
  const { run, node, progress } = stage;
  const { settings, source_directory } = run.spec;
  const { visit, conversation } = progress;
  const { project } = conversation;
  const catalog = new Catalog(run.env);
  const fallbacks = run.position.isDryRun ? [] : catalog.chainOf(choice, settings.fallbacks).slice(1);
  const date = (run.position.startedAt ?? progress.startedAt).slice(0, 10);
  const hasTools = node.kind === "agent";
  return {
    ...given,
    visit,
    conversation,
    models: new Models(run.env, source_directory, node.attrs.speed ?? settings.speed),
    chain: [choice, ...fallbacks.filter((fallback) => catalog.problemWith(fallback) === undefined)],
    reached: run.position.reached,
    maxTokens: node.attrs.max_tokens,
    effort: node.attrs.reasoning_effort ?? settings.reasoning_effort,
    system: hasTools ? codingSystemPrompt({ cwd: workplace.cwd, date, project }) : toollessSystemPrompt(project),
    tools: hasTools ? [...codingTools(workplace), ...(project?.skills ? [useSkillTool(project.skills)] : [])] : [],
    guard: guardOf(stage),
    workplace: { ...workplace, maxOutputBytes: node.attrs.max_tool_output },
  };
}

async function runExternalSession(stage: StageContext, given: Given): Promise<void> {
  const { run, node, progress } = stage;
  const { settings } = run.spec;
  const { runExternalAgent } = await import("@fabro/agent/external/driver");
  return runExternalAgent({
    ...given,
    program: progress.session?.properties.program as ExternalSession["program"],
    command: agentOf(node, run.graph, settings, new Catalog(run.env)).command,
    visit: progress.visit,
    conversation: progress.conversation,
    effort: node.attrs.reasoning_effort ?? settings.reasoning_effort,
    hasTools: node.kind === "agent",
    env: agentEnvironment(run.env, settings),
    passedNames: settings.env_pass ?? [],
    isGuarded: isGuarded(node, { ...settings, permissions: permissionsOf(stage) }),
    // A login lies in the home, which a sandbox hides unless the settings show it.
    preferredPayer: settings.agent_auth ?? (settings.sandbox && "key"),
    guard: guardOf(stage),
    workplace: { ...given.workplace, maxOutputBytes: node.attrs.max_tool_output },
  });
}

/** Runs the stage's conversation to its next end. Its MCP servers and sub-agents last no longer. */
export async function runSession(stage: StageContext, given: Given): Promise<void> {
  const { run, node, progress } = stage;
  if (progress.session?.properties.program !== undefined) return runExternalSession(stage, given);
  const plain = sessionOf(stage, given);
  if (node.kind !== "agent" || run.position.isDryRun) return runAgent(plain);

  const shared = [...plain.tools];
  const briefing = (): string =>
    [AS_SUB_AGENT, corrections(run.steering.history(progress.id))].filter(Boolean).join("\n\n");
  const subAgents = new SubAgents({ ...plain, tools: shared }, given.steers, briefing);
  const own = [...shared, ...subAgentTools(subAgents)];
  await withChildController([given.signal], async (lifetime) => {
    const connecting = connectServers(stage, { ...plain, signal: lifetime.signal }, [shared, own]);
    try {
      // An interrupt does not wait for the servers. Their tools then come with a later request.
      await untilAborted(connecting, given.steers.roundSignal()).catch(() => {});
      await subAgents.reportLost();
      await runAgent({ ...plain, tools: own });
    } finally {
      await subAgents.closeAll();
      lifetime.abort();
      await (await connecting)?.close();
    }
  });
}

async function connectServers(
  { run }: StageContext,
  session: Session,
  toolLists: Tool[][],
): Promise<McpConnections | undefined> {
  const { mcp_servers = [] } = run.spec.settings;
  if (mcp_servers.length === 0) return undefined;
  const servers = mcp_servers.map((server) => ({
    ...server,
    script: server.script && fillScriptFrom(run.env, server.script),
  }));
  const connections = await (await import("@fabro/agent/mcp/connect")).connectMcp(servers, run.env, session);
  for (const tools of toolLists) tools.push(...connections.tools);
  return connections;
}
