import { ENV_REFERENCE, type Environment, settingSecretName } from "@fabro/protocol";

export const SECRET_HEADER = /auth|key|token|secret|cookie|password/i;
const SECRET_VARIABLE = /(?:^|_)(?:auth|(?:api)?key|token|secret|passw(?:or)?d|pass|credentials?|pat|dsn)$/i;
export const URL_WITH_PASSWORD = /:\/\/[^/\s]*:[^/\s]*@/;

/** Collects secrets written in settings files, and replaces each with an `{{ env.NAME }}` reference. */
export class SecretReferences {
  readonly secrets: Environment = {};

  readonly #label: string;

  /** `label` keeps the generated names distinct from those of another instance. */
  constructor(label = "") {
    this.#label = label;
  }

  keep(value: string): string {
    const name = settingSecretName(`${this.#label}${Object.keys(this.secrets).length + 1}`);
    this.secrets[name] = value;
    return `{{ env.${name} }}`;
  }

  /** A service's URL often has a token in it. */
  url(url: string): string {
    return url.match(ENV_REFERENCE) ? url : this.keep(url);
  }

  variables(values: Environment = {}): Environment {
    return this.#where((name) => SECRET_VARIABLE.test(name) || URL_WITH_PASSWORD.test(values[name] ?? ""), values);
  }

  /** A command line, which may have a token after a flag such as `--api-key`, or a password in a URL. */
  arguments(words: readonly string[]): string[] {
    const isSecretName = (name = ""): boolean => SECRET_VARIABLE.test(name.replaceAll("-", "_"));
    return words.map((word, index) => {
      const [, name = "", value = word] = /^([\w-]+=)(.+)$/s.exec(word) ?? [];
      const flag =
        name.slice(0, -1) || (words[index - 1]?.startsWith("-") && !word.startsWith("-") ? words[index - 1] : "");
      const isSecret = isSecretName(flag) || URL_WITH_PASSWORD.test(value) || /\bBearer \S/.test(value);
      return isSecret && !word.match(ENV_REFERENCE) ? name + this.keep(value) : word;
    });
  }

  headers(values: Environment = {}): Environment {
    return this.#where((name) => SECRET_HEADER.test(name), values);
  }

  #where(isSecret: (name: string) => boolean, values: Environment): Environment {
    const references = (value: string): string =>
      value.replace(/^(Bearer |Basic )?(.+)$/s, (_, scheme = "", rest) => scheme + this.keep(rest));
    return Object.fromEntries(
      Object.entries(values).map(([name, value]) => [
        name,
        isSecret(name) && !value.match(ENV_REFERENCE) ? references(value) : value,
      ]),
    );
  }
}
