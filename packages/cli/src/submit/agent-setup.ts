// What a run takes over from the files in which its user has set up Claude Code and other agents.
import { basename } from "node:path";
import { credentialNames, type DenyRule, type Environment, type McpServer } from "@fabro/protocol";
import { findInstructions, homesIn, type InstructionFile, realPathOf, rootAbove } from "@fabro/system";
import {
  agentFileRequests,
  denyRulesIn,
  type LoadedWorkflow,
  mcpFilesFor,
  mcpServersInFile,
  readClaudeSettings,
  readSource,
  requestToRead,
  SecretReferences,
  type TrustRequest,
} from "@fabro/workflow";
import { shown } from "@fabro/workflow/find";
import { agentsOf } from "../checks/agent-checks.ts";
import { commandLineFor } from "../self.ts";
import { isTrusted } from "./trust/check.ts";

export interface AgentSetup {
  instructions: InstructionFile[];
  /** The files outside the repository that its instructions import. */
  imports: TrustRequest[];
  denyRules: DenyRule[];
  /** Those that the user has trusted. */
  mcpServers: McpServer[];
  secrets: Environment;
  /** What was found and is not used, and why. */
  leftOut: { imports: string[]; servers: string[] };
}

function textOf(path: string): string | undefined {
  try {
    return readSource(path).text;
  } catch {
    return undefined;
  }
}

/** `mayImport` decides each import from outside the repository. */
export function instructionsIn(
  directory: string,
  env: Environment,
  mayImport: (request: TrustRequest) => boolean,
): Pick<AgentSetup, "instructions" | "imports"> {
  const cwd = realPathOf(directory);
  const root = rootAbove(cwd);
  const imports: TrustRequest[] = [];
  const instructions = findInstructions({
    ...homesIn(env),
    cwd,
    root,
    checkout: root,
    read: textOf,
    readOutside: textOf,
    mayImport(file, path) {
      const request = requestToRead({ file, path }, "read_outside");
      imports.push(request);
      return mayImport(request);
    },
  });
  return { instructions, imports };
}

/** A trusted `.mcp.json` gets the variables that it names, so the user must see which are credentials. */
export function withCredentialsNamed(request: TrustRequest, env: Environment): TrustRequest {
  const text = basename(request.file) === ".mcp.json" ? (textOf(request.file) ?? "") : "";
  const named = [...text.matchAll(/\$\{(\w+)|\{\{\s*\w+\.(\w+)/g)].map(([, plain, ours]) => plain ?? ours);
  const credentials = credentialNames(env).filter((name) => named.includes(name));
  return credentials.length > 0 ? { ...request, credentials, powers: [...request.powers, "take_credential"] } : request;
}

export function findAgentSetup(directory: string, env: Environment): AgentSetup {
  const settings = readClaudeSettings(directory, env);
  const found = instructionsIn(directory, env, isTrusted);
  const untrusted = (what: string): string =>
    `${what}, which needs your trust. To allow it, run: ${commandLineFor("trust")}`;
  const imports = found.imports.filter((request) => !isTrusted(request));
  const leftOut = {
    imports: imports.map(({ file, value }) => untrusted(`${shown(file)} imports ${value} from outside the repository`)),
    servers: [] as string[],
  };
  const references = new SecretReferences("MCP");
  const files = mcpFilesFor(directory);
  const requests =
    files.length > 0
      ? agentFileRequests(directory, ["claude"]).filter(({ file }) => basename(file) === ".mcp.json")
      : [];
  const disabled = settings.flatMap(({ content }) => content.disabledMcpjsonServers ?? []);
  const mcpServers = requests.flatMap((request) => {
    const { servers, problems } = mcpServersInFile(
      request.file,
      env,
      isTrusted(request) ? references : new SecretReferences(),
    );
    const wanted = servers.filter(({ name }) => !disabled.includes(name));
    leftOut.servers.push(...problems);
    if (isTrusted(request) || wanted.length === 0) return wanted;
    leftOut.servers.push(
      untrusted(`${shown(request.file)} asks to start ${wanted.map(({ name }) => name).join(", ")}`),
    );
    return [];
  });
  return { ...found, denyRules: denyRulesIn(settings), mcpServers, secrets: references.secrets, leftOut };
}

/** What needs trust and lacks it is left out, so that the run can still start. */
export function withAgentSetup(loaded: LoadedWorkflow): { loaded: LoadedWorkflow; warnings: string[] } {
  const { settings, env, workingDirectory = "." } = loaded;
  const programs = settings.dry_run ? [] : agentsOf(loaded).map(({ program }) => program);
  const uses_claude_code = programs.includes("claude") || programs.includes("acp") || undefined;
  if (programs.every((program) => program === "claude" || program === "exec"))
    return { loaded: { ...loaded, settings: { ...settings, uses_claude_code } }, warnings: [] };

  const { imports, denyRules, mcpServers, secrets, leftOut } = findAgentSetup(workingDirectory, env);
  // An HTTP server is called from outside the sandbox.
  const reachable = mcpServers.filter(({ url }) => url === undefined || settings.sandbox?.network !== false);
  const servers = [...(settings.mcp_servers ?? []), ...reachable];
  const orNone = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);
  const added = {
    uses_claude_code,
    deny_rules: orNone(denyRules),
    trusted_imports: orNone(imports.filter(isTrusted).map(({ value }) => String(value))),
    mcp_servers: servers.filter(({ name }, index) => servers.findIndex((other) => other.name === name) === index),
  };
  return {
    loaded: { ...loaded, settings: { ...settings, ...added }, secrets: { ...loaded.secrets, ...secrets } },
    warnings: [...(programs.includes(undefined) ? leftOut.imports : []), ...leftOut.servers],
  };
}
