// What a run takes over from the files in which its user has set up Claude Code and other agents.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { DenyRule, Environment, McpServer } from "@fabro/protocol";
import {
  findInstructions,
  findNestedInstructions,
  findSkillFiles,
  homesIn,
  INSTRUCTION_NAMES,
  type InstructionFile,
  type InstructionPlace,
  isInside,
  realPathOf,
  rootAbove,
} from "@fabro/system";
import {
  agentFileRequests,
  denyRulesIn,
  type LoadedWorkflow,
  mcpRequestsFor,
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
  skills: string[];
  /** The files that its instructions and skills import or link to, and that need trust. */
  imports: TrustRequest[];
  /** The ignored ones among them that lack it. */
  skipped: string[];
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

function gitList(root: string, args: readonly string[], input?: string): string[] {
  const { stdout } = spawnSync("git", args, { cwd: root, input, encoding: "utf8" });
  return (stdout ?? "").split("\0").filter(Boolean);
}

/** Also those that are untracked or ignored. Ignored directories, such as node_modules, are not searched. */
function nestedFilesIn(root: string): string[] {
  if (!existsSync(join(root, ".git"))) return [];
  const unignored = INSTRUCTION_NAMES.flatMap((name) => [name.split("/")[0], `**/${name}`, `**/${name}/**`]);
  const flags = ["--cached", "--others", "--exclude-standard", ...unignored.map((name) => `--exclude=!${name}`)];
  const patterns = INSTRUCTION_NAMES.flatMap((name) => [`*/${name}`, `*/${name}/*`]);
  return gitList(root, ["ls-files", "-z", ...flags, "--", ...patterns]);
}

/** `mayImport` decides each import or link that leads out of the repository, and each import of an ignored file. */
export function instructionsIn(
  directory: string,
  env: Environment,
  mayImport: (request: TrustRequest) => boolean,
): Pick<AgentSetup, "instructions" | "skills" | "imports" | "skipped"> {
  const cwd = realPathOf(directory);
  const root = rootAbove(cwd);
  const [imports, skipped]: [TrustRequest[], string[]] = [[], []];
  const ask = (file: string, path: string): boolean => {
    const request = requestToRead({ file, path }, isInside(path, root) ? "read_ignored" : "read_outside");
    imports.push(request);
    return mayImport(request);
  };
  // People keep notes in ignored Markdown files. Any other ignored file may be a key.
  const mayBeKey = (real: string): boolean =>
    !real.endsWith(".md") &&
    isInside(real, root) &&
    textOf(real) !== undefined &&
    gitList(root, ["check-ignore", "-z", "--stdin"], real).length > 0;
  const place: InstructionPlace = {
    ...homesIn(env),
    cwd,
    root,
    checkout: root,
    read: textOf,
    readOutside: textOf,
    mayImport: ask,
    skipsImport(path, askedBy) {
      const real = realPathOf(path);
      const isSkipped = askedBy !== undefined && mayBeKey(real) && !ask(askedBy, real);
      if (isSkipped) skipped.push(path);
      return isSkipped;
    },
  };
  const instructions = [
    ...findInstructions(place),
    ...findNestedInstructions(place, ...nestedFilesIn(root).map((path) => join(root, dirname(path)))),
  ];
  return { instructions, skills: findSkillFiles(place).map(({ name }) => name), imports, skipped };
}

export function findAgentSetup(directory: string, env: Environment): AgentSetup {
  const settings = readClaudeSettings(directory, env);
  const found = instructionsIn(directory, env, isTrusted);
  const untrusted = (what: string): string =>
    `${what}, which needs your trust. To allow it, run: ${commandLineFor("trust")}`;
  const imports = found.imports.filter((request) => !isTrusted(request));
  const leftOut = {
    imports: imports.map(({ file, value, powers }) =>
      untrusted(
        `${shown(file)} brings in ${powers.includes("read_outside") ? `${value} from outside the repository` : `the ignored file ${shown(String(value))}`}`,
      ),
    ),
    servers: [] as string[],
  };
  const references = new SecretReferences("MCP");
  const requests = mcpRequestsFor(directory, env);
  // These cover the whole of each file, and the scripts that it names.
  const contents = requests.length > 0 ? agentFileRequests(directory, ["claude"]) : [];
  const disabled = settings.flatMap(({ content }) => content.disabledMcpjsonServers ?? []);
  const mcpServers = requests.flatMap((request) => {
    const isAllowed = [request, ...contents.filter(({ file }) => file === request.file)].every(isTrusted);
    const { servers, problems } = mcpServersInFile(request.file, env, isAllowed ? references : new SecretReferences());
    const wanted = servers.filter(({ name }) => !disabled.includes(name));
    leftOut.servers.push(...problems);
    if (isAllowed || wanted.length === 0) return wanted;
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

  const { instructions, imports, skipped, denyRules, mcpServers, secrets, leftOut } = findAgentSetup(
    workingDirectory,
    env,
  );
  // An HTTP server is called from outside the sandbox.
  const reachable = mcpServers.filter(({ url }) => url === undefined || settings.sandbox?.network !== false);
  const servers = [...(settings.mcp_servers ?? []), ...reachable];
  const orNone = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);
  // The workspace lacks an imported file that git ignores, so it is taken from the checkout.
  const imported = instructions
    .flatMap(({ isImported, path }) => (isImported ? realPathOf(path) : []))
    .filter((path) => path.endsWith(".md"));
  const added = {
    uses_claude_code,
    deny_rules: orNone(denyRules),
    trusted_imports: orNone([
      ...new Set([...imported, ...imports.filter(isTrusted).map(({ value }) => String(value))]),
    ]),
    untrusted_imports: orNone([
      ...new Set([...skipped, ...imports.filter((each) => !isTrusted(each)).map(({ value }) => String(value))]),
    ]),
    mcp_servers: servers.filter(({ name }, index) => servers.findIndex((other) => other.name === name) === index),
  };
  return {
    loaded: { ...loaded, settings: { ...settings, ...added }, secrets: { ...loaded.secrets, ...secrets } },
    warnings: [...(programs.includes(undefined) ? leftOut.imports : []), ...leftOut.servers],
  };
}
