import { Argument, type Command } from "commander";
import { lazily } from "./arguments.ts";

export function declareIntegrations(program: Command): void {
  const serving = (): Promise<typeof import("../commands/mcp.ts")> => import("../commands/mcp.ts");
  const setup = (): Promise<typeof import("../commands/mcp-setup.ts")> => import("../commands/mcp-setup.ts");
  const mcp = program.command("mcp").description("let your own agent start, watch and correct runs");
  mcp
    .command("init")
    .description("add fabro to an agent's settings")
    .addArgument(new Argument("<client>").choices(["claude", "codex", "cursor", "windsurf"]))
    .action(lazily(async () => (await setup()).init));
  mcp
    .command("config")
    .description("print fabro's entry for an MCP client's settings")
    .action(lazily(async () => (await setup()).config));
  mcp
    .command("start")
    .description("serve MCP on stdin and stdout; the client runs this")
    .action(lazily(async () => (await serving()).start));
  program
    .command("slack")
    .description("steer runs and answer their questions from Slack")
    .command("init")
    .description("print the Slack app's manifest, and check and keep its tokens")
    .action(lazily(async () => (await import("../commands/slack-setup.ts")).init));

  program.command("__run-tools", { hidden: true }).action(lazily(async () => (await serving()).serveRunTools));
  program
    .command("__compile", { hidden: true })
    .action(lazily(async () => (await import("../commands/compile.ts")).compile));
  const forWeb = (): Promise<typeof import("../commands/web-start.ts")> => import("../commands/web-start.ts");
  program.command("__choices", { hidden: true }).action(lazily(async () => (await forWeb()).printChoices));
  program.command("__submit", { hidden: true }).action(lazily(async () => (await forWeb()).submit));
  program
    .command("__slack", { hidden: true })
    .action(lazily(async () => (await import("../commands/slack.ts")).serveSlack));
}
