import type { Environment, RunSettings } from "@fabro/protocol";
import { isSettingSecret, PROVIDERS_VARIABLE, withoutCredentials } from "@fabro/protocol";

/** Nobody is there to type, so anything that would wait for a person returns at once instead. */
const UNATTENDED = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  MANPAGER: "cat",
  EDITOR: "true",
  VISUAL: "true",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  GIT_TERMINAL_PROMPT: "0",
};

/** The environment of a run's commands and tools, and the names of the variables kept from them. */
export function processEnvironment(
  runId: string,
  runEnv: Environment,
  settings: RunSettings,
): { env: Environment; withheld: string[] } {
  const { [PROVIDERS_VARIABLE]: _providers, ...users } = runEnv;
  const inherited = withoutCredentials({ ...users, ...UNATTENDED }, settings);
  const withheld = Object.keys({ ...users, ...settings.env }).filter(
    (name) => !(name in inherited) && !isSettingSecret(name),
  );
  return { env: { ...inherited, FABRO_RUN_ID: runId }, withheld: withheld.sort() };
}
