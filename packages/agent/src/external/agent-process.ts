import { Catalog, factsOf, findOnPath, payerOf, providersIn } from "@fabro/models";
import { ModelError } from "@fabro/models/client";
import { AGENT_PROGRAMS, excerpt, howToInstall, type ProcessId, whyUnguardable } from "@fabro/protocol";
import { Container } from "@fabro/sandbox";
import { untilAborted } from "@fabro/system";
import type { ExternalAgent, ExternalSession, Host } from "./external-agent.ts";
import { Program, ProgramFault } from "./program.ts";
import type { Transcript } from "./transcript.ts";

type Adapter = new (host: Host) => ExternalAgent;

const NO_LOOPBACK = 'it cannot reach fabro from its sandbox. For a container, set network_mode = "host".';

/** Imported lazily, so that a worker loads only the adapter that it uses. */
const ADAPTERS: Record<ExternalSession["program"], () => Promise<Adapter>> = {
  claude: async () => (await import("./claude.ts")).Claude,
  codex: async () => (await import("./codex.ts")).Codex,
  gemini: async () => (await import("./acp.ts")).AcpAgent,
  acp: async () => (await import("./acp.ts")).AcpAgent,
  exec: async () => (await import("./one-shot.ts")).OneShot,
};

/** Starts a session's program with the right credential, and ends it. */
export interface AgentProcess {
  host: Pick<Host, "credential" | "baseUrl" | "launch" | "paidBy" | "useModel" | "mcpServers">;
  agentFor(host: Omit<Host, keyof AgentProcess["host"]>): ExternalAgent;
  fault(what: string): Promise<ProgramFault>;
  close(isCleanExit: boolean): Promise<unknown>;
}

export async function prepareAgentProcess(
  session: ExternalSession,
  transcript: Transcript,
  fail: (fault: ProgramFault) => void,
): Promise<AgentProcess> {
  const { program, env, choice, reporter, toolEnvironment, visit, signal } = session;
  const isVendorProgram = program !== "acp" && program !== "exec";
  const { sandbox } = toolEnvironment;
  if (isVendorProgram && !(sandbox instanceof Container) && !findOnPath(program, env))
    throw new ModelError(`${program} is not on the PATH. Get it with: ${howToInstall(program)}`, "refused");
  const unguardable = session.isGuarded && whyUnguardable(program, session.command);
  if (unguardable) throw new ModelError(unguardable, "refused");
  if (program === "codex" && session.isGuarded && !sandbox.sharesLoopback)
    throw new ModelError(`Codex cannot be held to this stage's permissions and hooks, since ${NO_LOOPBACK}`, "refused");
  const [Agent, payer] = await untilAborted(
    Promise.all([ADAPTERS[program](), isVendorProgram ? payerOf(program, env, session.preferredPayer) : undefined]),
    signal,
  );
  if (payer?.problem) throw new ModelError(payer.problem, "refused");
  // Wait here, so that this wait does not count toward the driver's start timeout.
  await toolEnvironment.processes.whenReady(signal);
  const name = isVendorProgram ? AGENT_PROGRAMS[program].title : excerpt(session.command ?? "", 60);
  const [usual, own] = [{}, env].map((from) => providersIn(from).get(choice.provider));
  // Claude Code finds a cloud's address by itself.
  const address = own?.cloud || own?.baseUrl === usual?.baseUrl ? undefined : own?.baseUrl;
  const launched: Program[] = [];
  const servers =
    program === "exec"
      ? []
      : session.mcpServers.filter(({ is_from_claude }) => !is_from_claude || program !== "claude");
  if (servers.length > 0 && !sandbox.sharesLoopback) {
    const message = `The agent does not get ${servers.map((server) => server.name).join(", ")}, since ${NO_LOOPBACK}`;
    reporter.emit({ event: "agent.warning", properties: { kind: "mcp_unsupported", message, visit } });
  }
  const mcpServers =
    servers.length > 0 && sandbox.sharesLoopback
      ? await (await import("./shared-mcp-servers.ts")).shareMcpServers(servers, session)
      : [];

  const host: AgentProcess["host"] = {
    mcpServers,
    credential: payer?.credential ?? {},
    baseUrl: payer?.kind !== "key" ? undefined : address?.replace(/(?:\/v1\w*)?\/*$/, ""),
    paidBy: payer?.kind,
    async useModel(model, provider = choice.provider) {
      transcript.meter.model = model;
      transcript.meter.prices = await factsOf(new Catalog(env), { provider, model });
    },
    async launch(command, added = {}) {
      signal.throwIfAborted();
      const announce = (process: ProcessId): Promise<void> => {
        const properties = { mode: program, ...choice, command, paid_by: payer?.kind, visit, ...process };
        reporter.emit({ event: program === "acp" ? "agent.acp.started" : "agent.cli.started", properties });
        return reporter.synced();
      };
      const shell = await toolEnvironment.processes.serve(
        command,
        { ...payer?.credential, ...added },
        announce,
        signal,
      );
      const started = new Program(name, shell, toolEnvironment.redactor, signal, fail);
      launched.push(started);
      return started;
    },
  };
  return {
    host,
    agentFor: (rest) => new Agent({ ...rest, ...host }),
    fault: async (what) => (await launched.at(-1)?.fault(what)) ?? new ProgramFault(`${name} ${what}.`),
    async close(isCleanExit) {
      // On SIGTERM, Gemini CLI ends its command and sends the result to the model: a paid request that nobody wants.
      if (program === "gemini" && !isCleanExit) await Promise.all(launched.map(({ shell }) => shell.kill()));
      return Promise.all(launched.map((each) => each.close(isCleanExit)));
    },
  };
}
