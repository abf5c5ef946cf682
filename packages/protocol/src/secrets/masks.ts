import { assignmentsTo, type Secret } from "./credentials.ts";
import { FragmentMasks } from "./fragments.ts";

export interface RedactingStream {
  /** The text that is safe to show so far. An ending that may be the start of a secret is held back. */
  push(text: string): string;
  flush(): string;
}

const anyOf = (texts: Iterable<string>): RegExp =>
  new RegExp(
    [...texts]
      .sort((a, b) => b.length - a.length)
      .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
      .join("|") || "(?!)",
    "g",
  );

/** Changes every string in a JSON value. */
export function mapStrings<T>(value: T, change: (text: string) => string): T {
  if (typeof value === "string") return change(value) as T;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change)) as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, change)])) as T;
}

/** Replaces each known secret with a mask of its own, `REDACTED_<NAME>`. */
export class SecretMasks {
  readonly secrets: Secret[] = [];
  readonly #valueOfMask = new Map<string, string>();
  /** What is replaced, and with what. An ordinary value is here with each of its prefixes. */
  readonly #replacements = new Map<string, string>();
  #anySecret = anyOf([]);
  #anyMask = anyOf([]);
  #fragments = new FragmentMasks([], anyOf);

  constructor(secrets: readonly Secret[]) {
    this.add(secrets);
  }

  add(secrets: readonly Secret[]): void {
    const count = this.secrets.length;
    for (const secret of secrets) {
      const { name, value, prefixes = [""] } = secret;
      if (prefixes.every((prefix) => this.#replacements.has(prefix + value))) continue;
      if (this.isPublic(value)) continue;
      // The value is a mask that a command wrote into a file, not a new secret.
      if (this.masksIn(value).length > 0) continue;
      const mask = this.#newMask(name);
      this.secrets.push(secret);
      this.#valueOfMask.set(mask, value);
      for (const prefix of prefixes) this.#replacements.set(prefix + value, prefix + mask);
    }
    if (this.secrets.length > count) this.#compile();
  }

  /** From now on these values are masked only beside their names. Their masks stay known. */
  makePublic(values: readonly string[]): void {
    for (const secret of this.secrets) {
      const mask = this.#replacements.get(secret.value);
      if (mask === undefined || !values.includes(secret.encodes ?? secret.value)) continue;
      this.#replacements.delete(secret.value);
      Object.assign(secret, { prefixes: assignmentsTo(secret.name), isPublic: true });
      for (const prefix of secret.prefixes ?? []) this.#replacements.set(prefix + secret.value, prefix + mask);
    }
    if (values.length > 0) this.#compile();
  }

  isPublic(value: string): boolean {
    return this.secrets.some((secret) => secret.isPublic && secret.value === value);
  }

  #compile(): void {
    // A mask is matched too, so that masking twice changes nothing.
    this.#anySecret = anyOf([...this.#replacements.keys(), ...this.#valueOfMask.keys()]);
    const distinct = this.secrets.filter(({ prefixes, encodes }) => !prefixes && !encodes);
    this.#fragments = new FragmentMasks(
      distinct.map(({ value }) => [this.#replacements.get(value) ?? "", value]),
      anyOf,
    );
    this.#anyMask = new RegExp([...this.#fragments.patterns, anyOf(this.#valueOfMask.keys()).source].join("|"), "g");
  }

  /** The values that are secret wherever they stand. */
  get distinctValues(): string[] {
    return this.secrets.flatMap(({ value, prefixes }) => (prefixes ? [] : value));
  }

  /** What must stay out of commits: those values, and enough of each key to recognise most of it. */
  get guardedValues(): string[] {
    return [...this.distinctValues, ...this.#fragments.middles];
  }

  #newMask(name: string): string {
    const first = `REDACTED_${name.replace(/\W/g, "_").toUpperCase()}`;
    let mask = first;
    for (let number = 2; this.#valueOfMask.has(mask); number++) mask = `${first}_${number}`;
    return mask;
  }

  text(text: string): string {
    return this.#fragments.text(this.#maskWhole(text));
  }

  #maskWhole(text: string): string {
    return this.secrets.length === 0
      ? text
      : text.replace(this.#anySecret, (found) => this.#replacements.get(found) ?? found);
  }

  /** Redacts every string in a JSON value. */
  value<T>(value: T): T {
    return this.secrets.length === 0 ? value : mapStrings(value, (text) => this.text(text));
  }

  /** The known masks in `text`, each once. */
  masksIn(text: string): string[] {
    return [...new Set(text.match(this.#anyMask))];
  }

  /** Puts what `choose` gives in the place of each mask. `at` is where the mask starts. */
  replaceMasks(text: string, choose: (mask: string, value: string, at: number) => string): string {
    return text.replace(this.#anyMask, (mask, at: number) =>
      choose(mask, this.#valueOfMask.get(mask) ?? this.#fragments.valueOfMask(mask) ?? mask, at),
    );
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
        const safe = this.#maskWhole(held + text);
        const from = safe.startsWith(held.slice(0, shownOfHeld)) ? shownOfHeld : 0;
        const cut = this.#startOfPartialSecret(safe);
        const to = Math.max(from, safe.length - cut <= leeway ? safe.length : cut);
        held = safe.slice(cut);
        shownOfHeld = to - cut;
        return this.#maskUnshown(safe.slice(0, to), from);
      },
      flush: () => {
        const rest = this.#maskUnshown(held, shownOfHeld);
        held = "";
        shownOfHeld = 0;
        return rest;
      },
    };
  }

  /** `text` from `shown` on. If what was shown turns out to start a piece of a secret, the mask follows it. */
  #maskUnshown(text: string, shown: number): string {
    const masked = this.#fragments.text(text);
    return masked.startsWith(text.slice(0, shown)) ? masked.slice(shown) : masked;
  }

  #startOfPartialSecret(text: string): number {
    let earliest = this.#fragments.startOfOpenPiece(text);
    for (const secret of this.#replacements.keys()) {
      let start = text.indexOf(secret.charAt(0), Math.max(0, text.length - secret.length + 1));
      while (start !== -1 && !secret.startsWith(text.slice(start))) start = text.indexOf(secret.charAt(0), start + 1);
      if (start !== -1) earliest = Math.min(earliest, start);
    }
    return earliest;
  }
}
