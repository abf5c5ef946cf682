import { type Environment, fillAllFrom } from "../secrets/environment.ts";
import type { GraphNode, RunSettings } from "./run-spec.ts";

/** The program that `backend=cli` runs for each provider's models. */
export const AGENT_PROGRAMS = {
  claude: { provider: "anthropic", title: "Claude Code", package: "@anthropic-ai/claude-code" },
  codex: { provider: "openai", title: "Codex", package: "@openai/codex" },
  gemini: { provider: "gemini", title: "Gemini CLI", package: "@google/gemini-cli" },
} as const;
export type AgentProgram = keyof typeof AGENT_PROGRAMS;
export const PROGRAM_NAMES = Object.keys(AGENT_PROGRAMS) as AgentProgram[];

/** The model, and the provider, that replays a script and calls no service. */
export const SCRIPTED = "scripted";

/** The model name used when the agent program chooses its own model. */
export const PROGRAM_DEFAULT_MODEL = "default";

export function programFor(provider: string): AgentProgram | undefined {
  return PROGRAM_NAMES.find((name) => AGENT_PROGRAMS[name].provider === provider);
}

export function howToInstall(program: AgentProgram): string {
  return `npm install -g ${AGENT_PROGRAMS[program].package}`;
}

/** `env` with those of the settings' variables that tell Claude Code of a gateway, or configure opencode. */
export function agentEnvironment(env: Environment, settings: RunSettings): Environment {
  const added = Object.entries(fillAllFrom(env, settings.env));
  const isRead = /^(?:ANTHROPIC_(?:BASE_URL|AUTH_TOKEN)$|OPENCODE_)/;
  return { ...env, ...Object.fromEntries(added.filter(([name]) => isRead.test(name))) };
}

/** For a shell line that starts `opencode acp`, the part before `acp`. */
export function opencodeIn(command = ""): string | undefined {
  return /^(.*\bopencode[\w@.-]*['"]?)\s+acp\b/s.exec(command)?.[1];
}

/** A permission level or a hook may refuse the stage's calls. */
export function isGuarded({ attrs }: GraphNode, { permissions, hooks = [] }: RunSettings): boolean {
  const isLowered = [permissions, attrs.permissions].some((level) => (level ?? "full") !== "full");
  return isLowered || hooks.some(({ event, blocking }) => event === "pre_tool_use" && blocking);
}

/** Why a guarded stage must not be given to this program, if fabro has no way to make it ask before its calls. */
export function whyUnguardable(program: string | undefined, command: string | undefined): string | undefined {
  if (program !== "exec" && (program !== "acp" || opencodeIn(command))) return undefined;
  const agent = program === "exec" ? "a program run by backend=exec" : "this ACP agent";
  return `fabro cannot make ${agent} ask before it acts, so the permission level and pre_tool_use hooks cannot be enforced. Use backend=api, backend=cli or \`opencode acp\`, or run it with full permissions and no blocking pre_tool_use hook.`;
}

/** A stage without tools needs only a model, which `acp` and `exec` do not offer. */
export function backendOf({ kind, attrs }: GraphNode, settings: RunSettings): NonNullable<RunSettings["backend"]> {
  if (settings.dry_run || settings.model === SCRIPTED) return "api";
  const backend = attrs.backend ?? settings.backend ?? "api";
  return kind === "agent" || backend === "cli" ? backend : "api";
}
