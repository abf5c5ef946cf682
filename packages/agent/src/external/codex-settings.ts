import { PROGRAM_DEFAULT_MODEL } from "@fabro/protocol";
import { addedInstructions } from "../prompt/rules.ts";
import type { Host } from "./external-agent.ts";

/** The part of the user's own Codex settings that fabro reads. */
export interface OwnSettings {
  model_provider?: string | null;
  developer_instructions?: string | null;
}

/** What a thread is started or resumed with. */
export function threadSettings(
  { session, credential, mcpServers, baseUrl = "https://api.openai.com" }: Host,
  own: OwnSettings,
  moreConfig: object,
): object {
  const { choice, toolEnvironment, hasTools, isGuarded, passedNames } = session;
  const hasKey = "OPENAI_API_KEY" in credential;
  // Codex's built-in provider reads no key from the environment, and `codex login` would replace the user's login.
  const withKey = hasKey && (own.model_provider ?? "openai") === "openai";
  const provider = { name: "OpenAI key", base_url: `${baseUrl}/v1`, wire_api: "responses", env_key: "OPENAI_API_KEY" };
  const rules = addedInstructions(session);
  const servers = mcpServers.map(({ name, url, authorization, timeoutMs = 0 }) => [
    `mcp_servers.${name}`,
    // Codex waits only for a required server before its first request.
    { url, http_headers: { authorization }, tool_timeout_sec: Math.ceil(timeoutMs / 1000), required: true },
  ]);
  return {
    // These outlast its compaction. They replace the user's own, which are therefore repeated.
    developerInstructions: rules ? [own.developer_instructions, rules].filter(Boolean).join("\n\n") : undefined,
    cwd: toolEnvironment.cwd,
    model: choice.model === PROGRAM_DEFAULT_MODEL ? undefined : choice.model,
    modelProvider: withKey ? "fabro" : undefined,
    // Makes Codex ask before every command and edit. The run's permissions and hooks answer.
    approvalPolicy: "untrusted",
    approvalsReviewer: "user",
    sandbox: "danger-full-access",
    config: {
      "features.instant_interrupt": false,
      "features.default_mode_request_user_input": session.askUser !== undefined,
      ...(hasKey && !passedNames.includes("OPENAI_API_KEY") && { "shell_environment_policy.set.OPENAI_API_KEY": "" }),
      ...(withKey && { "model_providers.fabro": provider }),
      // Codex never asks before typing into a terminal or searching the web, so a guarded stage turns both off.
      ...(isGuarded && { "features.unified_exec_tty": false, web_search: "disabled" }),
      ...Object.fromEntries(servers),
      ...moreConfig,
      ...(!hasTools && { "features.shell_tool": false, "features.multi_agent": false, web_search: "disabled" }),
    },
  };
}
