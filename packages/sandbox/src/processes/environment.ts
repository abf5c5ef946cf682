import type { Environment, RunSettings } from "@fabro/protocol";
import { isSettingSecret, PROVIDERS_VARIABLE, withoutCredentials } from "@fabro/protocol";
import { CONTAINER_HOME } from "../container/create.ts";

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

/** These say how an agent program reaches its model, and hold no path of this machine. */
const FOR_AGENTS = /^(?:ANTHROPIC|CLAUDE_CODE|OPENAI|GEMINI|GOOGLE_GEMINI)_/;

/** The part of a run's `processEnvironment` that a container gets. The image has its own PATH and so on. */
export function containerEnvironment(env: Environment, settings: RunSettings): Environment {
  const wanted = [
    ...Object.keys({ ...UNATTENDED, ...settings.env }),
    ...(settings.env_pass ?? []),
    "FABRO_RUN_ID",
    "TZ",
    "CI",
  ];
  const kept = Object.entries(env).filter(([name]) => wanted.includes(name) || FOR_AGENTS.test(name));
  return { HOME: CONTAINER_HOME, ...Object.fromEntries(kept) };
}
