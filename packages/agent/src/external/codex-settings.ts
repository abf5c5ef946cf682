import { PROGRAM_DEFAULT_MODEL } from "@fabro/protocol";
import type { Host } from "./external-agent.ts";

/** What a thread is started or resumed with. `ownProvider` is the one that the user's Codex settings name. */
export function threadSettings(
  { session, credential, baseUrl = "https://api.openai.com" }: Host,
  ownProvider: string,
  moreConfig: object,
): object {
  const { choice, toolEnvironment, hasTools, isGuarded, passedNames } = session;
  const hasKey = "OPENAI_API_KEY" in credential;
  // Codex's built-in provider reads no key from the environment, and `codex login` would replace the user's login.
  const withKey = hasKey && ownProvider === "openai";
  const provider = { name: "OpenAI key", base_url: `${baseUrl}/v1`, wire_api: "responses", env_key: "OPENAI_API_KEY" };
  return {
    cwd: toolEnvironment.cwd,
    model: choice.model === PROGRAM_DEFAULT_MODEL ? undefined : choice.model,
    modelProvider: withKey ? "fabro" : undefined,
    // Makes Codex ask before every command and edit. The run's permissions and hooks answer.
    approvalPolicy: "untrusted",
    approvalsReviewer: "user",
    sandbox: "danger-full-access",
    config: {
      "features.instant_interrupt": false,
      ...(hasKey && !passedNames.includes("OPENAI_API_KEY") && { "shell_environment_policy.set.OPENAI_API_KEY": "" }),
      ...(withKey && { "model_providers.fabro": provider }),
      // Codex never asks before typing into a terminal or searching the web, so a guarded stage turns both off.
      ...(isGuarded && { "features.unified_exec_tty": false, web_search: "disabled" }),
      ...moreConfig,
      ...(!hasTools && { "features.shell_tool": false, "features.multi_agent": false, web_search: "disabled" }),
    },
  };
}
