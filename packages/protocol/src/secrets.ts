export type Environment = Record<string, string>;

const CREDENTIAL_NAME = /(^|_)(api_?key|secret|token|password|credential|(secret|access|private)_key)$/i;
/** A shorter value ("1", "true", "test") is a flag or a placeholder, and replacing it would shred ordinary text. */
const SHORTEST_SECRET = 8;
export const REDACTED = "REDACTED";

/** A secret that a settings file spells out travels in a variable named like this, so that it stays out of the journal. */
export const settingSecretName = (label: string): string => `FABRO_SETTING_${label}_SECRET`;
export const isSettingSecret = (name: string): boolean => /^FABRO_SETTING_\w+_SECRET$/.test(name);

/** Also names a variable that holds a setting's secret, such as a webhook's URL, whatever it is called. */
export function credentialNames(env: Environment): string[] {
  const fromSettings = Object.entries(env).flatMap(([name, value]) => (isSettingSecret(name) ? value : []));
  const holdsSecret = (value = ""): boolean => value.length >= SHORTEST_SECRET && fromSettings.includes(value);
  return Object.keys(env)
    .filter((name) => CREDENTIAL_NAME.test(name) || holdsSecret(env[name]))
    .sort();
}

/** Files written for runners with a vault say `secrets.NAME`. Here the environment is the vault. */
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

/** What a run's commands may have of its environment: the settings' variables, and no credential that is not passed by name. */
export function withoutCredentials(
  env: Environment,
  settings: { env?: Environment; env_pass?: string[] },
): Environment {
  const all = withSettings(env, settings);
  const withheld = credentialNames(all).filter((name) => !settings.env_pass?.includes(name));
  return Object.fromEntries(Object.entries(all).filter(([name]) => !withheld.includes(name)));
}

export interface RedactingStream {
  /** The text that is safe to show so far. An ending that may be the start of a secret is held back. */
  push(text: string): string;
  flush(): string;
}

/** Replaces the values of an environment's credential-like variables. */
export class Redactor {
  readonly #secrets: string[];

  constructor(env: Environment) {
    this.#secrets = credentialNames(env)
      .map((name) => (env[name] ?? "").trim())
      .filter((value) => value.length >= SHORTEST_SECRET)
      .sort((a, b) => b.length - a.length);
  }

  /** What makes another like it, in another process. */
  toEnvironment(): Environment {
    return Object.fromEntries(this.#secrets.map((secret, index) => [`${index}_SECRET`, secret]));
  }

  text(text: string): string {
    return this.#secrets.reduce((safe, secret) => safe.replaceAll(secret, REDACTED), text);
  }

  /** Redacts every string in a JSON value. */
  value<T>(value: T): T {
    if (typeof value === "string") return this.text(value) as T;
    if (this.#secrets.length === 0 || typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.value(item)) as T;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.value(item)])) as T;
  }

  /**
   * An ending of up to `leeway` characters is shown even if it could start a secret.
   * That suits text which is only watched: otherwise a reply that pauses would often lack its last letter.
   */
  stream(leeway = 0): RedactingStream {
    let held = "";
    let shownOfHeld = 0;
    return {
      push: (text) => {
        const safe = this.text(held + text);
        const from = safe.startsWith(held.slice(0, shownOfHeld)) ? shownOfHeld : 0;
        const cut = this.#startOfPartialSecret(safe);
        const to = Math.max(from, safe.length - cut <= leeway ? safe.length : cut);
        held = safe.slice(cut);
        shownOfHeld = to - cut;
        return safe.slice(from, to);
      },
      flush: () => {
        const rest = held.slice(shownOfHeld);
        held = "";
        shownOfHeld = 0;
        return rest;
      },
    };
  }

  #startOfPartialSecret(text: string): number {
    let earliest = text.length;
    for (const secret of this.#secrets) {
      let start = text.indexOf(secret.charAt(0), Math.max(0, text.length - secret.length + 1));
      while (start !== -1 && !secret.startsWith(text.slice(start))) start = text.indexOf(secret.charAt(0), start + 1);
      if (start !== -1) earliest = Math.min(earliest, start);
    }
    return earliest;
  }
}
