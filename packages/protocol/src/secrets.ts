export type Environment = Record<string, string>;

const CREDENTIAL_NAME = /(^|_)(api_?key|secret|token|password|credential|(secret|access|private)_key)$/i;
/** A shorter value ("1", "true", "test") is a flag or a placeholder, and replacing it would shred ordinary text. */
const SHORTEST_SECRET = 8;
export const REDACTED = "REDACTED";

export function credentialNames(env: Environment): string[] {
  return Object.keys(env)
    .filter((name) => CREDENTIAL_NAME.test(name))
    .sort();
}

/** `env` with the variables that the settings add. `{{ env.NAME }}` in their values is read from `source`, and kept if unset. */
export function withSettings(env: Environment, settings: { env?: Environment }, source = env): Environment {
  const fill = (value: string): string =>
    value.replace(/\{\{\s*env\.(\w+)\s*\}\}/g, (token, name) => source[name] ?? token);
  return {
    ...env,
    ...Object.fromEntries(Object.entries(settings.env ?? {}).map(([name, value]) => [name, fill(value)])),
  };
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
