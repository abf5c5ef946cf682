import { credentialNames, type Environment } from "@fabro/protocol/secrets";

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
export function processEnvironment(runId: string, runEnv: Environment): { env: Environment; withheld: string[] } {
  const withheld = credentialNames(runEnv);
  const inherited = Object.entries(runEnv).filter(([name]) => !withheld.includes(name));
  return { env: { ...Object.fromEntries(inherited), ...UNATTENDED, FABRO_RUN_ID: runId }, withheld };
}
