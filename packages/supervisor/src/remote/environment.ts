import { providersIn, variableFor } from "@fabro/models";
import { credentialNames, type Environment, PROVIDERS_VARIABLE, type RunSpec } from "@fabro/protocol";

const OF_CLOUDS = { bedrock: "AWS_", vertex: "GOOGLE_", azure: "AZURE_" };
/** What another agent program may sign in with. */
const OF_PROGRAMS = ["anthropic", "openai", "gemini"];
/** These describe the user's machine, or its way to the network. */
const OF_MACHINE =
  /^(?:\w+_proxy|DISPLAY|WAYLAND_DISPLAY|DBUS_\w+|DOCKER_\w+|NODE_OPTIONS|LANG|LC_\w+|TMUX\w*|GIT_\w+)$/i;

/** The part of a run's environment for a machine with a disk of its own: no local path, and no credential that it does not use. */
export function environmentToSend({ settings, graph }: RunSpec, env: Environment): Environment {
  const text = JSON.stringify([settings, graph]);
  const hasProgram = /"(?:backend":"(?!api")|default_program"|acp[._]co|exec[._]command")/.test(text);
  const used = [...providersIn(env)].filter(
    ([id]) => text.includes(`"provider":${JSON.stringify(id)}`) || (hasProgram && OF_PROGRAMS.includes(id)),
  );
  const prefixes = used.flatMap(([id, { cloud }]) => [
    variableFor(id, "API_KEY").replace(/API_KEY$/, ""),
    ...(cloud ? [OF_CLOUDS[cloud]] : []),
    ...(hasProgram ? ["CLAUDE_", "CODEX_"] : []),
  ]);
  const defined = Object.entries(JSON.parse(env[PROVIDERS_VARIABLE] ?? "{}")).filter(([id]) =>
    used.some(([other]) => other === id),
  );
  const providers = JSON.stringify(Object.fromEntries(defined));
  const named = new Set([
    ...(`${text} ${providers}`.match(/(?<=\b(?:env|secrets)\.)\w+/g) ?? []),
    ...(settings.env_pass ?? []),
    ...used.flatMap(([, { keyVariables }]) => keyVariables),
  ]);
  const credentials = credentialNames(env);
  const isSent = ([name, value]: [string, string]): boolean => {
    if (named.has(name)) return true;
    if (OF_MACHINE.test(name) || /^[/~]/.test(value)) return false;
    const hasPassword = /:\/\/[^/\s]*:[^/\s]*@/.test(value);
    return !(hasPassword || credentials.includes(name)) || prefixes.some((prefix) => name.startsWith(prefix));
  };
  return { ...Object.fromEntries(Object.entries(env).filter(isSent)), [PROVIDERS_VARIABLE]: providers };
}
