// Programs often print only the start or the end of a key, as `cut` and a failed assertion do.
import { looksLikePlaceholder } from "./credentials.ts";

/** Shorter than this, a piece gives little away, and may be in a text by chance. */
const MIN_FRAGMENT_LENGTH = 12;
const FRAGMENT_MASK = /^REDACTED_(FIRST|LAST)_(\d+)_OF_(\w+)$/;

/** The part of a secret that no other value shares: without a vendor's prefix, a URL's start or a JWT's header. */
function randomPartOf(value: string): string | undefined {
  const last = /^(?:https:|eyJ)/.test(value) ? (value.split(/[./]/).at(-1) ?? "") : value;
  const part = last.replace(/^(?:[a-z]{1,8}\d{0,2}[-_])+/, "");
  const isRandom = /^[\w+/=-]+$/.test(part) && !looksLikePlaceholder(part);
  return isRandom && part.length > MIN_FRAGMENT_LENGTH ? part : undefined;
}

/** Masks each long start or end of a secret. The mask says which piece it is, so it can be put back without a record. */
export class FragmentMasks {
  /** By the name in the secret's own mask. */
  readonly #parts = new Map<string, string>();

  /** `secrets` are [mask, value]. */
  constructor(secrets: readonly (readonly [string, string])[]) {
    for (const [mask, value] of secrets) {
      const part = randomPartOf(value);
      if (part) this.#parts.set(mask.slice("REDACTED_".length), part);
    }
  }

  get parts(): string[] {
    return [...this.#parts.values()];
  }

  /** Regular expressions for the masks. */
  get patterns(): string[] {
    const names = [...this.#parts.keys()].sort((a, b) => b.length - a.length);
    return names.map((name) => `REDACTED_(?:FIRST|LAST)_\\d+_OF_${name}`);
  }

  text(text: string): string {
    let masked = text;
    for (const [name, part] of this.#parts) masked = maskEnds(maskStarts(masked, name, part), name, part);
    return masked;
  }

  valueOfMask(mask: string): string | undefined {
    const [, side, length, name = ""] = FRAGMENT_MASK.exec(mask) ?? [];
    const part = this.#parts.get(name);
    return side === "FIRST" ? part?.slice(0, Number(length)) : part?.slice(-Number(length));
  }
}

function maskStarts(text: string, name: string, part: string): string {
  const anchor = part.slice(0, MIN_FRAGMENT_LENGTH);
  let [masked, done] = ["", 0];
  for (let at = text.indexOf(anchor); at !== -1; at = text.indexOf(anchor, done)) {
    let length = anchor.length;
    while (length < part.length && text[at + length] === part[length]) length++;
    masked += `${text.slice(done, at)}REDACTED_FIRST_${length}_OF_${name}`;
    done = at + length;
  }
  return masked + text.slice(done);
}

function maskEnds(text: string, name: string, part: string): string {
  const anchor = part.slice(-MIN_FRAGMENT_LENGTH);
  let [masked, done] = ["", 0];
  for (let at = text.indexOf(anchor); at !== -1; at = text.indexOf(anchor, done)) {
    const end = at + anchor.length;
    let length = anchor.length;
    while (length < Math.min(part.length, end - done) && text[end - length - 1] === part.at(-length - 1)) length++;
    masked += `${text.slice(done, end - length)}REDACTED_LAST_${length}_OF_${name}`;
    done = end;
  }
  return masked + text.slice(done);
}
