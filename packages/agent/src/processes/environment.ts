import { credentialNames, type Environment, withSettings } from "@fabro/protocol/secrets";
import type { RunSettings } from "@fabro/protocol/spec";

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
  const all = withSettings(runEnv, settings);
  const withheld = credentialNames(all).filter((name) => !settings.env_pass?.includes(name));
  const inherited = Object.entries({ ...all, ...UNATTENDED, ...withSettings({}, settings, runEnv) }).filter(
    ([name]) => !withheld.includes(name),
  );
  return { env: { ...Object.fromEntries(inherited), FABRO_RUN_ID: runId }, withheld };
}
