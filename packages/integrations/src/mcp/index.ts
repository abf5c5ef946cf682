// The MCP server through which another agent starts, watches and corrects runs.
export { serveMcp } from "./server.ts";
