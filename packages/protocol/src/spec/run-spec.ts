import * as z from "zod";
import { UndoResult } from "../events/step-events.ts";
import { Count, QuestionType, StoredImage } from "../events/values.ts";
import { Backend, DenyRule, Hook, McpServer, Permissions, ReasoningEffort, SpendingCaps } from "./agent-settings.ts";

/** Milliseconds. The workflow reader recognises this schema and converts what people write. */
export const Duration = z.number().nonnegative();
const Text = z.string();
const Texts = z.array(Text);
const Flag = z.boolean();
/** The text is a condition. */
export const GoalGate = z.union([Flag, Text]);

export const NodeKind = z.enum([
  "start",
  "exit",
  "agent",
  "prompt",
  "command",
  "human",
  "conditional",
  "wait",
  "parallel",
  "parallel.fan_in",
  "stack.manager_loop",
]);
export type NodeKind = z.infer<typeof NodeKind>;

export const Fidelity = z.enum(["full", "truncate", "compact", "summary:low", "summary:medium", "summary:high"]);
export type Fidelity = z.infer<typeof Fidelity>;

export const JoinPolicy = z.enum(["wait_all", "first_success"]);
const OnFailure = z.enum(["route", "exit", "succeed"]);

/** A node's value outranks the graph's. */
const FailureHandling = {
  retry_target: Text,
  fallback_retry_target: Text,
  on_failure: OnFailure,
  on_retries_exhausted: z.enum([...OnFailure.options, "partially_succeed"]),
};

export const GraphAttributes = z
  .object({
    ...FailureHandling,
    goal: Text,
    /** For every stage that has none of its own. */
    system_prompt: Text,
    model_stylesheet: Text,
    default_model: Text,
    default_provider: Text,
    default_max_retries: Count,
    default_fidelity: Fidelity,
    default_thread: Text,
    max_node_visits: Count,
    stall_timeout: Duration,
    loop_restart_signature_limit: Count,
    rankdir: z.enum(["tb", "lr", "bt", "rl"]),
  })
  .partial();
export type GraphAttributes = z.infer<typeof GraphAttributes>;

export const NodeAttributes = z
  .object({
    ...FailureHandling,
    label: Text,
    shape: Text,
    type: Text,
    class: Text,
    timeout: Duration,
    max_visits: Count,
    max_retries: Count,
    retry_policy: z.enum(["none", "standard", "aggressive", "linear", "patient"]),
    goal_gate: GoalGate,
    auto_status: Flag,
    allow_partial: Flag,
    selection: z.enum(["deterministic", "random"]),

    prompt: Text,
    system_prompt: Text,
    model: Text,
    provider: Text,
    reasoning_effort: ReasoningEffort,
    speed: Text,
    max_tokens: z.int().positive(),
    max_tool_output: z.int().min(256),
    fidelity: Fidelity,
    thread_id: Text,
    project_memory: Flag,
    /** Lowers the run's level for this stage. */
    permissions: Permissions,
    backend: Backend,
    "acp.command": Text,
    "acp.config": Text,
    "exec.command": Text,
    output_schema: Text,
    output_retries: Count,

    script: Text,
    language: z.enum(["shell", "bash", "sh", "python"]),
    stdin_source: Text,
    repeatable: Flag,

    "human.default_choice": Text,
    question_type: QuestionType,
    review_target: Flag,
    to: Text,

    duration: Duration,

    max_parallel: Count,
    join_policy: JoinPolicy,
    isolate: Flag,
    for_each: Text,
    select: z.enum(["auto", "human"]),

    "stack.child_dot_source": Text,
    "stack.child_workflow": Text,
    "stack.child_dotfile": Text,
    "manager.poll_interval": Duration,
    "manager.max_cycles": Count,
    "manager.stop_condition": Text,
  })
  .partial();
export type NodeAttributes = z.infer<typeof NodeAttributes>;

export const EdgeAttributes = z
  .object({
    label: Text,
    condition: Text,
    weight: z.number(),
    fidelity: Fidelity,
    thread_id: Text,
    loop_restart: Flag,
    freeform: Flag,
  })
  .partial();
export type EdgeAttributes = z.infer<typeof EdgeAttributes>;

export const GraphEdge = z.object({ from: Text, to: Text, attrs: EdgeAttributes });
export type GraphEdge = z.infer<typeof GraphEdge>;

export interface GraphNode {
  id: string;
  kind: NodeKind;
  attrs: NodeAttributes;
  /** For a fan-out: the node where its branches meet, if they do. */
  join?: string;
  /** For a sub-workflow: its graph, whose nodes are named `<this id>.<their own>`. */
  child?: Graph;
}

export interface Graph {
  name: string;
  attrs: GraphAttributes;
  /** Every graph attribute as text, ours or not, for the `graph.*` keys of the context. */
  written?: Record<string, string>;
  nodes: GraphNode[];
  edges: GraphEdge[];
}

export const Graph: z.ZodType<Graph, Graph> = z.object({
  name: Text,
  attrs: GraphAttributes,
  written: z.record(Text, Text).optional(),
  nodes: z.array(
    z.object({
      id: Text,
      kind: NodeKind,
      attrs: NodeAttributes,
      join: Text.optional(),
      child: z.lazy(() => Graph).optional(),
    }),
  ),
  edges: z.array(GraphEdge),
});

export const ContainerSettings = z.object({
  engine: z.enum(["docker", "podman"]),
  image: Text,
  /** The text of a Dockerfile, which is built in place of `image`. */
  dockerfile: Text.optional(),
  network_mode: Text,
  /** Zero is no limit. Without one, a default applies where the engine can enforce it. */
  memory_bytes: z.number().optional(),
  cpus: z.number().optional(),
  volumes: z.array(z.object({ id: Text, mount_path: Text })),
  labels: z.record(Text, Text),
  /** From a devcontainer. Unlike the run's own variables, they are never templates. */
  env: z.record(Text, Text).optional(),
  preserve: Flag,
});
export type ContainerSettings = z.infer<typeof ContainerSettings>;

export const DaytonaSettings = z
  .object({
    snapshot: Text,
    /** Built if Daytona has no such snapshot. */
    dockerfile: Text,
    cpu: z.number(),
    memory_gb: z.number(),
    disk_gb: z.number(),
    auto_stop_minutes: z.number(),
    allow_list: Texts,
    labels: z.record(Text, Text),
    volumes: z.array(z.object({ id: Text, mount_path: Text, subpath: Text.optional() })),
    preserve: Flag,
  })
  .partial();
export type DaytonaSettings = z.infer<typeof DaytonaSettings>;

export const LauncherSettings = z.object({
  name: Text,
  command: Texts.min(1),
  max_runs: z.int().positive(),
  /** If false, `command` runs whatever follows it on a machine that has neither fabro nor the repository. */
  shared_disk: Flag.optional(),
  /** The machine is a sandbox that fabro makes, and `command` is the ssh client. */
  daytona: DaytonaSettings.optional(),
});
export type LauncherSettings = z.infer<typeof LauncherSettings>;

const ResolvedModel = z.object({ provider: Text, model: Text });

/** All layers and flags, merged. */
export const RunSettings = z
  .object({
    model: Text,
    provider: Text,
    /** By node, what its alias or default meant when the run was made, so that an upgrade changes no run's model. */
    resolved_models: z.record(Text, ResolvedModel),
    /** The same for hooks, by the name that they give, or by "" for those that give none. */
    resolved_hook_models: z.record(Text, ResolvedModel),
    /** The same for `fallbacks`, by the `provider/model` that they replace. */
    resolved_fallbacks: z.record(Text, z.array(ResolvedModel)),
    /** Keyed by the model that they replace, or by `*` for any model. */
    fallbacks: z.record(Text, Texts),
    reasoning_effort: ReasoningEffort,
    speed: Text,
    ...SpendingCaps.shape,
    /** Past this many waiting steers, the oldest is dropped. Without it none ever is. */
    drop_oldest_past: z.int().positive(),
    /** How long an agent waits for the answer to its question; 0 is without end. Without it, agents may not ask. */
    ask_timeout_ms: Duration,
    permissions: Permissions,
    backend: Backend,
    /** What `cli` runs for a node with no model or provider. */
    default_program: z.enum(["claude", "codex", "gemini"]),
    /** Defaults for nodes that set no `acp.command` or `exec.command`. */
    acp_command: Text,
    exec_command: Text,
    /** Which one pays when an agent program has both a login and a key. */
    agent_auth: z.enum(["login", "key"]),
    mcp_servers: z.array(McpServer),
    /** Its agents can start runs of their own. */
    fabro_tools: Flag,
    /** The name or id of the Slack channel that gets a thread for the run. */
    slack_channel: Text,
    /** A stage may run Claude Code, which needs its settings files in the workspace. */
    uses_claude_code: Flag,
    deny_rules: z.array(DenyRule),
    /** The real paths outside the workspace that the project's instruction files and skills may import or link to. */
    trusted_imports: Texts,
    /** The ignored files of the checkout that they import, and may not. */
    untrusted_imports: Texts,
    hooks: z.array(Hook),
    inputs: z.record(Text, z.unknown()),
    dry_run: Flag,
    auto_approve: Flag,
    prepare: z.array(z.object({ script: Text, timeout_ms: Duration })),
    /** Variables for commands and tools. The worker fills in `{{ env.NAME }}`, so its value is never journaled. */
    env: z.record(Text, Text),
    /** Credential-like variables that commands and tools inherit all the same. */
    env_pass: Texts,
    git_author: z.object({ name: Text, email: Text }).partial(),
    exclude_globs: Texts,
    workspace_copy: Texts,
    artifacts: Texts,
    /** Set if the run has a sandbox: a container, or else bubblewrap, with these absolute paths. */
    sandbox: z.object({ readable: Texts, writable: Texts, network: Flag, container: ContainerSettings.optional() }),
    /** A notice for each limit on which the user's settings and the repository's differ, saying which value applies. */
    bound_notices: Texts,
    /** Set if the run's worker is started by a user-defined command, such as ssh. */
    launcher: LauncherSettings,
    pull_request: z.object({
      enabled: Flag,
      draft: Flag,
      auto_merge: Flag,
      merge_strategy: z.enum(["squash", "merge", "rebase"]),
    }),
  })
  .partial();
export type RunSettings = z.infer<typeof RunSettings>;

const Sha = z.string().regex(/^[0-9a-f]{40,64}$/);

/** Everything a run needs apart from its environment. No workflow file is read once it exists. */
export const RunSpec = z.object({
  name: z.string().min(1).optional(),
  goal: Text,
  /** Shown with the goal. Set by the supervisor. */
  images: z.array(StoredImage).optional(),
  graph: Graph,
  /** The nodes that are known to take no images, each with the name of its model or program. */
  text_only: z.record(Text, Text).optional(),
  settings: RunSettings,
  labels: z.record(Text, Text),
  /** For one of several attempts at the same work. `attempt` counts from 1, and `agent` is as the user named it. */
  group: z.object({ id: Text, attempt: Count, size: Count, agent: Text.optional() }).optional(),
  /** With `depth`, that run's agent started this one, which is bound to it. Its children have a depth of 1. */
  parent: z.object({ run_id: Text, depth: z.int().positive().optional() }).optional(),
  workflow_slug: Text,
  workflow_source: Text,
  source_directory: z.string().startsWith("/"),
  repository_root: z.string().startsWith("/").optional(),
  in_place: Flag,
  git: z
    .object({
      /** The checkout as it was submitted. The run's work is the difference from this. */
      base_sha: Sha,
      base_branch: Text.optional(),
      /** The base's tree plus the uncommitted files left out of it because they hold a secret. No commit has it. */
      tree_with_secrets: Sha.optional(),
      /** Where a fork's files start. */
      start_sha: Sha.optional(),
      /** The base to compare `start_sha` with, if the source run merged or rewrote commits. */
      start_base_sha: Sha.optional(),
      /** The base is a commit that the user named, so nothing uncommitted comes along. */
      clean: Flag.optional(),
    })
    .optional(),
  /** Set by the supervisor for a run that is not in place. A continuation shares its predecessor's. */
  workspace: z.object({ directory: Text, branch: Text }).optional(),
  fork_source_ref: z
    .object({
      source_run_id: Text,
      seq: Count,
      kind: z.enum(["fork", "continue"]),
      /** For a linked run: the parts of its undo's receipt that were read from the source's files. */
      left_behind: UndoResult.pick({ not_restored: true, others_changes: true }).optional(),
      /** For a linked run: the part of its spending that was its source's. */
      inherited: z.object({ usd_micros: Count, tokens: Count }).optional(),
      /** For a round of a review that has a cap of its own: the cap that later continuations go back to. */
      usual_cap: SpendingCaps.pick({ max_cost_usd: true }).optional(),
    })
    .optional(),
});
export type RunSpec = z.infer<typeof RunSpec>;
