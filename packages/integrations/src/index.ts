// Setting up fabro's integrations. They are ordinary clients of the API, in `./mcp` and `./slack`, which load large libraries.
export { addToClient, type McpClient, type ServerEntry } from "./mcp/client-settings.ts";
export type { Compiled, CompileRequest, McpHost, OwnRun } from "./mcp/host.ts";
export { checkSlackTokens, SLACK_MANIFEST, type SlackStatus } from "./slack/setup.ts";
