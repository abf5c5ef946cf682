// Assembles a stage's agent from its model, prompt, tools, sub-agents and MCP servers, or runs an external agent.
import { Catalog, type ModelChoice } from "@fabro/models";
import { Models } from "@fabro/models/client";
import type { Environment, NodeAttributes, RunSettings } from "@fabro/protocol";
import { agentEnvironment } from "@fabro/protocol";
import { untilAborted, withChildController } from "@fabro/system";
import type { ExternalSession } from "./external/external-agent.ts";
import { runAgent } from "./loop/run-agent.ts";
import type { McpConnections } from "./mcp/connect.ts";
import { RUN_TOOLS } from "./mcp/run-tools.ts";
import { laterPlaceOf } from "./prompt/project.ts";
import { describeRules } from "./prompt/rules.ts";
import { listedAmong } from "./prompt/skills.ts";
import { codingSystemPrompt, toollessSystemPrompt } from "./prompt/system-prompt.ts";
import type { Session, StageSteers } from "./session.ts";
import { SubAgents } from "./sub-agents.ts";
import { askUserTool } from "./tools/ask-user.ts";
import { codingTools } from "./tools/coding-tools.ts";
import { planTool } from "./tools/plan.ts";
import { subAgentTools } from "./tools/sub-agent-tools.ts";
import { useSkillTool } from "./tools/use-skill.ts";

const AS_SUB_AGENT = "You are a sub-agent. Another agent gave you the task below, and reads only your last reply.";

export interface StageRequest
  extends Pick<
    Session,
    | "id"
    | "visit"
    | "conversation"
    | "reached"
    | "guard"
    | "askUser"
    | "steps"
    | "toolEnvironment"
    | "reporter"
    | "signal"
  > {
  choice: ModelChoice;
  steers: StageSteers;
  env: Environment;
  /** With any references to variables in the MCP servers' scripts filled in. */
  settings: RunSettings;
  attrs: NodeAttributes;
  /** Where the run was submitted. */
  sourceDirectory: string;
  /** The day on which the run began, so that the system prompt never changes. */
  date: string;
  hasTools: boolean;
  /** What the workflow adds to the system prompt. */
  systemPrompt?: string;
  /** Set if another program is the agent. */
  external?: Pick<ExternalSession, "program" | "command" | "isGuarded">;
  /** The text of the run's earlier steers, for a new sub-agent. */
  corrections(): string;
  /** Runs `work`. An undo aborts it, cuts the conversation, and runs it again. */
  undoably(work: (signal: AbortSignal) => Promise<void>): Promise<void>;
}

/** Runs a stage's conversation until the agent finishes, then stops its MCP servers and sub-agents. */
export async function runStageSession(given: StageRequest): Promise<void> {
  const { settings, attrs, external, steers } = given;
  const request = {
    ...given,
    effort: attrs.reasoning_effort ?? settings.reasoning_effort,
    toolEnvironment: { ...given.toolEnvironment, maxOutputBytes: attrs.max_tool_output },
  };
  const servers = [...(settings.mcp_servers ?? []), ...(given.toolEnvironment.openRunTools ? [RUN_TOOLS] : [])];
  if (external) {
    const { runExternalAgent } = await import("./external/driver.ts");
    const session = {
      ...request,
      ...external,
      env: agentEnvironment(given.env, settings),
      mcpServers: given.hasTools ? servers : [],
      runEnv: given.env,
      passedNames: settings.env_pass ?? [],
      // A login is stored in the home directory, which a sandbox hides by default, so prefer the key there.
      preferredPayer: settings.agent_auth ?? (settings.sandbox && ("key" as const)),
    };
    return given.undoably((signal) => runExternalAgent({ ...session, signal }));
  }
  const plain = sessionOf(request);
  if (!given.hasTools || settings.dry_run) return given.undoably((signal) => runAgent({ ...plain, signal }));

  const shared = [...plain.tools];
  let serverInstructions = "";
  const equipped = { ...plain, serverInstructions: () => serverInstructions };
  const briefing = (): string => [AS_SUB_AGENT, given.corrections()].filter(Boolean).join("\n\n");
  const subAgents = new SubAgents({ ...equipped, tools: shared }, steers, briefing);
  const own = [
    ...shared,
    planTool,
    ...subAgentTools(subAgents),
    ...(given.askUser ? [askUserTool(given.askUser, plain)] : []),
  ];
  const builtIn = [shared, own].map((tools) => ({ tools, count: tools.length }));
  const connect = async (session: Session): Promise<McpConnections | undefined> => {
    if (servers.length === 0) return undefined;
    const { connectMcp, describeServers, mcpTools } = await import("./mcp/connect.ts");
    return connectMcp(servers, given.env, session, (links) => {
      for (const { tools, count } of builtIn) tools.splice(count, tools.length, ...mcpTools(links));
      serverInstructions = session.toolEnvironment.redactor.text(describeServers(links));
    });
  };
  await withChildController([given.signal], async (lifetime) => {
    const connecting = connect({ ...plain, signal: lifetime.signal });
    try {
      // An interrupt does not wait for the servers. Their tools then come with a later request.
      await untilAborted(connecting, steers.roundSignal()).catch(() => {});
      await subAgents.reportLost();
      await given.undoably((signal) =>
        runAgent({ ...equipped, tools: own, signal }).finally(() => subAgents.closeAll()),
      );
    } finally {
      lifetime.abort();
      await (await connecting)?.close();
    }
  });
}

function sessionOf(request: StageRequest): Session {
  const { choice, env, settings, attrs, toolEnvironment, date, hasTools, systemPrompt } = request;
  const { project, rules } = request.conversation;
  const { cwd } = toolEnvironment;
  const prompt = hasTools ? codingSystemPrompt({ cwd, date, project }) : toollessSystemPrompt(project);
  const catalog = new Catalog(env);
  const fallbacks = settings.dry_run ? [] : catalog.fallbacksOf(choice, settings);
  const site = { ...toolEnvironment, env, vendor: catalog.vendorOf(choice), settings };
  const skills = listedAmong(project?.skills);
  return {
    ...request,
    models: new Models(env, request.sourceDirectory, attrs.speed ?? settings.speed),
    chain: [choice, ...fallbacks.filter((fallback) => catalog.problemWith(fallback) === undefined)],
    maxTokens: attrs.max_tokens,
    system: [prompt, systemPrompt, describeRules(rules)].filter(Boolean).join("\n\n"),
    instructions:
      attrs.project_memory === false
        ? undefined
        : laterPlaceOf(site, (message) =>
            request.reporter.emit({
              event: "agent.warning",
              properties: { kind: "import_left_out", message, visit: request.visit },
            }),
          ),
    tools: hasTools ? [...codingTools(toolEnvironment), ...(skills.length > 0 ? [useSkillTool(skills)] : [])] : [],
  };
}
