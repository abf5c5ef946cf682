import { addToClient, type McpClient, type ServerEntry } from "@fabro/integrations";
import { providersIn, variableFor } from "@fabro/models";
import type { Environment } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { type GlobalOptions, printEither, printResult } from "../output.ts";
import { isOnPath, selfCommand } from "../self.ts";
import { callerEnvironment } from "../submit/submission.ts";

const ARGS = ["mcp", "start"];
/** What runs need besides their providers' keys, where the user has it set. */
const ALSO_PASSED =
  /^(?:FABRO_|ANTHROPIC_|OPENAI_|CLAUDE_CODE_(?:USE_|OAUTH_)|AWS_|AZURE_|GOOGLE_|CLOUD_ML_|DAYTONA_|SLACK_BASE_URL|SSH_AUTH_SOCK|NODE_EXTRA_CA_CERTS)|_proxy$/i;

/** An editor that is started from the desktop lacks the shell's PATH, and so may find neither fabro nor Node. */
function entryFor(client?: McpClient): ServerEntry {
  const [node, script] = selfCommand();
  const isByName = isOnPath() && client !== "cursor" && client !== "windsurf";
  const env = process.env.FABRO_HOME ? { FABRO_HOME: locateHome(process.env).root } : undefined;
  return {
    ...(isByName ? { command: "fabro", args: ARGS } : { command: node, args: [script, ...ARGS] }),
    ...(env && { env }),
  };
}

/** Only names: no key is written to the client's settings. */
function variablesToPass(): string[] {
  const ofProviders = [...providersIn(callerEnvironment())].flatMap(([id, { keyVariables }]) => [
    ...keyVariables,
    ...(process.env[variableFor(id, "BASE_URL")] ? [variableFor(id, "BASE_URL")] : []),
  ]);
  return [
    ...new Set(["FABRO_RUN_ID", ...ofProviders, ...Object.keys(process.env).filter((name) => ALSO_PASSED.test(name))]),
  ];
}

export async function config(): Promise<void> {
  printResult(JSON.stringify({ mcpServers: { fabro: entryFor() } }, null, 2));
}

export async function init(client: McpClient, options: GlobalOptions): Promise<void> {
  const entry = { ...entryFor(client), ...(client === "codex" && { env_vars: variablesToPass() }) };
  const { file, isNew } = addToClient(client, entry, process.env as Environment);
  const text = isNew
    ? `Wrote the entry "fabro" in ${file}. Restart ${client} to use it.`
    : `${file} has fabro already.`;
  printEither(options, { client, file, changed: isNew }, text);
}
