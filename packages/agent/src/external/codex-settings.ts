import { ITS_OWN_MODEL } from "@fabro/protocol";
import type { Host } from "./external-agent.ts";

/** What a thread is started or resumed with. `ownProvider` is the one that the user's Codex settings name. */
export function threadSettings(
  { session, credential, baseUrl = "https://api.openai.com" }: Host,
  ownProvider: string,
  moreConfig: object,
): object {
  const { choice, toolEnvironment, hasTools, isGuarded, passedNames } = session;
  const hasKey = "OPENAI_API_KEY" in credential;
  // Its built-in provider reads no key from the environment, and logging it in would change the user's own login.
  const withKey = hasKey && ownProvider === "openai";
  const provider = { name: "OpenAI key", base_url: `${baseUrl}/v1`, wire_api: "responses", env_key: "OPENAI_API_KEY" };
  return {
    cwd: toolEnvironment.cwd,
    model: choice.model === ITS_OWN_MODEL ? undefined : choice.model,
    modelProvider: withKey ? "fabro" : undefined,
    // It asks before every command and edit, and the run's permissions and hooks answer.
    approvalPolicy: "untrusted",
    approvalsReviewer: "user",
    sandbox: "danger-full-access",
    config: {
      "features.instant_interrupt": false,
      ...(hasKey && !passedNames.includes("OPENAI_API_KEY") && { "shell_environment_policy.set.OPENAI_API_KEY": "" }),
      ...(withKey && { "model_providers.fabro": provider }),
      // It would not ask about what it types into a terminal, or about a search, which its provider runs.
      ...(isGuarded && { "features.unified_exec_tty": false, web_search: "disabled" }),
      ...moreConfig,
      ...(!hasTools && { "features.shell_tool": false, "features.multi_agent": false, web_search: "disabled" }),
    },
  };
}
