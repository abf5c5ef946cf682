import type { Catalog, ModelChoice } from "@fabro/models";
import type { AgentProgram, GraphIndex, GraphNode, RunSettings } from "@fabro/protocol";
import { AGENT_PROGRAMS, backendOf, PROGRAM_DEFAULT_MODEL, programFor, shellQuote } from "@fabro/protocol";
import * as z from "zod";
import { modelOf } from "./stage-model.ts";

const AcpConfig = z.object({
  type: z.literal("stdio").optional(),
  command: z.string().min(1),
  args: z.array(z.string()).default([]),
  env: z
    .union([z.record(z.string(), z.string()), z.array(z.object({ name: z.string(), value: z.string() }))])
    .default([]),
});

/** `acp.config` as a shell line, or nothing if it is malformed. */
export function acpCommandIn(json: string): string | undefined {
  try {
    const { command, args, env } = AcpConfig.parse(JSON.parse(json));
    const variables = Array.isArray(env)
      ? env.map(({ name, value }) => `${name}=${value}`)
      : Object.entries(env).map((entry) => entry.join("="));
    return [...(variables.length > 0 ? ["env", ...variables] : []), command, ...args].map(shellQuote).join(" ");
  } catch {
    return undefined;
  }
}

/** With no `program`, the stage uses fabro's built-in agent. */
export interface StageAgent extends ModelChoice {
  program?: AgentProgram | "acp" | "exec";
  command?: string;
}

/** The agent that runs a stage. With `backend=cli`, a provider that has no program uses the built-in agent. */
export function agentOf(node: GraphNode, index: GraphIndex, settings: RunSettings, catalog: Catalog): StageAgent {
  const { attrs } = node;
  const backend = backendOf(node, settings);
  if (backend === "acp" || backend === "exec") {
    const config = attrs["acp.config"] && acpCommandIn(attrs["acp.config"]);
    const command =
      backend === "exec"
        ? (attrs["exec.command"] ?? settings.exec_command)
        : (attrs["acp.command"] ?? config ?? settings.acp_command);
    return { program: backend, provider: backend, model: backend, command };
  }
  if (backend === "api") return modelOf(node, index, settings, catalog);
  const [own, root] = [index.ownerOf(node.id).attrs, index.graph.attrs];
  const named = attrs.model ?? settings.model ?? own.default_model ?? root.default_model;
  const isOpen =
    (named ?? attrs.provider ?? settings.provider ?? own.default_provider ?? root.default_provider) === undefined;
  const provider = isOpen ? AGENT_PROGRAMS[settings.default_program ?? "claude"].provider : settings.provider;
  const choice = modelOf(node, index, { ...settings, provider }, catalog);
  const program = programFor(choice.provider);
  // Claude Code and Codex may pick their own model. Gemini CLI would not report its pick, so the cost would be unknown.
  const chooses = named === undefined && (program === "claude" || program === "codex");
  return { ...choice, program, model: chooses ? PROGRAM_DEFAULT_MODEL : choice.model };
}
