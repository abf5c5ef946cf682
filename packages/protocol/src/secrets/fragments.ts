// Programs often print only a piece of a key, as `cut`, a wrapped line and a failed assertion do.

/** Shorter than this, a piece gives little away, and may be in a text by chance. */
const ANCHOR_LENGTH = 12;
const ANCHOR_SPACING = 6;
const MIDDLE_LENGTH = 16;
const MIN_HELD_LENGTH = 3;
/** Words, counting and repeats, which ordinary text has too. */
const NOT_RANDOM = /[a-z]{5}|[A-Z]{6}|\d{7}|(.)\1\1|\s/;
const FRAGMENT_MASK = /^REDACTED_PART_(\d+)_(\d+)_OF_(\w+)$/;

const isAlphanumeric = (character = ""): boolean => /[A-Za-z\d]/.test(character);

/** The part of a secret that no other value shares: without a vendor's prefix, a URL's start or a JWT's header. */
function ownPartOf(value: string): string {
  const last = /^(?:https:|eyJ)/.test(value) ? (value.split(/[./]/).at(-1) ?? "") : value;
  return last.replace(/^(?:[a-z]+\d{0,2}[-_])+/, "");
}

/** Where a part has random-looking stretches, by which a piece of it can be recognised. */
function anchorsOf(part: string): number[] {
  const offsets: number[] = [];
  const last = part.length - ANCHOR_LENGTH;
  for (let at = 0; at <= last; at++) {
    const isDue = at === last || at >= (offsets.at(-1) ?? -ANCHOR_SPACING) + ANCHOR_SPACING;
    if (isDue && !NOT_RANDOM.test(part.slice(at, at + ANCHOR_LENGTH))) offsets.push(at);
  }
  return offsets;
}

/** Masks the long pieces of secrets. A mask says which piece it is, so it can be put back without a record. */
export class FragmentMasks {
  /** By the name in the secret's own mask. */
  readonly #parts = new Map<string, string>();
  readonly #anchors = new Map<string, { name: string; part: string; offset: number }>();
  readonly #anyAnchor: RegExp;

  /** `secrets` are [mask, value]. `anyOf` makes a global pattern for some texts. */
  constructor(secrets: readonly (readonly [string, string])[], anyOf: (texts: Iterable<string>) => RegExp) {
    for (const [mask, value] of secrets) {
      const [name, part] = [mask.slice("REDACTED_".length), ownPartOf(value)];
      for (const offset of anchorsOf(part)) {
        this.#parts.set(name, part);
        this.#anchors.set(part.slice(offset, offset + ANCHOR_LENGTH), { name, part, offset });
      }
    }
    this.#anyAnchor = anyOf(this.#anchors.keys());
  }

  /** A text that has more than about half of a key has its middle. The start may be an account's public id. */
  get middles(): string[] {
    return [...this.#parts.values()]
      .filter((part) => part.length >= MIDDLE_LENGTH + ANCHOR_SPACING)
      .map((part) => part.slice((part.length - MIDDLE_LENGTH) >> 1).slice(0, MIDDLE_LENGTH))
      .filter((middle) => anchorsOf(middle).length > 0);
  }

  /** Regular expressions for the masks. */
  get patterns(): string[] {
    const names = [...this.#parts.keys()].sort((a, b) => b.length - a.length);
    return names.map((name) => `REDACTED_PART_\\d+_\\d+_OF_${name}`);
  }

  text(text: string): string {
    let [masked, done] = ["", 0];
    for (const { 0: anchor, index } of this.#anchors.size > 0 ? text.matchAll(this.#anyAnchor) : []) {
      const found = this.#anchors.get(anchor);
      if (!found || index < done) continue;
      const { name, part, offset } = found;
      const origin = index - offset;
      let [start, end] = [offset, offset + ANCHOR_LENGTH];
      while (start > 0 && origin + start > done && text[origin + start - 1] === part[start - 1]) start--;
      while (end < part.length && text[origin + end] === part[end]) end++;
      // A word that goes on differently is another value, such as the publishable twin of a secret key.
      if (start > 0 && isAlphanumeric(text[origin + start - 1])) continue;
      if (end < part.length && isAlphanumeric(text[origin + end])) continue;
      masked += `${text.slice(done, origin + start)}REDACTED_PART_${start + 1}_${end}_OF_${name}`;
      done = origin + end;
    }
    return masked + text.slice(done);
  }

  /** Where the longest ending of `text` starts that may grow into a piece. Its length, if there is none. */
  startOfOpenPiece(text: string): number {
    const parts = [...this.#parts.values()];
    let start = text.length;
    while (start > 0 && parts.some((part) => part.includes(text.slice(start - 1)))) start--;
    const ending = text.slice(start);
    return ending.length >= MIN_HELD_LENGTH || parts.some((part) => part.startsWith(ending)) ? start : text.length;
  }

  valueOfMask(mask: string): string | undefined {
    const [, first, last, name = ""] = FRAGMENT_MASK.exec(mask) ?? [];
    return this.#parts.get(name)?.slice(Number(first) - 1, Number(last));
  }
}
