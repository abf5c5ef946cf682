import { credentialsOfProgram, providerId, providersIn } from "@fabro/models";
import type { Environment, EventDraft, RunSpec } from "@fabro/protocol";
import {
  AGENT_PROGRAMS,
  backendOf,
  credentialNames,
  ENV_REFERENCE,
  GraphIndex,
  isSettingSecret,
  notice,
  PROVIDERS_VARIABLE,
  programFor,
  usesModel,
} from "@fabro/protocol";

/** What each cloud's credential chain reads. */
const OF_CLOUDS = {
  bedrock: /^AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)$/,
  vertex: /^GOOGLE_/,
  azure: /^AZURE_(?:OPENAI|CLIENT)_/,
};
/** These describe the user's machine, or its way to the network. */
const OF_MACHINE =
  /^(?:\w+_proxy|DISPLAY|WAYLAND_DISPLAY|DBUS_\w+|DOCKER_\w+|NODE_OPTIONS|LANG|LC_\w+|TMUX\w*|GIT_\w+)$/i;

/** The providers of the stages that Claude Code, Codex or Gemini CLI runs. */
function providersOfPrograms({ settings, graph }: RunSpec): string[] {
  const index = new GraphIndex(graph);
  return index
    .allNodes()
    .filter((node) => usesModel(node) && backendOf(node, settings) === "cli")
    .map(({ id, attrs }) =>
      providerId(
        settings.resolved_models?.[id]?.provider ??
          attrs.provider ??
          settings.provider ??
          index.ownerOf(id).attrs.default_provider ??
          graph.attrs.default_provider ??
          AGENT_PROGRAMS[settings.default_program ?? "claude"].provider,
      ),
    );
}

const holdsCredential = (env: Environment): ((name: string) => boolean) => {
  const credentials = credentialNames(env);
  return (name) => credentials.includes(name) || /:\/\/[^/\s]*:[^/\s]*@/.test(env[name] ?? "");
};

/** The part of a run's environment for a machine with a disk of its own: no local path, and no credential that it does not use. */
export function environmentToSend(spec: RunSpec, env: Environment): Environment {
  const { settings } = spec;
  const ofPrograms = providersOfPrograms(spec);
  const models = [settings.resolved_models, settings.resolved_hook_models, settings.resolved_fallbacks];
  const ids = [
    ...ofPrograms,
    ...models.flatMap((table) => Object.values(table ?? {}).flat()).map(({ provider }) => provider),
  ];
  const used = [...providersIn(env)].flatMap(([id, provider]) => (ids.includes(id) ? provider : []));
  const defined = Object.entries(JSON.parse(env[PROVIDERS_VARIABLE] ?? "{}")).filter(([id]) => ids.includes(id));
  const providers = JSON.stringify(Object.fromEntries(defined));
  // Only these have their references filled in. A goal or a prompt that mentions a variable does not get it.
  const filled = JSON.stringify([
    settings.env,
    settings.hooks?.map(({ action }) => action.type !== "model" && action),
    settings.mcp_servers,
  ]);
  const named = new Set([
    ...[...(filled + providers).matchAll(ENV_REFERENCE)].map(([, name]) => name),
    ...(settings.env_pass ?? []),
    ...used.flatMap(({ keyVariables }) => keyVariables),
    ...(ids.includes("anthropic") ? ["ANTHROPIC_CUSTOM_HEADERS"] : []),
    ...ofPrograms.flatMap((id) => credentialsOfProgram(programFor(id))),
  ]);
  const isCredential = holdsCredential(env);
  const isSent = ([name, value]: [string, string]): boolean => {
    if (named.has(name)) return true;
    if (OF_MACHINE.test(name)) return false;
    // An AWS key may begin with a slash.
    const isPath = /^[/~]/.test(value) && !OF_CLOUDS.bedrock.test(name);
    return !isPath && (!isCredential(name) || used.some(({ cloud }) => cloud && OF_CLOUDS[cloud].test(name)));
  };
  return { ...Object.fromEntries(Object.entries(env).filter(isSent)), [PROVIDERS_VARIABLE]: providers };
}

export function noticeOfUnsent(spec: RunSpec, env: Environment = {}): EventDraft[] {
  const sent = environmentToSend(spec, env);
  const names = Object.keys(env)
    .filter(holdsCredential(env))
    .filter((name) => !(name in sent) && !isSettingSecret(name));
  const message = `These credentials stay on your machine: ${names.sort().join(", ")}. List any that the run needs under [run.env] pass.`;
  return names.length > 0 ? [notice("info", "env_not_sent", message)] : [];
}
