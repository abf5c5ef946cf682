import type { McpServer } from "@fabro/protocol";

/** The server behind `openRunTools`. It is not named "fabro", which `fabro mcp init` may have put in an agent's settings. */
export const RUN_TOOLS: McpServer = {
  name: "fabro_runs",
  env: {},
  headers: {},
  startup_timeout_ms: 60_000,
  tool_timeout_ms: 120_000,
};
