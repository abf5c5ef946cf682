import { WIRES } from "@fabro/models";
import { Backend, Duration, Permissions, ReasoningEffort, SpendingCaps } from "@fabro/protocol/spec";
import * as z from "zod";
import { CONTAINER_KEYS, DAYTONA_KEYS } from "./container-keys.ts";

const Text = z.string();
const Texts = z.array(Text);
const Scalar = z.union([Text, z.number(), z.boolean()]).transform(String);
const Table = z.record(Text, z.unknown());

export const PrepareSteps = z.array(
  z
    .object({ script: Text.optional(), command: Texts.min(1).optional(), env: z.record(Text, Scalar).optional() })
    .refine(
      ({ script, command }) => (script === undefined) !== (command === undefined),
      "each step has a script or a command",
    ),
);

const Price = z.number().nonnegative();
const Header = z.union([
  Scalar,
  z.object({ env: Text }).transform(({ env }) => `{{ env.${env} }}`),
  z.object({ literal: Text }).transform(({ literal }) => literal),
]);

/** The supported keys. `*` matches any name. A value replaces that of a lower layer entirely. */
export const KEYS: Record<string, z.ZodType> = {
  _version: z.literal(1),
  "project.name": Text,
  "project.description": Text,
  "project.metadata": Table,
  "project.directory": Text,
  "workflow.name": Text,
  "workflow.description": Text,
  "workflow.metadata": Table,
  "workflow.graph": Text,
  "run.goal": z.union([Text, z.object({ file: Text })]),
  "run.working_dir": Text,
  "run.metadata": z.record(Text, Scalar),
  "run.inputs": Table,
  "run.model.name": Text,
  "run.model.provider": Text,
  "run.model.fallbacks": z.union([Texts.transform((list) => ({ "*": list })), z.record(Text, Texts)]),
  "run.model.controls.reasoning_effort": ReasoningEffort,
  "run.model.controls.speed": Text,
  "run.agent.backend": Backend,
  "run.agent.auth": z.enum(["login", "key"]),
  "run.agent.ask_timeout": Duration,
  "run.agent.acp.command": Text,
  "run.agent.exec.command": Text,
  "run.limits.max_cost": SpendingCaps.shape.max_cost_usd.unwrap(),
  "run.limits.max_total_tokens": SpendingCaps.shape.max_total_tokens.unwrap(),
  "run.steering.drop_oldest_past": z.int().positive(),
  "run.agent.permissions": Permissions,
  "run.agent.fabro_tools": z.boolean(),
  "run.agent.mcps.*": Table,
  "run.hooks": z.array(Table),
  "llm.providers.*.adapter": z.enum([...WIRES, "openai-compatible"]),
  "llm.providers.*.base_url": Text,
  "llm.providers.*.enabled": z.boolean(),
  "llm.providers.*.auth.credentials": z.union([Texts, Text.transform((one) => [one])]),
  "llm.providers.*.extra_headers.*": Header,
  "llm.providers.*.models.*.api_id": Text,
  "llm.providers.*.models.*.aliases": Texts,
  "llm.providers.*.models.*.features.vision": z.boolean(),
  "llm.providers.*.models.*.limits.context_window": z.int().positive(),
  "llm.providers.*.models.*.limits.max_output": z.int().positive(),
  "llm.providers.*.models.*.costs.input_cost_per_mtok": Price,
  "llm.providers.*.models.*.costs.output_cost_per_mtok": Price,
  "llm.providers.*.models.*.costs.cache_input_cost_per_mtok": Price,
  "llm.providers.*.models.*.costs.cache_write_cost_per_mtok": Price,
  "run.git.author.name": Text,
  "run.git.author.email": Text,
  "run.prepare.timeout": Duration,
  "run.prepare.steps": PrepareSteps,
  "run.execution.mode": z.enum(["normal", "dry_run"]),
  "run.execution.approval": z.enum(["prompt", "auto"]),
  "run.checkpoint.exclude_globs": Texts,
  "run.artifacts.include": Texts,
  "run.workspace.copy": Texts,
  "run.env.pass": Texts,
  "run.notifications.*.provider": Text,
  "run.notifications.*.enabled": z.boolean(),
  "run.notifications.*.url": Text,
  "run.notifications.*.command": z.union([Text, Texts.min(1)]),
  "run.notifications.*.events": Texts,
  "run.notifications.*.slack.channel": Text,
  "server.web.url": Text,
  "server.integrations.slack.enabled": z.boolean(),
  "server.integrations.slack.default_channel": Text,
  "server.integrations.slack.allowed_users": z
    .array(Text.trim())
    .refine(
      (ids) => ids.every((id) => /^[UW][A-Z0-9]+$/.test(id)),
      "Give member ids such as U012AB3CD, from each person's Slack profile",
    ),
  "run.sandbox.provider": Text,
  "run.sandbox.env.*": Scalar,
  "run.sandbox.local.worktree_mode": z.enum(["always", "clean", "dirty", "never"]),
  "run.sandbox.bubblewrap.readable": Texts,
  "run.sandbox.bubblewrap.writable": Texts,
  "run.sandbox.bubblewrap.network": z.boolean(),
  ...CONTAINER_KEYS,
  ...DAYTONA_KEYS,
  "run.pull_request.enabled": z.boolean(),
  "run.pull_request.draft": z.boolean(),
  "run.pull_request.auto_merge": z.boolean(),
  "run.pull_request.merge_strategy": z.enum(["squash", "merge", "rebase"]),
  "github.reviewers": Texts,
  "launchers.*.command": Texts.min(1),
  "launchers.*.shared_disk": z.boolean(),
  "launchers.*.max_runs": z.int().positive(),
  "run.environment.id": Text,
  "run.environment.provider": Text,
  "run.environment.env.*": Scalar,
  "environments.*.provider": Text,
  "environments.*.env.*": Scalar,
};

/** Keys and tables that only other runners support. They get a warning that says so, not a spelling suggestion. */
export const INERT_KEYS: readonly string[] = `cli server.* server.web.* server.integrations.* features run.agent.skills
  run.execution.retros run.checkpoint.skip_git_hooks run.checkpoint.commit_timeout run.scm run.interviews
  run.notifications.*.discord run.notifications.*.teams run.integrations run.clone run.run_branch run.meta_branch run.children
  run.sandbox.docker.skip_clone run.sandbox.daytona.skip_clone
  run.environment.lifecycle.stop_on_terminal environments.*.lifecycle.stop_on_terminal`.split(/\s+/);

/** Old top-level names, and where they are now. */
export const RENAMED: Record<string, string> = {
  version: "_version",
  graph: "workflow.graph",
  goal: "run.goal",
  sandbox: "run.sandbox",
  vars: "run.inputs",
  hooks: "run.hooks",
};
