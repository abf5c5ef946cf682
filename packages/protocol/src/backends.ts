import type { GraphNode, RunSettings } from "./spec.ts";

/** The program that `backend=cli` runs for each provider's models. */
export const AGENT_PROGRAMS = {
  claude: { provider: "anthropic", title: "Claude Code", package: "@anthropic-ai/claude-code" },
  codex: { provider: "openai", title: "Codex", package: "@openai/codex" },
  gemini: { provider: "gemini", title: "Gemini CLI", package: "@google/gemini-cli" },
} as const;
export type AgentProgram = keyof typeof AGENT_PROGRAMS;
export const PROGRAM_NAMES = Object.keys(AGENT_PROGRAMS) as AgentProgram[];

/** Stands for the model when the program chooses it. */
export const ITS_OWN_MODEL = "default";

export function programFor(provider: string): AgentProgram | undefined {
  return PROGRAM_NAMES.find((name) => AGENT_PROGRAMS[name].provider === provider);
}

export function howToInstall(program: AgentProgram): string {
  return `npm install -g ${AGENT_PROGRAMS[program].package}`;
}

/** A stage without tools needs only a model, which `acp` and `exec` do not offer. */
export function backendOf({ kind, attrs }: GraphNode, settings: RunSettings): NonNullable<RunSettings["backend"]> {
  if (settings.dry_run || settings.model === "scripted") return "api";
  const backend = attrs.backend ?? settings.backend ?? "api";
  return kind === "agent" || backend === "cli" ? backend : "api";
}
