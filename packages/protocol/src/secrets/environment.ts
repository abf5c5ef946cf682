import { isCredential, secretsOf } from "./credentials.ts";
import { SecretMasks } from "./masks.ts";

export type { RedactingStream } from "./masks.ts";
export type Environment = Record<string, string>;

/**
 * The user's `[llm.providers]` travel in this variable, as JSON. Being part of the environment and not of the spec,
 * they stay out of the journal, and a resume picks up a corrected address.
 */
export const PROVIDERS_VARIABLE = "FABRO_PROVIDERS";

/** A shorter value may be in many variables by chance. */
const MIN_SECRET_LENGTH = 8;

/** A secret written in a settings file is passed in a variable with this name, to keep it out of the journal. */
export const settingSecretName = (label: string): string => `FABRO_SETTING_${label}_SECRET`;
export const isSettingSecret = (name: string): boolean => /^FABRO_SETTING_\w+_SECRET$/.test(name);

/** The variables that hold credentials, including any whose value is a setting's secret, such as a webhook URL. */
export function credentialNames(env: Environment): string[] {
  const fromSettings = Object.entries(env).flatMap(([name, value]) => (isSettingSecret(name) ? value : []));
  const holdsSecret = (value = ""): boolean => value.length >= MIN_SECRET_LENGTH && fromSettings.includes(value);
  return Object.keys(env)
    .filter((name) => isCredential(name, env[name]) || holdsSecret(env[name]))
    .sort();
}

/** `secrets.NAME` is accepted for workflows written for runners with a vault. It reads the environment too. */
export const ENV_REFERENCE = /\{\{\s*(?:env|secrets)\.(\w+)\s*\}\}/g;

/** Fills in each `{{ env.NAME }}`, and keeps one that is unset. */
export function fillFrom(env: Environment, text: string): string {
  return text.replace(ENV_REFERENCE, (token, name) => env[name] ?? token);
}

export function fillAllFrom(env: Environment, values: Environment = {}): Environment {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, fillFrom(env, value)]));
}

/** `env` with the variables that the settings add. */
export function withSettings(env: Environment, settings: { env?: Environment }): Environment {
  return { ...env, ...fillAllFrom(env, settings.env) };
}

/** The environment for a run's commands: `env` and the settings' variables, minus credentials not in `env_pass`. */
export function withoutCredentials(
  env: Environment,
  settings: { env?: Environment; env_pass?: string[] },
): Environment {
  const all = withSettings(env, settings);
  const withheld = credentialNames(all).filter((name) => !settings.env_pass?.includes(name));
  return Object.fromEntries(Object.entries(all).filter(([name]) => !withheld.includes(name)));
}

/** Masks the credentials of an environment, and the passwords inside its other variables. */
export class Redactor extends SecretMasks {
  constructor(env: Environment) {
    const credentials = new Set(credentialNames(env));
    // Sort settings' secrets last, so that a value which the user's own variable also holds is masked by that name.
    const names = Object.keys(env).sort(
      (a, b) => Number(isSettingSecret(a)) - Number(isSettingSecret(b)) || (a < b ? -1 : 1),
    );
    super(names.flatMap((name) => secretsOf(name, env[name] ?? "", credentials.has(name))));
  }
}
