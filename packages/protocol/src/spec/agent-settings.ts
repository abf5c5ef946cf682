import * as z from "zod";

const Text = z.string();
const Variables = z.record(Text, Text);
const Milliseconds = z.number().nonnegative();

export const Permissions = z.enum(["read-only", "read-write", "full"]);
export type Permissions = z.infer<typeof Permissions>;

export const Backend = z.enum(["api", "cli", "acp", "exec"]);

export const ReasoningEffort = z.enum(["low", "medium", "high", "xhigh", "max"]);
export type ReasoningEffort = z.infer<typeof ReasoningEffort>;

export const SpendingCaps = z
  .object({ max_cost_usd: z.number().positive(), max_total_tokens: z.int().positive() })
  .partial();

/** With a script and a URL, the script starts the server that the URL reaches. */
export const McpServer = z.object({
  name: Text,
  script: Text.optional(),
  env: Variables,
  url: Text.optional(),
  headers: Variables,
  startup_timeout_ms: Milliseconds,
  tool_timeout_ms: Milliseconds,
  /** It comes from `.mcp.json`, which Claude Code reads itself. */
  is_from_claude: z.boolean().optional(),
});
export type McpServer = z.infer<typeof McpServer>;

/** An entry of `permissions.deny` in a Claude Code settings file. A path such as `/src` in it starts at `base`. */
export const DenyRule = z.object({ rule: Text, file: Text, base: Text });
export type DenyRule = z.infer<typeof DenyRule>;

export const HookEvent = z.enum([
  "sandbox_ready",
  "run_start",
  "stage_start",
  "stage_complete",
  "stage_failed",
  "stage_retrying",
  "edge_selected",
  "parallel_start",
  "parallel_complete",
  "checkpoint_saved",
  "pre_tool_use",
  "post_tool_use",
  "post_tool_use_failure",
  "run_complete",
  "run_failed",
  "sandbox_cleanup",
]);
export type HookEvent = z.infer<typeof HookEvent>;

export const Hook = z.object({
  name: Text,
  event: HookEvent,
  matcher: Text.optional(),
  /** The run obeys the hook's decision. */
  blocking: z.boolean(),
  timeout_ms: Milliseconds.optional(),
  action: z.discriminatedUnion("type", [
    z.object({ type: z.literal("script"), script: Text, on_host: z.boolean() }),
    z.object({
      type: z.literal("http"),
      url: Text,
      headers: Variables,
      tls: z.enum(["verify", "no_verify", "off"]),
    }),
    /** Without `max_tool_rounds`, one reply and no tools. */
    z.object({ type: z.literal("model"), prompt: Text, model: Text.optional(), max_tool_rounds: z.int().optional() }),
  ]),
});
export type Hook = z.infer<typeof Hook>;

export const HookDecision = z.object({
  decision: z.enum(["proceed", "skip", "block", "override"]),
  reason: Text.optional(),
  edge_to: Text.optional(),
});
export type HookDecision = z.infer<typeof HookDecision>;
